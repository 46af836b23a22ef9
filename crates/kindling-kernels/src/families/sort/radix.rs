//! Sorting long lines by radix passes.
//!
//! The radix sort is stable, and takes keys of one word. So the entries of each line are sorted in
//! *rounds*: by the low word of their keys, by the high word if there is one, and by their segments.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::keys::{Keys, key_type, largest_word};
use super::lines::{Results, Sorted, segment_start};
use super::spec::SortSpec;
use crate::launch::{KernelError, Launcher, TensorHandle, buffer, scratch};
use crate::primitives::radix_sort::{Entry, radix_sort_rows};
use crate::primitives::segments::{Boundaries, DeviceSegments};

/// Fills `out`, which is not empty.
pub(super) fn sort(
    launcher: &Launcher,
    x: &TensorHandle,
    segments: Option<&DeviceSegments>,
    spec: &SortSpec,
    out: &Sorted,
) -> Result<(), KernelError> {
    let (count, len) = (x.shape().num_elements(), x.shape()[spec.dim]);
    let (key, units) = (key_type(x.dtype), launcher.units());
    let words = key.size() / size_of::<u32>();
    launcher.check_addressable(2 * count)?;
    let mut entries = scratch(launcher, &[count, 2], u32::elem_type_native());
    let grid = |jobs: usize, entries: &TensorHandle| {
        launcher.grid(jobs.div_ceil(units), units, [x, entries])
    };

    for word in 0..words {
        let grid = grid(count, &entries)?;
        // SAFETY: there is an entry for each element, and an earlier round only permuted the
        // positions within each line.
        unsafe {
            key_by_value::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                Keys::arg(x, spec),
                buffer(&entries),
                count,
                len,
                word == 1,
                [x.dtype, key],
            );
        }
        entries = radix_sort_rows(launcher, entries, len, largest_word(x.dtype))?;
    }
    if let Some(segments) = segments {
        let grid = grid(count, &entries)?;
        // SAFETY: every position is a row of `segments`.
        unsafe {
            key_by_segment::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                segments.arg(),
                buffer(&entries),
                count,
            );
        }
        let last = segments.counts.segments().min(len) - 1;
        entries = radix_sort_rows(launcher, entries, len, last as u32)?;
    }

    let results = out.values.shape().num_elements();
    let grid = grid(results, &entries)?;
    // SAFETY: as above, and no more ranks are kept than a line has.
    unsafe {
        write_results::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            Keys::arg(x, spec),
            buffer(&entries),
            segments.map(DeviceSegments::arg).into(),
            out.arg(spec.dim),
            results,
            len,
            out.values.shape()[spec.dim],
            words == 1 && segments.is_none(),
            [x.dtype, out.indices.dtype],
        );
    }
    Ok(())
}

#[cube]
fn entry(key: u32, position: usize) -> Entry {
    let mut entry = Entry::new(key);
    entry.insert(1usize, position as u32);
    entry
}

/// The low word makes the entries, and the `high` word keeps their order.
#[cube(launch_unchecked, address_type = "dynamic")]
fn key_by_value<E: Numeric, K: Int>(
    x: &Keys<E>,
    entries: &mut [Entry],
    count: usize,
    by_len: FastDivmod<usize>,
    #[comptime] high: bool,
    #[define(E, K)] _types: [ElemType; 2],
) {
    let job = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    if job < count {
        let (line, rank) = by_len.div_mod(job);
        if high {
            let position = entries[job].extract(1usize) as usize;
            let key = x.key::<K>(x.offset(line, position));
            entries[job] = entry(u32::cast_from(key >> K::new(32)), position);
        } else {
            entries[job] = entry(u32::cast_from(x.key::<K>(x.offset(line, rank))), rank);
        }
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn key_by_segment(segments: &Boundaries, entries: &mut [Entry], count: usize) {
    let job = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    if job < count {
        let position = entries[job].extract(1usize) as usize;
        entries[job] = entry(segments.rank(position) as u32, position);
    }
}

/// `has_values` says that each entry's key is the whole key of its value.
#[cube(launch_unchecked, address_type = "dynamic")]
fn write_results<E: Numeric, I: Int>(
    x: &Keys<E>,
    entries: &[Entry],
    segments: &ComptimeOption<Boundaries>,
    results: &mut Results<E, I>,
    count: usize,
    len: usize,
    by_keep: FastDivmod<usize>,
    #[comptime] has_values: bool,
    #[define(E, I)] _types: [ElemType; 2],
) {
    let job = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    if job < count {
        let (line, rank) = by_keep.div_mod(job);
        let sorted = entries[line * len + rank];
        let position = sorted.extract(1usize) as usize;
        let offset = x.offset(line, position);
        let value = if has_values {
            x.value_of(sorted.extract(0usize), offset)
        } else {
            x.value(offset)
        };
        let index = position - segment_start(segments, rank);
        results.write(line, rank, value, I::cast_from(index));
    }
}
