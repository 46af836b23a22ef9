//! The parameters' gradients: summed by each unit, then by its cube.

use cubecl::prelude::*;

use crate::families::norm::row::{RowLayout, Rows};
use crate::launch::Target;
use crate::primitives::operator::Sum;
use crate::primitives::reduce::GroupReduce;

/// The parameters that there are besides gamma.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Summed {
    /// This is 0 if there is no bias.
    pub bias_pieces: usize,
    pub beta: bool,
}

impl Summed {
    /// The sums for each item that a unit holds.
    pub fn slots(&self) -> usize {
        self.bias_pieces + 1 + usize::from(self.beta)
    }
}

/// For each item that a unit holds: the bias's pieces, then gamma, then beta.
#[derive(CubeType)]
pub(super) struct ParameterSums<A: Float, N: Size> {
    sums: Array<Vector<A, N>>,
    #[cube(comptime)]
    summed: Summed,
}

#[cube]
impl<A: Float, N: Size> ParameterSums<A, N> {
    pub fn new(#[comptime] layout: RowLayout, #[comptime] summed: Summed) -> ParameterSums<A, N> {
        let count = comptime!(layout.items * summed.slots());
        let unroll = comptime!(layout.unrolls_items && layout.unrolls_pieces());
        let mut sums = Array::new(count);
        #[unroll(unroll)]
        for slot in 0..count {
            sums[slot] = Vector::new(A::new(0.0f32));
        }
        ParameterSums::<A, N> { sums, summed }
    }

    pub fn add_to_bias(&mut self, item: usize, part: usize, term: Vector<A, N>) {
        if comptime!(self.summed.bias_pieces > 0) {
            self.add(item, part, term);
        }
    }

    pub fn add_to_norm(&mut self, item: usize, to_gamma: Vector<A, N>, to_beta: Vector<A, N>) {
        let pieces = comptime!(self.summed.bias_pieces);
        self.add(item, pieces, to_gamma);
        if comptime!(self.summed.beta) {
            self.add(item, comptime!(pieces + 1), to_beta);
        }
    }

    /// Writes the cube's row of `partials`: the bias, gamma and beta, end to end.
    /// Every unit of the cube must call it.
    pub fn write(&self, partials: &mut Target<A, N>, rows: &Rows) {
        let (layout, slots) = (comptime!(rows.layout), comptime!(self.summed.slots()));
        let (size, units) = (
            comptime!(layout.groups.size),
            comptime!(layout.groups.units),
        );
        let count = comptime!(layout.items * slots);
        let unroll = comptime!(layout.unrolls_items && layout.unrolls_pieces());
        if comptime!(size == units) {
            #[unroll(unroll)]
            for slot in 0..count {
                self.write_slot(partials, rows, slot, self.sums[slot]);
            }
        } else {
            // The units that hold the same vectors of different rows make a column.
            let mut cube = GroupReduce::<A, N>::raking(size, units, units, true);
            #[unroll(unroll)]
            for slot in 0..count {
                let sum = cube.reduce::<Sum>(self.sums[slot]);
                if cube.leads() {
                    self.write_slot(partials, rows, slot, sum);
                }
            }
        }
    }

    fn add(&mut self, item: usize, slot: usize, term: Vector<A, N>) {
        self.sums[item * comptime!(self.summed.slots()) + slot] += term;
    }

    fn write_slot(&self, partials: &mut Target<A, N>, rows: &Rows, slot: usize, sum: Vector<A, N>) {
        let pieces = comptime!(self.summed.bias_pieces);
        let slots = comptime!(self.summed.slots());
        let (vector, part) = (rows.vector(slot / slots), slot % slots);
        if vector < rows.vectors {
            let place = select(
                part < pieces,
                vector * pieces + part,
                part * rows.vectors + vector,
            );
            partials.write(CUBE_POS * slots * rows.vectors + place, sum);
        }
    }
}
