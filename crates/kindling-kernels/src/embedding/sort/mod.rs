//! A stable radix sort of the lookups by id, lowest digit first.
//!
//! A cube owns a *strip* of the entries. One kernel counts each strip's digits. In the next, every
//! cube adds those counts up for itself, which saves launching a scan, and then moves its strip a
//! *tile* at a time. A small batch skips the first kernel too: every cube counts all of it.
//!
//! The only atomics are integer sums and unions in shared memory, whose order cannot matter.

mod count;
mod pass;
mod scatter;

use cubecl::prelude::*;

use self::pass::{Entries, Shape};
use crate::launch::{buffer, scratch};
use crate::{KernelError, Launcher, TensorHandle};

/// An id and its position, moved in one access.
pub(super) type Entry = Vector<u32, Const<2>>;

/// A cube's time goes on the counts of all strips and on its own tiles. The sum is least with
/// `sqrt(tiles * this)` strips, if a tile costs this many times what a strip's counts do.
const TILE_COST: usize = 32;
/// Up to this many tiles, counting them all in every cube is cheaper than a launch.
const RECOUNTED_TILES: usize = 32;

/// An [`Entry`] for each of `ids`, ordered by id and then by position. There must be some ids; those
/// that are not below `rows` count as the last row.
pub(super) fn sort_by_id(
    launcher: &Launcher,
    ids: &TensorHandle,
    rows: usize,
) -> Result<TensorHandle, KernelError> {
    let (shape, count) = (Shape::new(launcher), ids.shape()[0]);
    let bits = rows.next_power_of_two().ilog2().max(1);
    let passes = bits.div_ceil(shape.max_radix.ilog2());
    let digit_bits = bits.div_ceil(passes);

    let tiles = count.div_ceil(shape.tile());
    let strip = tiles.div_ceil((tiles * TILE_COST).isqrt()) * shape.tile();
    let (strips, counted) = (count.div_ceil(strip), tiles > RECOUNTED_TILES);

    let words = |shape: &[usize]| scratch(launcher, shape, u32::elem_type_native());
    let counts = words(&[strips, 1 << digit_bits]);
    let mut source = ids.clone();
    for pass in 0..passes {
        let target = words(&[count, 2]);
        let entries = || Entries::arg(&source, rows, pass * digit_bits, digit_bits, strip);
        let grid = || launcher.grid(strips, shape.units, [&source, &target, &counts]);
        if counted {
            let grid = grid()?;
            // SAFETY: `Entries` holds reads within the source, and `counts` has a row for each
            // strip and a column for each digit.
            unsafe {
                count::count_digits::launch_unchecked(
                    launcher.client(),
                    grid.count,
                    grid.dim,
                    grid.address,
                    entries(),
                    buffer(&counts),
                    shape,
                );
            }
        }
        let grid = grid()?;
        // SAFETY: as above. The counts are of these very entries, so their places are a permutation.
        unsafe {
            scatter::scatter::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                entries(),
                buffer(&counts),
                buffer(&target),
                if counted { strips } else { 0 },
                shape,
            );
        }
        source = target;
    }
    Ok(source)
}
