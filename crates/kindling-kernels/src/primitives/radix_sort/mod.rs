//! A stable radix sort of 32-bit keys, least significant digit first.
//!
//! A cube owns one *partition* of the entries. The upsweep kernel makes a histogram of each
//! partition's digits. In the downsweep kernel every cube adds those histograms up for itself,
//! which saves launching a scan, and then scatters its partition a *tile* at a time. A small input
//! skips the upsweep too: every cube counts all of it.
//!
//! The entries may be several *rows* of one length, which are each sorted on their own. No partition
//! crosses a row, so a cube adds up only the histograms of its row.
//!
//! The only atomics are integer sums and unions in shared memory, whose order cannot matter.

mod downsweep;
mod pass;
mod upsweep;

pub(crate) use pass::Entry;

use cubecl::prelude::*;

use self::pass::{Entries, Partitions, Shape};
use crate::launch::{KernelError, Launcher, TensorHandle, buffer, scratch};
use crate::primitives::policy::radix_sort::{RECOUNTED_TILES, TILE_COST};

/// Sorts by key, and gives a dense `[count, 2]` of [`Entry`]s. Equal keys keep their order, and
/// keys above `largest_key` count as that. The smaller it is, the fewer passes there are.
///
/// `input` holds 32-bit words, and is not empty. It is either a vector of keys, whose values are
/// then their positions, or a `[count, 2]` of keys and values.
pub(crate) fn radix_sort(
    launcher: &Launcher,
    input: &TensorHandle,
    largest_key: u32,
) -> Result<TensorHandle, KernelError> {
    radix_sort_rows(launcher, input.clone(), input.shape()[0], largest_key)
}

/// As [`radix_sort`], within each row of `row_len` entries.
pub(crate) fn radix_sort_rows(
    launcher: &Launcher,
    mut source: TensorHandle,
    row_len: usize,
    largest_key: u32,
) -> Result<TensorHandle, KernelError> {
    let (shape, count) = (Shape::new(launcher), source.shape()[0]);
    let bits = largest_key.max(1).ilog2() + 1;
    let passes = bits.div_ceil(shape.max_radix.ilog2());
    let digit_bits = bits.div_ceil(passes);

    let (rows, row_tiles) = (count / row_len, row_len.div_ceil(shape.tile()));
    let wanted = (rows * row_tiles * TILE_COST).isqrt().div_ceil(rows);
    let len = row_tiles.div_ceil(wanted) * shape.tile();
    let in_row = row_len.div_ceil(len);
    let (partitions, counted) = (
        rows * in_row,
        in_row > 1 && rows * row_tiles > RECOUNTED_TILES,
    );

    let words = |shape: &[usize]| scratch(launcher, shape, u32::elem_type_native());
    let counts = words(&[partitions, 1 << digit_bits]);
    for pass in 0..passes {
        let target = words(&[count, 2]);
        let entries = || {
            Entries::arg(
                &source,
                largest_key,
                pass * digit_bits,
                digit_bits,
                Partitions {
                    row_len,
                    in_row,
                    len,
                },
            )
        };
        let grid = || launcher.grid(partitions, shape.units, [&source, &target, &counts]);
        if counted {
            let grid = grid()?;
            // SAFETY: `Entries` holds reads within the source, and `counts` has a row for each
            // partition and a column for each digit.
            unsafe {
                upsweep::count_digits::launch_unchecked(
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
            downsweep::scatter::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                entries(),
                buffer(&counts),
                buffer(&target),
                u32::from(counted),
                shape,
            );
        }
        source = target;
    }
    Ok(source)
}
