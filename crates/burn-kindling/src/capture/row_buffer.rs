//! A tensor with room for the rows of any batch.

use burn::tensor::kind::Autodiff;
use burn::tensor::{
    DType, Element, Float, GradientCheckpointingStrategy, Tensor, TensorCreationOptions, TensorData,
};

use super::RefillError;
use crate::backend::overwrite::overwrite;
use crate::check::{element_count, integers, require, types};

const OP: &str = "RowBuffer";

/// An input of a [`TrainingStep`](super::TrainingStep): a tensor whose first rows are a batch, and
/// whose spare rows hold a fixed value.
///
/// ```
/// # use burn::tensor::{Int, TensorData};
/// # use burn_kindling::{RowBuffer, StepInputs};
/// # let device = burn::tensor::Device::flex();
/// let mut targets = RowBuffer::<1, Int>::new([4], -1, &device);
/// targets.refill(TensorData::from([7, 8]))?;
/// targets.tensor().into_data().assert_eq(&TensorData::from([7, 8, -1, -1]), false);
///
/// let error = targets.refill(TensorData::from([1, 2, 3, 4, 5])).unwrap_err();
/// assert_eq!(error.to_string(), "the batch has 5 rows, but the capacity is 4");
/// # Ok::<(), burn_kindling::RefillError>(())
/// ```
#[derive(Debug)]
pub struct RowBuffer<const D: usize, K: Autodiff = Float> {
    /// Flat, because on CUDA Burn leaves gaps between rows.
    elements: Tensor<1, K>,
    shape: [usize; D],
    /// None if the device has no autodiff.
    checkpointing: Option<GradientCheckpointingStrategy>,
    /// One element, of the tensor's type.
    spare: TensorData,
}

impl<const D: usize, K: Autodiff> RowBuffer<D, K> {
    /// Makes a buffer of `shape`, whose first size is its capacity, with every element `spare`.
    /// `options` is a device, or a device and a type.
    ///
    /// Give a float buffer a finite `spare`, as even a gradient of 0 times NaN is NaN. For targets
    /// use -1, which Kindling's losses do not count.
    ///
    /// # Panics
    ///
    /// Panics if `shape` has no elements, or if the device lacks the type.
    #[track_caller]
    pub fn new<E: Element>(
        shape: [usize; D],
        spare: E,
        options: impl Into<TensorCreationOptions>,
    ) -> Self {
        let count = element_count(OP, &shape);
        assert!(
            D > 0 && count > 0,
            "{OP}: shape {shape:?} has no room for a row"
        );
        let elements = Tensor::<1, K>::from_data(TensorData::full([count], spare), options);
        require(OP, types::computable(&elements.device(), elements.dtype()));
        Self {
            spare: TensorData::full([1], spare).convert_dtype(elements.dtype()),
            checkpointing: elements.gradient_checkpointing_strategy(),
            elements: elements.inner(),
            shape,
        }
    }

    /// All the rows, the spare ones included. It shares the buffer, so the next batch changes it.
    pub fn tensor(&self) -> Tensor<D, K> {
        let rows = self.elements.clone().reshape(self.shape);
        match self.checkpointing {
            Some(strategy) => rows
                .autodiff()
                .with_gradient_checkpointing_strategy(strategy),
            None => rows,
        }
    }

    pub(super) fn write(&mut self, batch: TensorData) -> Result<(), RefillError> {
        let found = batch.shape();
        if found.len() != D || found[1..] != self.shape[1..] {
            let (found, buffer) = (found.to_vec(), self.shape.to_vec());
            return Err(RefillError::Shape { found, buffer });
        }
        let (rows, capacity) = (found[0], self.shape[0]);
        if rows > capacity {
            return Err(RefillError::TooManyRows { rows, capacity });
        }
        let ([count], dtype) = (self.elements.dims(), self.spare.dtype());
        let batch = convert(batch, dtype).map_err(RefillError::Values)?;
        let spare = self.spare.as_bytes().repeat(count - batch.num_elements());
        let bytes = [batch.as_bytes(), &spare].concat();
        overwrite(
            &mut self.elements,
            TensorData::from_bytes_vec(bytes, [count], dtype),
        );
        Ok(())
    }
}

/// Rounds floats to `dtype`, and refuses any other change of a value.
fn convert(batch: TensorData, dtype: DType) -> Result<TensorData, String> {
    let (found, is_integer) = (batch.dtype(), |dtype: DType| {
        dtype.is_int() || dtype.is_uint()
    });
    if found != dtype && is_integer(found) && is_integer(dtype) {
        let count = 1i128 << (8 * dtype.size());
        let range = if dtype.is_int() {
            -count / 2..count / 2
        } else {
            0..count
        };
        if let Some(value) = integers(&batch).find(|value| !range.contains(value)) {
            return Err(format!("{dtype:?} cannot hold {value}"));
        }
    } else if found.is_float() != dtype.is_float() || found.is_bool() != dtype.is_bool() {
        return Err(format!("it is {found:?}, and the buffer is {dtype:?}"));
    }
    Ok(batch.convert_dtype(dtype))
}
