//! Maxout in the backward pass: from one vector of the result to the pieces that it came from.

use cubecl::prelude::*;

use crate::families::norm::row::{RowLayout, Rows, packed};
use crate::launch::{Optional, Strided, Target, read_or};
use crate::primitives::groups::sync_group;

/// The biases of the pieces `chosen` for one vector of the result.
#[cube]
pub(super) fn chosen_biases<P: Float, A: Float, N: Size>(
    bias: &Optional<Strided<P, N>>,
    chosen: Vector<u32, N>,
    vector: usize,
    #[comptime] pieces: usize,
) -> Vector<A, N> {
    if comptime!(pieces == 1) {
        read_or::<P, A, N>(bias, vector, A::new(-0.0f32))
    } else {
        let bias = bias.unwrap();
        let mut biases = Array::<A>::new(N::value());
        #[unroll]
        for lane in 0..N::value() {
            let piece = chosen.extract(lane) as usize;
            biases[lane] =
                A::cast_from(bias.element((vector * N::value() + lane) * pieces + piece));
        }
        packed::<A, N>(&biases)
    }
}

/// Vector number `part` of the pieces that one vector of the result came from: `adjoint` at those
/// `chosen`, and zeros elsewhere.
#[cube]
pub(super) fn spread<A: Float, N: Size>(
    adjoint: Vector<A, N>,
    chosen: Vector<u32, N>,
    part: usize,
    #[comptime] pieces: usize,
) -> Vector<A, N> {
    let mut spread = adjoint;
    if comptime!(pieces > 1) {
        #[unroll]
        for lane in 0..N::value() {
            let at = part * N::value() + lane;
            let mut value = A::new(0.0f32);
            #[unroll]
            for group in 0..N::value() {
                let won = (at / pieces == group) & (chosen.extract(group) as usize == at % pieces);
                value = select(won, adjoint.extract(group), value);
            }
            spread.insert(lane, value);
        }
    }
    spread
}

/// Writes the gradient of `x`. A unit's parts are neighbours, so each store of a group would fill
/// only a fraction of every sector. Where the layout has room, they are exchanged first.
#[derive(CubeType)]
pub(super) struct PartWriter<E: Float, N: Size> {
    slots: Shared<[Vector<E, N>]>,
}

#[cube]
impl<E: Float, N: Size> PartWriter<E, N> {
    pub fn new(#[comptime] layout: RowLayout) -> PartWriter<E, N> {
        let slots = comptime!(match layout.exchanges_parts {
            true => layout.groups.units * layout.pieces,
            false => 1,
        });
        PartWriter::<E, N> {
            slots: Shared::new_slice(slots),
        }
    }

    /// Takes one part of a vector that exists, and is number `index` of the result.
    pub fn put(
        &mut self,
        of_x: &mut Target<E, N>,
        rows: &Rows,
        index: usize,
        part: usize,
        value: Vector<E, N>,
    ) {
        let pieces = comptime!(rows.layout.pieces);
        if comptime!(rows.layout.exchanges_parts) {
            self.slots[UNIT_POS as usize * pieces + part] = value;
        } else {
            of_x.write(index * pieces + part, value);
        }
    }

    /// Writes what the group has put for its `item`th vectors. Every unit must call it.
    pub fn flush(&self, of_x: &mut Target<E, N>, rows: &Rows, row: usize, item: usize) {
        let (groups, pieces) = (comptime!(rows.layout.groups), comptime!(rows.layout.pieces));
        if comptime!(rows.layout.exchanges_parts) {
            let (size, row_parts) = (comptime!(groups.size), rows.vectors * pieces);
            let member = UNIT_POS as usize % size;
            let first_slot = (UNIT_POS as usize - member) * pieces;
            sync_group(groups);
            #[unroll]
            for turn in 0..pieces {
                let slot = turn * size + member;
                let part = item * size * pieces + slot;
                if (row < rows.count) & (part < row_parts) {
                    of_x.write(row * row_parts + part, self.slots[first_slot + slot]);
                }
            }
            sync_group(groups);
        }
    }
}
