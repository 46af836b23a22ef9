//! The parameters' gradients: summed by each unit, then by its cube.

use cubecl::prelude::*;

use super::row::{Holding, Rows};
use crate::launch::Target;

/// For each item that a unit holds: the bias's pieces, then gamma, then beta.
#[derive(CubeType)]
pub(super) struct ParameterSums<A: Float, N: Size> {
    sums: Array<Vector<A, N>>,
    #[cube(comptime)]
    pieces: usize,
}

#[cube]
impl<A: Float, N: Size> ParameterSums<A, N> {
    pub fn new(#[comptime] holding: Holding) -> ParameterSums<A, N> {
        let pieces = comptime!(holding.activation.pieces());
        let count = comptime!(holding.items * (pieces + 2));
        let unroll = comptime!(holding.unrolls_items() && holding.unrolls_pieces());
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
    pub fn leave(&self, partials: &mut Target<A, N>, rows: &Rows) {
        let (holding, pieces) = (comptime!(rows.holding), comptime!(self.pieces));
        let (gangs, slots) = (comptime!(holding.gangs), comptime!(pieces + 2));
        let unroll = comptime!(holding.unrolls_items() && holding.unrolls_pieces());
        let unit = UNIT_POS as usize;
        let mut posted = Shared::<[Vector<A, N>]>::new_slice(comptime!(gangs.units));
        #[unroll(unroll)]
        for slot in 0..comptime!(holding.items * slots) {
            let (vector, part) = (rows.vector(slot / slots), slot % slots);
            sync_cube();
            posted[unit] = self.sums[slot];
            sync_cube();
            if (unit < comptime!(gangs.size)) & (vector < rows.vectors) {
                let mut sum = posted[unit];
                for gang in 1..comptime!(gangs.count()) {
                    sum += posted[gang * comptime!(gangs.size) + unit];
                }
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
