//! Summing one result of the backward pass.

use cubecl::prelude::*;

use super::mask::Mask;
use super::schedule::Run;
use super::softmax::scale_row;
use super::tiling::Tiling;
use crate::primitives::tile::{Accumulator, RegisterTile, SharedTile, TileTarget, Vote};
use crate::primitives::types::{Acc, Stored};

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
            factor: RegisterTile::new(comptime!(tiling.scores())),
            is_wanted,
        }
    }

    /// Takes what the mask leaves of `tile` as the left factor of this step.
    pub fn take(&mut self, tile: &mut Accumulator, mask: &Mask, first: usize) {
        if comptime!(self.is_wanted) {
            mask.apply(tile, first, Acc::from_int(0));
            self.factor.assign(&*tile);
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

    pub fn store(
        &mut self,
        result: &mut ComptimeOption<TileTarget<Stored>>,
        factor: Acc,
        run: &Run,
        spoiled: &Vote,
    ) {
        #[comptime]
        if let ComptimeOption::Some(target) = result {
            run.check(&self.sums, spoiled);
            #[unroll]
            for row in 0..comptime!(self.sums.shape.own_rows()) {
                scale_row(&mut self.sums, row, factor);
            }
            let mut staging = target.staging();
            run.own.store::<Stored>(target, &mut staging, &self.sums);
        }
    }
}
