//! Sorting lines by radix passes.
//!
//! The radix sort is stable, and takes keys of one word. So the entries of each line are sorted in
//! *rounds*: by the low word of their keys, by the high word if there is one, and by their segments.
//! If few results are kept, only the elements of a [`Shortlist`] are entries.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::keys::{Keys, key_type, largest_word};
use super::lines::{Results, Sorted, segment_start};
use super::policy::LEAST_RADIX_NARROWING;
use super::shortlist::{Listed, Shortlist, position_of};
use super::spec::SortSpec;
use crate::launch::{KernelError, Launcher, Optional, TensorHandle, buffer};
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
    let (line_len, keep) = (x.shape()[spec.dim], out.values.shape()[spec.dim]);
    let shortlist = (line_len / keep >= LEAST_RADIX_NARROWING)
        .then(|| Shortlist::new(launcher, x, spec, keep, line_len / 2))
        .transpose()?;
    let len = shortlist.as_ref().map_or(line_len, Shortlist::len);
    let count = x.shape().num_elements() / line_len * len;
    let (tensors, types) = ([x], [x.dtype, out.indices.dtype]);
    let round = |largest_key| {
        RadixSort::new(launcher, count / len, len, largest_key).binding(&tensors, types)
    };
    let is_wide = key_type(x.dtype).size() > size_of::<u32>();
    let is_one_round = !is_wide && segments.is_none();
    let listed = || shortlist.as_ref().map(Shortlist::arg);
    let candidates = || CandidatesLaunch::new(Keys::arg(x, spec), listed());
    let ranked = || {
        RankedLaunch::new(
            Keys::arg(x, spec),
            segments.map(DeviceSegments::arg),
            out.arg(spec.dim),
            keep,
            is_one_round,
        )
    };
    let by_word = round(largest_word(x.dtype));
    if is_one_round {
        // SAFETY: the rows are the lines of `x` or their shortlists, and only ranks that `out` has
        // are written.
        return unsafe { by_word.into_sink::<Candidates, Ranked>(candidates, ranked) };
    }

    let units = launcher.units();
    let pairs = |entries: TensorHandle| move || Pairs::arg(&entries, len);
    let grid = |entries: &TensorHandle| launcher.grid(count.div_ceil(units), units, [x, entries]);
    // SAFETY: as above. There is an entry for each candidate, and a round only permutes the positions
    // within each line, which are rows of `segments`.
    unsafe {
        let mut entries = by_word.into_pairs::<Candidates>(candidates)?;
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

/// The elements that may be among the results.
#[derive(CubeType, CubeLaunch)]
struct Candidates {
    x: Keys<Loaded>,
    shortlist: Optional<Listed>,
}

/// The low word of each one's key, and its position in its line.
#[cube]
impl Source for Candidates {
    fn entry(&self, row: usize, index: usize) -> Entry {
        let position = position_of(&self.shortlist, row, index);
        entry(
            self.x.key::<u32>(self.x.offset(row, position)),
            position as u32,
        )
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
    segments: Optional<Boundaries>,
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
