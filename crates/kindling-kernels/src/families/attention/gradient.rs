//! Summing one result of the backward pass.

use cubecl::prelude::*;

use super::mask::Mask;
use super::pipeline::Slots;
use super::schedule::Run;
use super::softmax::scale_row;
use super::tiling::Tiling;
use crate::launch::{Optional, OptionalExpand};
use crate::primitives::tile::{Accumulator, RegisterTile, SharedTile, Staging, TileTarget, Vote};
use crate::primitives::types::{Acc, Written};

/// The sums of one result over a run. Nothing is done for one that is not wanted.
#[derive(CubeType)]
pub(super) struct Gradient {
    pub sums: Accumulator,
    factor: RegisterTile,
    #[cube(comptime)]
    is_wanted: bool,
}

#[cube]
impl Gradient {
    pub fn new(
        #[comptime] tiling: Tiling,
        #[comptime] which: usize,
        #[comptime] is_wanted: bool,
    ) -> Gradient {
        let mut sums = Accumulator::new(comptime!(tiling.sums(which)));
        if is_wanted {
            sums.clear();
        }
        Gradient {
            sums,
            factor: RegisterTile::if_used(comptime!(tiling.scores()), is_wanted),
            is_wanted,
        }
    }

    /// Takes `tile` as the left factor of this step.
    fn take(&mut self, tile: &Accumulator) {
        if comptime!(self.is_wanted) {
            self.factor.assign(tile);
        }
    }

    fn keep(&mut self, seen: &Array<u32>) {
        if comptime!(self.is_wanted) {
            self.factor.keep(seen);
        }
    }

    pub fn add_product(&mut self, streamed: &SharedTile) {
        if comptime!(self.is_wanted) {
            self.sums.add_register_product(&mut self.factor, streamed);
        }
    }

    pub fn wait(&mut self) {
        if comptime!(self.is_wanted) {
            self.sums.wait(0usize);
        }
    }

    /// Stores the sums of `run`, times `factor`, in these slots of the result.
    pub fn store(
        &mut self,
        result: &mut Optional<TileTarget<Written>>,
        staging: &mut Staging<Written>,
        factor: Acc,
        run: &Run,
        place: &Slots,
        spoiled: &Vote,
    ) {
        #[comptime]
        if let Optional::Some(target) = result {
            run.check(&self.sums, spoiled);
            #[unroll]
            for row in 0..comptime!(self.sums.shape.own_rows()) {
                scale_row(&mut self.sums, row, factor);
            }
            place.store::<Written>(target, staging, &self.sums);
        }
    }
}

/// The staging of the first result, or else that of the second.
#[cube]
pub(super) fn staging_of(
    first: &Optional<TileTarget<Written>>,
    second: &Optional<TileTarget<Written>>,
) -> Staging<Written> {
    #[comptime]
    match first {
        Optional::Some(target) => target.staging(),
        Optional::None => second.unwrap().staging(),
    }
}

/// Gives each result what the mask leaves of its tile, as the left factor of the step at `first`.
#[cube]
pub(super) fn take_masked(
    of_scores: &mut Gradient,
    grads: &mut Accumulator,
    of_weights: &mut Gradient,
    weights: &mut Accumulator,
    mask: &Mask,
    first: usize,
) {
    let shape = comptime!(weights.shape);
    let masks_factors = comptime!(shape.tiles.kind.is_nvidia());
    if comptime!(!masks_factors && of_scores.is_wanted) {
        mask.apply(grads, first, Acc::from_int(0));
    }
    if comptime!(!masks_factors && of_weights.is_wanted) {
        mask.apply(weights, first, Acc::from_int(0));
    }
    of_weights.take(&*weights);
    of_scores.take(&*grads);
    // Factors take half the registers of their sums, which would spill across the branch.
    if masks_factors {
        if mask.hides_any(first, comptime!(shape.columns)) {
            let seen = mask.seen(first, &*weights);
            of_weights.keep(&seen);
            of_scores.keep(&seen);
        }
    }
}
