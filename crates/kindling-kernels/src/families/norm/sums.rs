//! The parameters' gradients: summed by each unit, then by its cube.

use cubecl::prelude::*;

use super::row::{RowLayout, Rows};
use crate::launch::Target;
use crate::primitives::operator::Sum;
use crate::primitives::reduce::GroupReduce;

/// For each item that a unit holds: the bias's pieces, then gamma, then beta.
#[derive(CubeType)]
pub(super) struct ParameterSums<A: Float, N: Size> {
    sums: Array<Vector<A, N>>,
    #[cube(comptime)]
    pieces: usize,
}

#[cube]
impl<A: Float, N: Size> ParameterSums<A, N> {
    pub fn new(#[comptime] layout: RowLayout) -> ParameterSums<A, N> {
        let pieces = comptime!(layout.activation.pieces());
        let count = comptime!(layout.items * (pieces + 2));
        let unroll = comptime!(layout.unrolls_items() && layout.unrolls_pieces());
        let mut sums = Array::new(count);
        #[unroll(unroll)]
        for slot in 0..count {
            sums[slot] = Vector::new(A::new(0.0f32));
        }
        ParameterSums::<A, N> { sums, pieces }
    }

    pub fn add_to_bias(&mut self, item: usize, part: usize, term: Vector<A, N>) {
        self.sums[item * comptime!(self.pieces + 2) + part] += term;
    }

    pub fn add_to_norm(&mut self, item: usize, to_gamma: Vector<A, N>, to_beta: Vector<A, N>) {
        let pieces = comptime!(self.pieces);
        self.add_to_bias(item, pieces, to_gamma);
        self.add_to_bias(item, comptime!(pieces + 1), to_beta);
    }

    /// Writes the cube's row of `partials`: the bias, gamma and beta, end to end.
    /// Every unit of the cube must call it.
    pub fn write(&self, partials: &mut Target<A, N>, rows: &Rows) {
        let (layout, pieces) = (comptime!(rows.layout), comptime!(self.pieces));
        let (groups, slots) = (comptime!(layout.groups), comptime!(pieces + 2));
        let unroll = comptime!(layout.unrolls_items() && layout.unrolls_pieces());
        // The units that hold the same vectors of different rows make a column.
        let units = comptime!(groups.units);
        let mut cube = GroupReduce::<A, N>::raking(comptime!(groups.size), units, units, true);
        #[unroll(unroll)]
        for slot in 0..comptime!(layout.items * slots) {
            let (vector, part) = (rows.vector(slot / slots), slot % slots);
            let sum = cube.reduce::<Sum>(self.sums[slot]);
            if cube.leads() & (vector < rows.vectors) {
                let place = select(
                    part < pieces,
                    vector * pieces + part,
                    part * rows.vectors + vector,
                );
                partials.write(CUBE_POS * slots * rows.vectors + place, sum);
            }
        }
    }
}
