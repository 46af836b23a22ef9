//! What a step reads each batch from.

use burn::tensor::TensorData;
use burn::tensor::kind::Autodiff;
use thiserror::Error;

use super::RowBuffer;
use crate::{Ids, IdsError, Segments, SegmentsError};

/// The inputs of a [`TrainingStep`](super::TrainingStep), which it refills in place.
///
/// | Input | Its part of a batch |
/// |---|---|
/// | [`RowBuffer`] | The rows, as `TensorData` |
/// | [`Segments::with_capacity`] | The lengths, as `&[usize]` |
/// | [`Ids::with_capacity`] | The ids, as `&[usize]` |
/// | A tuple of up to six inputs | A tuple of their parts |
///
/// Other types cannot implement it, because a replay would not see a tensor that had been replaced.
pub trait StepInputs: Sealed {
    /// One batch, on the host.
    type Batch<'a>;

    /// Writes `batch` over the last one.
    ///
    /// # Errors
    ///
    /// Fails if the batch does not fit. Part of a tuple may have been refilled by then.
    fn refill(&mut self, batch: Self::Batch<'_>) -> Result<(), RefillError>;
}

/// Nothing outside the crate can name this.
pub trait Sealed {}

/// Why a batch does not fit the inputs of a [`TrainingStep`](super::TrainingStep).
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum RefillError {
    /// A [`RowBuffer`] was given more rows than it has.
    #[error("the batch has {rows} rows, but the capacity is {capacity}")]
    TooManyRows {
        /// The rows in the batch.
        rows: usize,
        /// The rows in the buffer.
        capacity: usize,
    },
    /// A [`RowBuffer`] was given rows of another shape.
    #[error("the batch has shape {found:?}, but only its first size may differ from {buffer:?}")]
    Shape {
        /// The shape of the batch.
        found: Vec<usize>,
        /// The shape of the buffer.
        buffer: Vec<usize>,
    },
    /// A [`RowBuffer`] was given a value that its type cannot hold.
    #[error("the batch does not fit the buffer's type: {0}")]
    Values(String),
    /// The lengths do not fit a [`Segments`].
    #[error(transparent)]
    Segments(#[from] SegmentsError),
    /// The ids do not fit an [`Ids`].
    #[error(transparent)]
    Ids(#[from] IdsError),
}

impl<const D: usize, K: Autodiff> Sealed for RowBuffer<D, K> {}

impl<const D: usize, K: Autodiff> StepInputs for RowBuffer<D, K> {
    type Batch<'a> = TensorData;

    fn refill(&mut self, rows: TensorData) -> Result<(), RefillError> {
        self.write(rows)
    }
}

impl Sealed for Segments {}

impl StepInputs for Segments {
    type Batch<'a> = &'a [usize];

    fn refill(&mut self, lengths: &[usize]) -> Result<(), RefillError> {
        Ok(Segments::refill(self, lengths)?)
    }
}

impl Sealed for Ids {}

impl StepInputs for Ids {
    type Batch<'a> = &'a [usize];

    fn refill(&mut self, ids: &[usize]) -> Result<(), RefillError> {
        Ok(Ids::refill(self, ids)?)
    }
}

macro_rules! tuples {
    ($(($($input:ident $place:tt),*))*) => {$(
        impl<$($input: StepInputs),*> Sealed for ($($input,)*) {}

        impl<$($input: StepInputs),*> StepInputs for ($($input,)*) {
            type Batch<'a> = ($($input::Batch<'a>,)*);

            fn refill(&mut self, _batch: Self::Batch<'_>) -> Result<(), RefillError> {
                $(self.$place.refill(_batch.$place)?;)*
                Ok(())
            }
        }
    )*};
}

tuples! {
    ()
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}
