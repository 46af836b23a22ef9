//! What the table knows of each row or each segment, as a vector of integers.

use cubecl::prelude::*;

use crate::launch::{KernelError, Launcher, Output, Target, TensorHandle, check};
use crate::primitives::segments::{Boundaries, DeviceSegments, SegmentCounts};

/// A number that each row has, or each segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Property {
    /// Each segment's first row, and then the number of rows.
    Offset,
    /// Each segment's number of rows.
    Length,
    /// 1 for each segment that belongs to the batch, and 0 for a spare one.
    SegmentInUse,
    /// Each row's segment.
    Segment,
    /// Each row's position within its segment.
    Position,
    /// 1 for each row that belongs to the batch, and 0 for a spare one.
    RowInUse,
}

impl Property {
    /// How many of these numbers there are.
    pub fn count(self, counts: &SegmentCounts) -> usize {
        match self {
            Self::Offset => counts.segments() + 1,
            Self::Length | Self::SegmentInUse => counts.segments(),
            Self::Segment | Self::Position | Self::RowInUse => counts.rows(),
        }
    }
}

/// `property` of every row or segment, in the integer type `dtype`.
pub fn property(
    launcher: &Launcher,
    segments: &DeviceSegments,
    property: Property,
    dtype: ElemType,
) -> Result<TensorHandle, KernelError> {
    check::index_type(dtype, 1)?;
    let (count, width) = (
        property.count(&segments.counts),
        launcher.vector_width(dtype),
    );
    let out = Output::row_major(launcher, &[count], dtype, width);
    if !out.is_empty() {
        let grid = out.grid(launcher, 1, [&segments.table])?;
        // SAFETY: the table is asked only about rows and segments that it has, and `Target` keeps
        // every write within the result.
        unsafe {
            look_up::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                width,
                segments.arg(),
                out.arg(),
                count - 1,
                property,
                dtype,
            );
        }
    }
    Ok(out.finish())
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn look_up<I: Int, N: Size>(
    segments: &Boundaries,
    out: &mut Target<I, N>,
    last: usize,
    #[comptime] property: Property,
    #[define(I)] _dtype: ElemType,
) {
    let mut values = Vector::<I, N>::empty();
    #[unroll]
    for lane in 0..N::value() {
        let at = (out.position(0usize, 1usize) + lane).min(last);
        let value = match property {
            Property::Offset => segments.start(at),
            Property::Length => segments.end(at) - segments.start(at),
            Property::SegmentInUse => usize::cast_from(at < segments.used()),
            Property::Segment => segments.id(at),
            Property::Position => at - segments.start(segments.id(at)),
            Property::RowInUse => usize::cast_from(at < segments.start(segments.used())),
        };
        values.insert(lane, I::cast_from(value));
    }
    let index = out.share(0usize, 1usize);
    out.write(index, values);
}
