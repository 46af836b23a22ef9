//! Sorting lines by radix passes.
//!
//! The radix sort is stable, and takes keys of one word. So the entries of each line are sorted in
//! *rounds*: by the low word of their keys, by the high word if there is one, and by their segments.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::keys::{Keys, KeysExpand, key_type, largest_word};
use super::lines::{Results, Sorted, segment_start};
use super::spec::SortSpec;
use crate::launch::{KernelError, Launcher, TensorHandle, buffer};
use crate::primitives::radix_sort::{
    Entry, Pairs, RadixSort, Sink, SinkExpand, Source, SourceExpand, entry,
};
use crate::primitives::segments::{Boundaries, DeviceSegments};
use crate::primitives::types::{IndexType, Loaded};

/// Fills `out`, which is not empty.
pub(super) fn sort(
    launcher: &Launcher,
    x: &TensorHandle,
    segments: Option<&DeviceSegments>,
    spec: &SortSpec,
    out: &Sorted,
) -> Result<(), KernelError> {
    let (count, len) = (x.shape().num_elements(), x.shape()[spec.dim]);
    let (tensors, types) = ([x], [x.dtype, out.indices.dtype]);
    let round = |largest_key| {
        RadixSort::new(launcher, count / len, len, largest_key).binding(&tensors, types)
    };
    let is_wide = key_type(x.dtype).size() > size_of::<u32>();
    let is_one_round = !is_wide && segments.is_none();
    let keys = || Keys::arg(x, spec);
    let ranked = || {
        RankedLaunch::new(
            keys(),
            segments.map(DeviceSegments::arg).into(),
            out.arg(spec.dim),
            out.values.shape()[spec.dim],
            is_one_round,
        )
    };
    let by_word = round(largest_word(x.dtype));
    if is_one_round {
        // SAFETY: the rows are the lines of `x`, and only ranks that `out` has are written.
        return unsafe { by_word.into_sink::<Keys<Loaded>, Ranked>(keys, ranked) };
    }

    let units = launcher.units();
    let pairs = |entries: TensorHandle| move || Pairs::arg(&entries, len);
    let grid = |entries: &TensorHandle| launcher.grid(count.div_ceil(units), units, [x, entries]);
    // SAFETY: as above. There is an entry for each element, and a round only permutes the positions
    // within each line, which are rows of `segments`.
    unsafe {
        let mut entries = by_word.into_pairs::<Keys<Loaded>>(keys)?;
        if is_wide {
            let grid = grid(&entries)?;
            key_by_high_word::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                Keys::arg(x, spec),
                buffer(&entries),
                count,
                len,
                x.dtype,
            );
        }
        let Some(segments) = segments else {
            return by_word.into_sink::<Pairs, Ranked>(pairs(entries), ranked);
        };
        if is_wide {
            entries = by_word.into_pairs::<Pairs>(pairs(entries))?;
        }
        let grid = grid(&entries)?;
        key_by_segment::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            segments.arg(),
            buffer(&entries),
            count,
        );
        let last = segments.counts.segments().min(len) - 1;
        round(last as u32).into_sink::<Pairs, Ranked>(pairs(entries), ranked)
    }
}

/// The low word of each element's key, and its position.
#[cube]
impl Source for Keys<Loaded> {
    fn entry(&self, row: usize, position: usize) -> Entry {
        entry(self.key::<u32>(self.offset(row, position)), position as u32)
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn key_by_high_word<E: Numeric>(
    x: &Keys<E>,
    entries: &mut [Entry],
    count: usize,
    by_len: FastDivmod<usize>,
    #[define(E)] _dtype: ElemType,
) {
    let job = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    if job < count {
        let position = entries[job].extract(1usize);
        let key = x.key::<u64>(x.offset(by_len.div(job), position as usize));
        entries[job] = entry(u32::cast_from(key >> 32), position);
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn key_by_segment(segments: &Boundaries, entries: &mut [Entry], count: usize) {
    let job = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    if job < count {
        let position = entries[job].extract(1usize);
        entries[job] = entry(segments.rank(position as usize) as u32, position);
    }
}

/// Turns the entries of the last round into results.
#[derive(CubeType, CubeLaunch)]
struct Ranked {
    x: Keys<Loaded>,
    segments: ComptimeOption<Boundaries>,
    results: Results<Loaded, IndexType>,
    keep: usize,
    /// Whether each entry's key is the whole key of its value.
    #[cube(comptime)]
    has_values: bool,
}

#[cube]
impl Sink for Ranked {
    fn write(&mut self, row: usize, rank: usize, sorted: Entry) {
        if rank < self.keep {
            let position = sorted.extract(1usize) as usize;
            let offset = self.x.offset(row, position);
            let value = if comptime!(self.has_values) {
                self.x.value_of(sorted.extract(0usize), offset)
            } else {
                self.x.value(offset)
            };
            let index = IndexType::cast_from(position - segment_start(&self.segments, rank));
            self.results.write(row, rank, value, index);
        }
    }
}
