//! Where the forward pass of pooling writes: the results, and the partial results of chunks.

use cubecl::prelude::*;

use super::partial::{Partial, Reduction};
use super::plan::Plan;
use crate::launch::{
    Launcher, Optional, OptionalExpand, TensorHandle, accumulator, buffer, scratch,
};
use crate::primitives::math::reciprocal;
use crate::primitives::pooling::Pooling;

/// Both kernels' outputs, on the host.
pub(super) struct Buffers<'a> {
    pub pooled: &'a TensorHandle,
    indices: Option<&'a TensorHandle>,
    pub pooling: Pooling,
    chunk_values: Option<TensorHandle>,
    chunk_origins: Option<TensorHandle>,
}

impl<'a> Buffers<'a> {
    pub fn new(
        launcher: &Launcher,
        plan: &Plan,
        pooling: Pooling,
        pooled: &'a TensorHandle,
        indices: Option<&'a TensorHandle>,
    ) -> Self {
        let shape = [plan.chunks.max(1), pooled.shape()[1]];
        let allocate = |dtype| plan.has_long.then(|| scratch(launcher, &shape, dtype));
        Self {
            pooled,
            indices,
            pooling,
            chunk_values: allocate(accumulator(pooled.dtype)),
            chunk_origins: indices.and_then(|_| allocate(u32::elem_type_native())),
        }
    }

    /// The storage, accumulator and index types.
    pub fn types(&self) -> [ElemType; 3] {
        let index = self
            .indices
            .map_or(u32::elem_type_native(), |indices| indices.dtype);
        [self.pooled.dtype, accumulator(self.pooled.dtype), index]
    }

    pub fn results<E: Float, I: Int>(&self) -> ResultsLaunch<E, I> {
        let reduction = Reduction {
            pooling: self.pooling,
            indexed: self.indices.is_some(),
        };
        let indices = self.indices.map(buffer);
        ResultsLaunch::new(
            buffer(self.pooled),
            indices,
            self.pooled.shape()[1],
            reduction,
        )
    }

    pub fn chunks<A: Float>(&self, plan: &Plan) -> ChunksLaunch<A> {
        let origins = self.chunk_origins.as_ref().map(buffer);
        ChunksLaunch::new(
            self.chunk_values.as_ref().map(buffer),
            origins,
            plan.chunk_rows,
            plan.split_above,
        )
    }
}

/// The partial results of cut segments, a row for each chunk.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Chunks<A: Float> {
    pub values: Optional<Box<[A]>>,
    pub origins: Optional<Box<[u32]>>,
    pub rows: usize,
    pub split_above: usize,
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct Results<E: Float, I: Int> {
    values: Box<[E]>,
    indices: Optional<Box<[I]>>,
    pub columns: usize,
    #[cube(comptime)]
    pub reduction: Reduction,
}

#[cube]
impl<E: Float, I: Int> Results<E, I> {
    /// Finishes one column of the segment `id`, which spans `start..end`. `origin` is a row.
    pub fn write<A: Float>(
        &mut self,
        id: usize,
        column: usize,
        total: Partial<A>,
        start: usize,
        end: usize,
    ) {
        let place = id * self.columns + column;
        let mut value = total.value;
        if comptime!(self.reduction.pooling == Pooling::Mean) {
            let (stored, rows) = (elem_type_of::<E>(), A::cast_from(end - start));
            // Rounding to a half hides the last bit, which is all that a true division would add.
            value = if comptime!(stored.size() == 2) {
                value * reciprocal::<A>(rows)
            } else {
                value / rows
            };
        }
        self.values[place] = E::cast_from(select(end > start, value, A::new(0.0f32)));
        #[comptime]
        if let Optional::Some(indices) = &mut self.indices {
            // A column of nothing but the neutral infinity never displaced the starting origin of 0.
            let index = I::cast_from(total.origin.max(start) - start);
            indices[place] = index - I::cast_from(end == start);
        }
    }
}
