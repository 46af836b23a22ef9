//! What the backward kernel reads, and what it makes of each vector before the row's moments are known.

use cubecl::prelude::*;

use super::pieces::chosen_biases;
use crate::families::norm::row::{RowLayout, Rows};
use crate::launch::{Optional, Strided, read_or};
use crate::primitives::dropout::{Dropout, dropped};

#[derive(CubeType, CubeLaunch)]
pub(super) struct Inputs<E: Float, P: Float, I: Int, N: Size> {
    grad: Strided<E, N>,
    picked: Strided<E, N>,
    picked_pieces: Optional<Strided<I, N>>,
    bias: Optional<Strided<P, N>>,
    pub gamma: Strided<P, N>,
    dropout: Optional<Dropout>,
    bypass: Optional<Strided<E, N>>,
}

/// One vector of a row's inputs, as they lie in memory.
#[derive(CubeType)]
struct Stored<E: Float, N: Size> {
    grad: Vector<E, N>,
    picked: Vector<E, N>,
    pieces: Vector<u32, N>,
    bypassing: Vector<E, N>,
}

#[derive(CubeType, Clone)]
#[expand(derive(Clone))]
pub(super) struct Terms<E: Float, A: Float, N: Size> {
    /// The activation's value and slope.
    pub value: Vector<A, N>,
    pub slope: Vector<A, N>,
    /// The gradient of the norm's result, before dropout.
    pub adjoint: Vector<A, N>,
    pub chosen: Vector<u32, N>,
    pub bypassing: Vector<E, N>,
}

#[cube]
impl<E: Float, P: Float, I: Int, N: Size> Inputs<E, P, I, N> {
    /// The terms of this unit's `item`th vector of `row`. A row too wide for registers has none
    /// `held`, and is read again, since Vulkan's drivers allow a unit only so much private memory.
    pub fn terms<A: Float>(
        &self,
        held: &Sequence<Terms<E, A, N>>,
        rows: &Rows,
        row: usize,
        item: usize,
    ) -> Terms<E, A, N> {
        if comptime!(rows.layout.unrolls_items) {
            held[item].clone()
        } else {
            self.terms_of::<A>(&self.read(rows, row, item), rows, row, item)
        }
    }

    fn read(&self, rows: &Rows, row: usize, item: usize) -> Stored<E, N> {
        let index = rows.index(row, item);
        Stored::<E, N> {
            grad: self.grad.vector(index),
            picked: self.picked.vector(index),
            pieces: read_or::<I, u32, N>(&self.picked_pieces, index, 0u32),
            bypassing: read_or::<E, E, N>(&self.bypass, index, E::new(-0.0f32)),
        }
    }

    fn terms_of<A: Float>(
        &self,
        stored: &Stored<E, N>,
        rows: &Rows,
        row: usize,
        item: usize,
    ) -> Terms<E, A, N> {
        let (vector, pieces) = (rows.vector(item), comptime!(rows.layout.pieces));
        let adjoint = dropped::<A, N>(Vector::cast_from(stored.grad), &self.dropout, row, vector);
        let biases = chosen_biases::<P, A, N>(&self.bias, stored.pieces, vector, pieces);
        let (value, slope) = rows.activate::<A, N>(Vector::cast_from(stored.picked) + biases);
        Terms::<E, A, N> {
            value,
            slope,
            adjoint,
            chosen: stored.pieces,
            bypassing: stored.bypassing,
        }
    }
}

/// This unit's share of its next row, if that fits in registers. Otherwise it holds nothing.
#[derive(CubeType)]
pub(super) struct Prefetch<E: Float, N: Size> {
    grads: Array<Vector<E, N>>,
    picked: Array<Vector<E, N>>,
    pieces: Array<Vector<u32, N>>,
    bypassing: Array<Vector<E, N>>,
    #[cube(comptime)]
    items: usize,
}

#[cube]
impl<E: Float, N: Size> Prefetch<E, N> {
    pub fn new(#[comptime] layout: RowLayout) -> Prefetch<E, N> {
        let items = comptime!(layout.items * usize::from(layout.unrolls_items));
        let room = comptime!(items.max(1));
        Prefetch::<E, N> {
            grads: Array::new(room),
            picked: Array::new(room),
            pieces: Array::new(room),
            bypassing: Array::new(room),
            items,
        }
    }

    pub fn load<P: Float, I: Int>(
        &mut self,
        inputs: &Inputs<E, P, I, N>,
        rows: &Rows,
        block: usize,
    ) {
        #[unroll]
        for item in 0..comptime!(self.items) {
            let stored = inputs.read(rows, rows.row(block), item);
            self.grads[item] = stored.grad;
            self.picked[item] = stored.picked;
            self.pieces[item] = stored.pieces;
            self.bypassing[item] = stored.bypassing;
        }
    }

    /// The terms of what was last loaded, which is of `row`.
    pub fn terms<P: Float, A: Float, I: Int>(
        &self,
        inputs: &Inputs<E, P, I, N>,
        rows: &Rows,
        row: usize,
    ) -> Sequence<Terms<E, A, N>> {
        let mut terms = Sequence::<Terms<E, A, N>>::new();
        #[unroll]
        for item in 0..comptime!(self.items) {
            let stored = Stored::<E, N> {
                grad: self.grads[item],
                picked: self.picked[item],
                pieces: self.pieces[item],
                bypassing: self.bypassing[item],
            };
            terms.push(inputs.terms_of::<A>(&stored, rows, row, item));
        }
        terms
    }
}
