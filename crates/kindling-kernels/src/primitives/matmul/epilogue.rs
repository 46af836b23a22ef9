//! What a projection does to its sums besides multiplying: a bias before, and a maxout after.
//!
//! For a maxout, a tile's columns are all its first pieces, then all its second, and so on. Each
//! unit thus owns every piece of its results.

use cubecl::prelude::*;

use crate::launch::{Optional, OptionalExpand, Strided};
use crate::primitives::math::exceeds;
use crate::primitives::tile::Accumulator;
use crate::primitives::types::{Acc, Loaded};

mod defined {
    cubecl::define_size!(pub BiasWidth);
}

/// The elements of a bias that are read at once. It divides the neighbouring columns of a unit.
pub(super) type BiasWidth = defined::BiasWidth;

/// Starts the sums of the results from `first` on, at their bias if there is one.
#[cube]
pub(super) fn start_sums(
    sums: &mut Accumulator,
    bias: &Optional<Strided<Loaded, BiasWidth>>,
    first: usize,
    #[comptime] pieces: usize,
) {
    let (shape, width) = (comptime!(sums.shape), BiasWidth::value());
    let results = comptime!(shape.own_columns() / pieces);
    #[comptime]
    match bias {
        Optional::Some(bias) => {
            #[unroll]
            for read in 0..comptime!(shape.own_columns() / width) {
                // The pieces of `width` neighbouring results make up `pieces` vectors.
                let (own, part) = (comptime!(read / pieces * width), comptime!(read % pieces));
                let values = bias.vector((first + sums.column(own)) / width * pieces + part);
                #[unroll]
                for lane in 0..width {
                    let at = comptime!(part * width + lane);
                    let column = comptime!(at % pieces * results + own + at / pieces);
                    #[unroll]
                    for row in 0..comptime!(shape.own_rows()) {
                        sums.set(row, column, Acc::cast_from(values.extract(lane)));
                    }
                }
            }
        }
        Optional::None => sums.clear(),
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
