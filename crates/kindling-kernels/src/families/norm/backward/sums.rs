//! The parameters' gradients: summed by each unit, then by its cube.

use cubecl::prelude::*;

use crate::families::norm::row::Rows;
use crate::launch::{Optional, OptionalExpand, Target, TripCount, write_any};
use crate::primitives::operator::Sum;
use crate::primitives::reduce::GroupReduce;

/// The parameters that there are besides gamma, and where their sums are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Summed {
    /// This is 0 if there is no bias.
    pub bias_pieces: usize,
    pub beta: bool,
    /// Whether they are too many for a unit to hold. Each group then adds to a row of the partial
    /// sums that is its own.
    pub spills: bool,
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
    /// Here and in [`Self::write`], `slots` counts those of all the unit's items.
    pub fn new(
        partials: &mut Optional<Target<A, N>>,
        rows: &Rows,
        slots: &TripCount,
        #[comptime] summed: Summed,
    ) -> ParameterSums<A, N> {
        let layout = comptime!(rows.layout);
        let count = comptime!(layout.items * summed.slots());
        let unroll = comptime!(layout.unrolls_items && layout.unrolls_pieces());
        let mut sums = Array::new(comptime!(if summed.spills { 1 } else { count }));
        let zero = Vector::<A, N>::new(A::new(0.0f32));
        #[unroll(unroll)]
        for slot in 0..slots.get() {
            if comptime!(!summed.spills) {
                sums[slot] = zero;
            } else if exists(rows, slot, summed) {
                write_any::<A, A, N>(partials, place(rows, slot, summed), zero);
            }
        }
        ParameterSums::<A, N> { sums, summed }
    }

    /// Here and in [`Self::add_to_norm`], `item` must be within the row.
    pub fn add_to_bias(
        &mut self,
        partials: &mut Optional<Target<A, N>>,
        rows: &Rows,
        item: usize,
        part: usize,
        term: Vector<A, N>,
    ) {
        if comptime!(self.summed.bias_pieces > 0) {
            self.add(partials, rows, item, part, term);
        }
    }

    pub fn add_to_norm(
        &mut self,
        partials: &mut Optional<Target<A, N>>,
        rows: &Rows,
        item: usize,
        to_gamma: Vector<A, N>,
        to_beta: Vector<A, N>,
    ) {
        let pieces = comptime!(self.summed.bias_pieces);
        self.add(partials, rows, item, pieces, to_gamma);
        if comptime!(self.summed.beta) {
            self.add(partials, rows, item, comptime!(pieces + 1), to_beta);
        }
    }

    /// Writes the cube's row of `partials` from sums that did not spill. Every unit of the cube must
    /// call it.
    pub fn write(&self, partials: &mut Target<A, N>, rows: &Rows, slots: &TripCount) {
        let layout = comptime!(rows.layout);
        let (size, units) = (
            comptime!(layout.groups.size),
            comptime!(layout.groups.units),
        );
        let unroll = comptime!(layout.unrolls_items && layout.unrolls_pieces());
        if comptime!(size == units) {
            #[unroll(unroll)]
            for slot in 0..slots.get() {
                self.write_slot(partials, rows, slot, self.sums[slot]);
            }
        } else {
            // The units that hold the same vectors of different rows make a column.
            let mut cube = GroupReduce::<A, N>::raking(size, units, units, true);
            #[unroll(unroll)]
            for slot in 0..slots.get() {
                let sum = cube.reduce::<Sum>(self.sums[slot]);
                if cube.leads() {
                    self.write_slot(partials, rows, slot, sum);
                }
            }
        }
    }

    fn add(
        &mut self,
        partials: &mut Optional<Target<A, N>>,
        rows: &Rows,
        item: usize,
        part: usize,
        term: Vector<A, N>,
    ) {
        let summed = comptime!(self.summed);
        let slot = item * comptime!(summed.slots()) + part;
        if comptime!(summed.spills) {
            #[comptime]
            if let Optional::Some(partials) = partials {
                partials.accumulate(place(rows, slot, summed), term);
            }
        } else {
            self.sums[slot] += term;
        }
    }

    fn write_slot(&self, partials: &mut Target<A, N>, rows: &Rows, slot: usize, sum: Vector<A, N>) {
        let summed = comptime!(self.summed);
        if exists(rows, slot, summed) {
            partials.write(place(rows, slot, summed), sum);
        }
    }
}

/// Whether this unit's `slot` is of a vector within the row.
#[cube]
fn exists(rows: &Rows, slot: usize, #[comptime] summed: Summed) -> bool {
    rows.vector(slot / comptime!(summed.slots())) < rows.vectors
}

/// Where this unit's `slot` lies in the partial sums. A row of them has the bias, gamma and beta,
/// end to end.
#[cube]
fn place(rows: &Rows, slot: usize, #[comptime] summed: Summed) -> usize {
    let (pieces, slots) = (comptime!(summed.bias_pieces), comptime!(summed.slots()));
    let (vector, part) = (rows.vector(slot / slots), slot % slots);
    let within = select(
        part < pieces,
        vector * pieces + part,
        part * rows.vectors + vector,
    );
    let row = if comptime!(summed.spills) {
        rows.row(CUBE_POS)
    } else {
        CUBE_POS
    };
    row * slots * rows.vectors + within
}
