//! Building the table on the device, from a tensor that the host has not seen.
//!
//! Whatever the tensor holds, it first becomes offsets that rise from 0 to the number of rows. The
//! rest is derived from those, so the table is always sound.

use cubecl::prelude::*;

use super::counts::SegmentCounts;
use super::table::SegmentTable;
use crate::launch::{KernelError, Launcher, Output, Strided, Target, TensorHandle, check};
use crate::primitives::integers::count_below;
use crate::primitives::policy::segments::LONG_SEGMENT;
use crate::primitives::prefix_sums::{Term, prefix_sums};

/// What a vector of integers says of some segments, and how it is repaired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Description {
    /// Each segment's length. A negative one counts as 0, lengths are cut where the rows end, and
    /// the last segment takes any rows that are left.
    Lengths,
    /// Each row's segment. A segment starts where bisection finds its id.
    SortedIds,
    /// Whether each row starts a segment, as the first always does. The last segment takes the rows
    /// of any further ones, and segments that do not start are spare.
    StartFlags,
}

/// The words of the table that `values` describes, for the
/// [bounding](SegmentCounts::bounding) counts of `rows` and `segments`. Neither may be 0.
pub fn build_table(
    launcher: &Launcher,
    values: &TensorHandle,
    description: Description,
    rows: usize,
    segments: usize,
) -> Result<TensorHandle, KernelError> {
    if rows.min(segments) == 0 || rows.max(segments) > SegmentTable::LIMIT {
        let message = format!("no table can be built of {rows} rows in {segments} segments");
        return Err(KernelError::Argument(message));
    }
    if !matches!(values.dtype, ElemType::Int(_) | ElemType::UInt(_)) {
        return Err(check::wrong_type("values", values.dtype, "an integer"));
    }
    let of_segments = description == Description::Lengths;
    check::shape(
        "values",
        values,
        &[if of_segments { segments } else { rows }],
    )?;

    let offsets = match description {
        Description::Lengths => prefix_sums(launcher, values, Term::Length, rows)?,
        Description::SortedIds => search(launcher, values, 0, rows, segments)?,
        Description::StartFlags => {
            let earlier_starts = prefix_sums(launcher, values, Term::Start, rows)?;
            search(launcher, &earlier_starts, 1, rows, segments)?
        }
    };
    let counts = SegmentCounts::bounding(rows, segments);
    let longer_than =
        |len: usize| prefix_sums(launcher, &offsets, Term::GapAbove(len as u32), rows);
    let ranks = longer_than(0)?;
    let long_ranks = match counts.long() {
        0 => ranks.clone(),
        _ => longer_than(LONG_SEGMENT)?,
    };

    let parts = counts.parts();
    let table = Output::row_major(launcher, &[parts.end], u32::elem_type_native(), 1);
    let grid = table.grid(launcher, 1, [])?;
    let flagged = description == Description::StartFlags;
    // SAFETY: `Strided` and `Target` keep every access within their tensors.
    unsafe {
        encode::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            Strided::row_major(&offsets, 1),
            Strided::row_major(&ranks, 1),
            Strided::row_major(&long_ranks, 1),
            table.arg(),
            PlacesLaunch::new(parts.offsets, parts.used, parts.occupied),
            segments,
            if flagged { 0 } else { segments as u32 },
        );
    }
    Ok(table.finish())
}

/// The offsets of the segments whose rows have the `ids`. With a `shift` of 1, the ids count from 1
/// and a 0 comes before them.
fn search(
    launcher: &Launcher,
    ids: &TensorHandle,
    shift: usize,
    rows: usize,
    segments: usize,
) -> Result<TensorHandle, KernelError> {
    let offsets = Output::row_major(launcher, &[segments + 1], u32::elem_type_native(), 1);
    let grid = offsets.grid(launcher, 1, [ids])?;
    // SAFETY: `Strided` and `Target` keep every access within their tensors.
    unsafe {
        find_offsets::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            Strided::row_major(ids, 1),
            offsets.arg(),
            rows,
            shift,
            ids.dtype,
        );
    }
    Ok(offsets.finish())
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn find_offsets<K: Int>(
    ids: &Strided<K, Const<1>>,
    offsets: &mut Target<u32, Const<1>>,
    rows: usize,
    shift: usize,
    #[define(K)] _dtype: ElemType,
) {
    let id = offsets.position(0usize, 1usize);
    let start = count_below::<K>(ids, rows + shift, (id + shift) as u32) - shift;
    let offset = select(id + 1 == offsets.vectors(), rows, start);
    let index = offsets.share(0usize, 1usize);
    offsets.write(index, Vector::new(offset as u32));
}

/// Where the parts of the table start.
#[derive(CubeType, CubeLaunch)]
struct Places {
    offsets: usize,
    used: usize,
    occupied: usize,
}

/// The head flags of the 32 rows from `first_row` on. Segment `first` is the first to start there or
/// later, and the end counts as the start of one more segment.
#[cube]
fn head_flags(
    offsets: &Strided<u32, Const<1>>,
    segments: usize,
    first: usize,
    first_row: u32,
) -> u32 {
    let mut flags = 0u32;
    let mut id = first;
    let mut start = offsets.element(id);
    while (id <= segments) & (start - first_row < 32) {
        flags |= 1u32 << (start - first_row);
        id += 1;
        // Any number of empty segments may follow, so they are not walked one by one.
        if offsets.element(id) == start {
            id = count_below::<u32>(offsets, segments + 1, start + 1);
        }
        start = offsets.element(id);
    }
    flags
}

/// The id of the `index`th segment that `ranks` counts, or `segments` if there are too few.
#[cube]
fn listed(ranks: &Strided<u32, Const<1>>, segments: usize, index: usize) -> u32 {
    (count_below::<u32>(ranks, segments + 1, index as u32 + 1) - 1) as u32
}

/// Each unit finds one word of the table. `ranks` and `long_ranks` count the earlier segments that
/// have rows, and that are long. Reads past an end give the last element.
#[cube(launch_unchecked, address_type = "dynamic")]
fn encode(
    offsets: &Strided<u32, Const<1>>,
    ranks: &Strided<u32, Const<1>>,
    long_ranks: &Strided<u32, Const<1>>,
    table: &mut Target<u32, Const<1>>,
    places: &Places,
    segments: usize,
    least_used: u32,
) {
    let at = table.position(0usize, 1usize);
    let word = if at < places.offsets {
        let first_row = (at / 2 * 32) as u32;
        let first = count_below::<u32>(offsets, segments + 1, first_row);
        if at % 2 == 0 {
            head_flags(offsets, segments, first, first_row)
        } else {
            ranks.element(first) + u32::cast_from(first > segments)
        }
    } else if at < places.used {
        offsets.element(at - places.offsets)
    } else if at == places.used {
        ranks.element(segments).max(least_used)
    } else if at < places.occupied {
        listed(long_ranks, segments, at - places.used - 1)
    } else {
        listed(ranks, segments, at - places.occupied)
    };
    let index = table.share(0usize, 1usize);
    table.write(index, Vector::new(word));
}
