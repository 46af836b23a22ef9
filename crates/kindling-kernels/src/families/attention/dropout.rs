//! Dropout of the weights. Its mask is a hash of the seed and of both slots, so every pass finds the
//! same one, whichever side it owns.

use cubecl::prelude::*;

use super::inputs::AttentionInputs;
use super::pipeline::Slots;
use super::schedule::Schedule;
use super::spans::Side;
use crate::launch::accumulator;
use crate::primitives::dropout::mix;
use crate::primitives::tile::Accumulator;
use crate::primitives::types::Acc;

#[derive(CubeType, CubeLaunch)]
pub(super) struct WeightDropout {
    /// Hashes below this are dropped.
    threshold: u32,
    boost: InputScalar,
    #[cube(comptime)]
    applies: bool,
}

impl WeightDropout {
    pub fn arg(inputs: &AttentionInputs) -> WeightDropoutLaunch {
        let probability = inputs.seed.map_or(0.0, |_| inputs.options.dropout());
        WeightDropoutLaunch::new(
            (probability * 2f64.powi(32)) as u32,
            InputScalar::new((1.0 - probability).recip(), accumulator(inputs.q.dtype)),
            probability > 0.0,
        )
    }
}

#[cube]
impl WeightDropout {
    /// `value`, times what makes up for the dropped weights.
    pub fn boosted(&self, value: Acc) -> Acc {
        if comptime!(self.applies) {
            value * self.boost.get::<Acc>()
        } else {
            value
        }
    }

    /// Zeroes what is dropped of a tile whose rows are `own`, and whose columns start at `first`.
    pub fn apply(&self, tile: &mut Accumulator, schedule: &Schedule, own: &Slots, first: usize) {
        if comptime!(self.applies) {
            let (shape, side) = (comptime!(tile.shape), comptime!(schedule.spans.side));
            #[unroll]
            for row in 0..comptime!(shape.own_rows()) {
                let of_row = hash(schedule, side, own.head, own.origin + tile.row(row));
                #[unroll]
                for column in 0..comptime!(shape.own_columns()) {
                    let slot = first + tile.column(column);
                    let of_column = hash(schedule, comptime!(side.other()), own.head, slot);
                    let is_kept = mix(of_row ^ of_column) >= self.threshold;
                    let kept = select(is_kept, tile.get(row, column), Acc::from_int(0));
                    tile.set(row, column, kept);
                }
            }
        }
    }
}

#[cube]
fn hash(schedule: &Schedule, #[comptime] side: Side, head: usize, slot: usize) -> u32 {
    let of_head = mix(mix(schedule.spans.seed(side)) + head as u32);
    mix(of_head + slot as u32)
}
