//! Split-K: where a result has too few tiles to fill the device, each *split* of the sum gives a
//! partial result, and a second kernel adds those in a fixed order.

use cubecl::prelude::*;

use crate::launch::{KernelError, Launcher, TensorHandle, buffer, starts_aligned};
use crate::primitives::policy::matmul::{BUSY_PERCENT, LOADS};
use crate::primitives::tile::Write;
use crate::primitives::types::{Acc, Width, Written};

/// The splits that a result of `tiles` tiles gains from, where `cubes` run at once.
pub(super) fn most_splits(tiles: usize, cubes: usize) -> usize {
    let is_busy = |splits: &usize| {
        let jobs = splits * tiles;
        jobs * 100 >= jobs.next_multiple_of(cubes) * BUSY_PERCENT
    };
    let fewest = (1..cubes).find(is_busy).unwrap_or(cubes);
    // Any more that fit in the same waves only shorten them.
    (fewest * tiles).next_multiple_of(cubes) / tiles
}

/// Dense `partials`, to be summed along their first dim into a dense `out`.
pub(super) struct Partials<'a> {
    pub partials: &'a TensorHandle,
    pub out: &'a TensorHandle,
}

/// Finishes all of `sums`, whose results are of one type, in one launch.
pub(super) fn finish_sums(
    launcher: &Launcher,
    sums: &[Partials],
    write: Write,
) -> Result<(), KernelError> {
    let Some(first) = sums.first() else {
        return Ok(());
    };
    let (wide, len) = (first.partials.dtype, |sum: &Partials| {
        sum.out.shape().num_elements()
    });
    let widths = sums.iter().map(|sum| {
        let width = launcher.vector_width_dividing(wide, len(sum));
        if starts_aligned(sum.out, width) {
            width
        } else {
            1
        }
    });
    let width = widths.min().unwrap_or(1);
    let (mut arguments, mut vectors) = (SequenceArg::new(), 0);
    // The last has the fewest vectors and the most terms, so its units start first.
    for sum in sums.iter().rev() {
        let (terms, count) = (sum.partials.shape()[0], len(sum) / width);
        arguments.push(SumLaunch::new(
            buffer(sum.partials),
            buffer(sum.out),
            terms,
            count,
        ));
        vectors += count;
    }
    let units = launcher.units();
    let grid = launcher.grid(
        vectors.div_ceil(units),
        units,
        sums.iter().map(|sum| sum.partials),
    )?;
    // SAFETY: a unit works only on a vector that its sum has, and on that sum's terms.
    unsafe {
        add_partials::launch_unchecked::<Acc, Written, Width>(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            arguments,
            write,
            [wide, first.out.dtype],
            width,
        );
    }
    Ok(())
}

#[derive(CubeType, CubeLaunch)]
struct Sum {
    partials: Box<[Vector<Acc, Width>]>,
    out: Box<[Vector<Written, Width>]>,
    terms: usize,
    vectors: usize,
}

#[cube]
impl Sum {
    fn finish(&mut self, index: usize, #[comptime] write: Write) {
        let zeros = Vector::<Acc, Width>::new(Acc::from_int(0));
        let mut total = zeros;
        if comptime!(write == Write::Add) {
            total = Vector::cast_from(self.out[index]);
        }
        for first in range_stepped(0usize, self.terms, LOADS) {
            #[unroll]
            for load in 0..LOADS {
                let term = (first + load).min(self.terms - 1);
                let partial = self.partials[term * self.vectors + index];
                total += select(first + load < self.terms, partial, zeros);
            }
        }
        self.out[index] = Vector::cast_from(total);
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn add_partials<A: Float, O: Float, V: Size>(
    sums: &mut Sequence<Sum>,
    #[comptime] write: Write,
    #[define(A, O)] _types: [ElemType; 2],
    #[define(V)] _width: usize,
) {
    // An index before a sum's start wraps to one past its end.
    let mut index = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    #[unroll]
    for number in 0..sums.len() {
        let sum = sums.index_mut(number);
        if index < sum.vectors {
            sum.finish(index, write);
        }
        index -= sum.vectors;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_fill_whole_waves_of_cubes() {
        assert_eq!(most_splits(128, 132), 1);
        assert_eq!(most_splits(18, 132), 7);
        assert_eq!(most_splits(6, 132), 22);
        // One wave of 132 and another of 12 would leave nearly half of the device idle.
        assert_eq!(most_splits(144, 132), 4);
        assert_eq!(most_splits(1, 1), 1);
    }
}
