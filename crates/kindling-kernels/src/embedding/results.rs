//! Where finished rows go: the pooled bags, or the table's gradient.

use cubecl::prelude::*;

use super::BagMode;
use super::lookups::Batch;
use super::partial::Partial;
use crate::launch::{Output, accumulator, buffer, check};
use crate::ragged::matrix::RowVectors;
use crate::{KernelError, Launcher, TensorHandle};

/// The widest vectors that rows of `columns` elements are made of.
pub(super) fn row_vectors(launcher: &Launcher, dtype: ElemType, columns: usize) -> RowVectors {
    RowVectors {
        width: launcher.vector_width_dividing(dtype, columns),
        straddle: false,
    }
}

/// A dense matrix about to be written, and for maxima perhaps their winners too.
pub(super) struct Outputs {
    pub values: Output,
    winners: Option<Output>,
    pub mode: BagMode,
    pub vectors: RowVectors,
    pub rows: usize,
    /// The vectors in a row.
    pub breadth: usize,
}

impl Outputs {
    pub fn new(
        launcher: &Launcher,
        shape: [usize; 2],
        dtype: ElemType,
        mode: BagMode,
        index: Option<ElemType>,
    ) -> Result<Self, KernelError> {
        launcher.check_addressable(check::elements(&shape)?)?;
        let vectors = row_vectors(launcher, dtype, shape[1]);
        let allocate = |dtype| Output::row_major(launcher, &shape, dtype, vectors.width);
        Ok(Self {
            values: allocate(dtype),
            winners: index.map(allocate),
            mode,
            vectors,
            rows: shape[0],
            breadth: shape[1] / vectors.width,
        })
    }

    /// The storage and accumulator types.
    pub fn types(&self) -> [ElemType; 2] {
        let dtype = self.values.tensor.dtype;
        [dtype, accumulator(dtype)]
    }

    pub fn winners(&self) -> Option<&TensorHandle> {
        self.winners.as_ref().map(|winners| &winners.tensor)
    }

    /// Gives the result of no lookups at all.
    pub fn clear(&self, launcher: &Launcher) -> Result<(), KernelError> {
        let outputs = [&self.values].into_iter().chain(&self.winners);
        outputs
            .filter(|output| !output.is_empty())
            .try_for_each(|output| output.clear(launcher))
    }

    pub fn arg<E: Float, I: Int, N: Size>(&self) -> ResultsLaunch<E, I, N> {
        let (values, winners) = (buffer(&self.values.tensor), self.winners().map(buffer));
        ResultsLaunch::new(values, winners.into(), self.rows, self.breadth, self.mode)
    }

    pub fn finish(self) -> (TensorHandle, Option<TensorHandle>) {
        (self.values.finish(), self.winners.map(Output::finish))
    }
}

/// The type of `winners`, or any integer if there are none.
pub(super) fn index_type(winners: Option<&TensorHandle>) -> ElemType {
    winners.map_or(u32::elem_type_native(), |winners| winners.dtype)
}

/// [`Outputs`] on the device.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Results<E: Float, I: Int, N: Size> {
    values: Box<[Vector<E, N>]>,
    winners: ComptimeOption<Box<[Vector<I, N>]>>,
    pub rows: usize,
    pub breadth: usize,
    #[cube(comptime)]
    pub mode: BagMode,
}

#[cube]
impl<E: Float, I: Int, N: Size> Results<E, I, N> {
    /// Finishes one vector of a row that has terms. Unless this is a plain sum, the row is a bag.
    pub fn write<A: Float>(
        &mut self,
        batch: &Batch<E>,
        row: usize,
        vector: usize,
        total: &Partial<A, N>,
    ) {
        let place = row * self.breadth + vector;
        let mut values = total.values;
        if comptime!(self.mode == BagMode::Mean) {
            values /= Vector::new(A::cast_from(batch.size(row)));
        }
        self.values[place] = Vector::cast_from(values);
        #[comptime]
        if let ComptimeOption::Some(winners) = &mut self.winners {
            let start = Vector::new(batch.start(row) as u32);
            winners[place] = Vector::cast_from(total.origins - start);
        }
    }

    /// Finishes one vector of a row that has no terms.
    pub fn write_zeros(&mut self, row: usize, vector: usize) {
        let place = row * self.breadth + vector;
        self.values[place] = Vector::new(E::new(0.0f32));
        #[comptime]
        if let ComptimeOption::Some(winners) = &mut self.winners {
            winners[place] = Vector::new(I::from_int(0));
        }
    }
}
