//! Where finished rows go.

use cubecl::prelude::*;

use super::partial::Partial;
use super::terms::{Terms, TermsExpand};
use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, Output, RowVectors, TensorHandle, accumulator,
    buffer, check,
};
use crate::primitives::policy::reduce_by_key::{BLOCK, WIDE_BLOCK};
use crate::primitives::pooling::Pooling;
use crate::primitives::types::{Acc, IndexType, Stored, Width};

/// A dense matrix about to be written, and for maxima or minima perhaps their winners too.
pub(crate) struct Outputs {
    pub values: Output,
    winners: Option<Output>,
    pub pooling: Pooling,
    pub vectors: RowVectors,
    pub rows: usize,
    /// The vectors in a row.
    pub breadth: usize,
    /// The most vectors that are reduced side by side.
    pub(super) widest_block: usize,
}

impl Outputs {
    pub fn new(
        launcher: &Launcher,
        shape: [usize; 2],
        dtype: ElemType,
        pooling: Pooling,
        index: Option<ElemType>,
    ) -> Result<Self, KernelError> {
        launcher.check_addressable(check::elements(&shape)?)?;
        let vectors = RowVectors::dividing(launcher, dtype, shape[1]);
        let allocate = |dtype| Output::row_major(launcher, &shape, dtype, vectors.width);
        Ok(Self {
            values: allocate(dtype),
            winners: index.map(allocate),
            pooling,
            vectors,
            rows: shape[0],
            breadth: shape[1] / vectors.width,
            widest_block: BLOCK,
        })
    }

    /// For terms that make a random read of their own, which each block of columns repeats.
    pub fn in_wide_blocks(self) -> Self {
        Self {
            widest_block: WIDE_BLOCK,
            ..self
        }
    }

    /// The storage and accumulator types.
    pub fn types(&self) -> [ElemType; 2] {
        let dtype = self.values.tensor.dtype;
        [dtype, accumulator(dtype)]
    }

    pub fn winners(&self) -> Option<&TensorHandle> {
        self.winners.as_ref().map(|winners| &winners.tensor)
    }

    /// Gives the result of no terms at all.
    pub fn clear(&self, launcher: &Launcher) -> Result<(), KernelError> {
        let outputs = [&self.values].into_iter().chain(&self.winners);
        outputs
            .filter(|output| !output.is_empty())
            .try_for_each(|output| output.clear(launcher))
    }

    pub fn arg(&self) -> ResultsLaunch {
        let (values, winners) = (buffer(&self.values.tensor), self.winners().map(buffer));
        ResultsLaunch::new(values, winners, self.rows, self.breadth, self.pooling)
    }

    pub fn finish(self) -> (TensorHandle, Option<TensorHandle>) {
        (self.values.finish(), self.winners.map(Output::finish))
    }
}

/// The type of `winners`, or any integer if there are none.
pub(crate) fn index_type(winners: Option<&TensorHandle>) -> ElemType {
    winners.map_or(u32::elem_type_native(), |winners| winners.dtype)
}

/// [`Outputs`] on the device.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct Results {
    values: Box<[Vector<Stored, Width>]>,
    winners: Optional<Box<[Vector<IndexType, Width>]>>,
    pub rows: usize,
    pub breadth: usize,
    #[cube(comptime)]
    pub pooling: Pooling,
}

#[cube]
impl Results {
    /// Finishes one vector of a row that has terms. A winner's index counts from the first of them.
    pub fn write<T: Terms>(&mut self, terms: &T, row: usize, vector: usize, total: &Partial) {
        let place = row * self.breadth + vector;
        let mut values = total.values;
        if comptime!(self.pooling == Pooling::Mean) {
            values /= Vector::new(Acc::cast_from(terms.size(row).max(1)));
        }
        if comptime!(self.pooling.has_winner()) {
            let unclaimed = total.origins.equal(&Vector::new(u32::MAX));
            values = select_many(unclaimed, Vector::new(Acc::from_int(0)), values);
        }
        self.values[place] = Vector::cast_from(values);
        #[comptime]
        if let Optional::Some(winners) = &mut self.winners {
            let start = Vector::new(terms.start(row) as u32);
            winners[place] = Vector::cast_from(total.origins - start);
        }
    }

    /// Finishes one vector of a row that has no terms.
    pub fn write_zeros(&mut self, row: usize, vector: usize) {
        let place = row * self.breadth + vector;
        self.values[place] = Vector::new(Stored::from_int(0));
        #[comptime]
        if let Optional::Some(winners) = &mut self.winners {
            winners[place] = Vector::new(IndexType::from_int(0));
        }
    }
}
