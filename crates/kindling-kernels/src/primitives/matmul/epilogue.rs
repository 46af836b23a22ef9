//! What a projection does to its sums besides multiplying: a bias before, and a maxout after.
//!
//! For a maxout, a tile's columns are all its first pieces, then all its second, and so on. Each
//! unit thus owns every piece of its results.

use cubecl::prelude::*;

use crate::launch::Strided;
use crate::primitives::math::exceeds;
use crate::primitives::tile::Accumulator;
use crate::primitives::types::{Acc, Loaded};

/// Starts the sums of the results from `first` on, at their bias if there is one.
#[cube]
pub(super) fn start_sums(
    sums: &mut Accumulator,
    bias: &ComptimeOption<Strided<Loaded, Const<1>>>,
    first: usize,
    #[comptime] pieces: usize,
) {
    let shape = comptime!(sums.shape);
    let results = comptime!(shape.own_columns() / pieces);
    #[comptime]
    match bias {
        ComptimeOption::Some(bias) =>
        {
            #[unroll]
            for column in 0..comptime!(shape.own_columns()) {
                let result = first + sums.column(comptime!(column % results));
                let value =
                    Acc::cast_from(bias.element(result * pieces + comptime!(column / results)));
                #[unroll]
                for row in 0..comptime!(shape.own_rows()) {
                    sums.set(row, column, value);
                }
            }
        }
        ComptimeOption::None => sums.clear(),
    }
}

/// Sets `maxima` to the largest of each result's pieces, and `winners` to which piece that was.
#[cube]
pub(super) fn maxout(sums: &Accumulator, maxima: &mut Accumulator, winners: &mut Accumulator) {
    let shape = comptime!(maxima.shape);
    #[unroll]
    for row in 0..comptime!(shape.own_rows()) {
        #[unroll]
        for result in 0..comptime!(shape.own_columns()) {
            let mut best = sums.get(row, result);
            let mut winner = Acc::from_int(0);
            #[unroll]
            for piece in 1..comptime!(sums.shape.columns / shape.columns) {
                let value = sums.get(row, comptime!(piece * shape.own_columns() + result));
                let wins = exceeds::<Acc>(value, best);
                best = select(wins, value, best);
                winner = select(wins, Acc::from_int(comptime!(piece as i64)), winner);
            }
            maxima.set(row, result, best);
            winners.set(row, result, winner);
        }
    }
}
