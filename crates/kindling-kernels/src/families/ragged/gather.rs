//! Copying whole rows between a packed matrix and a tensor with an entry for each segment.
//!
//! Units divide the dense result evenly and fetch what belongs in it, so the segments' lengths
//! cannot unbalance them.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::policy::gather::ITEMS;
use crate::launch::{
    KernelError, Launcher, Output, RowVectors, Source, Target, TensorHandle, accumulator, stand_in,
};
use crate::primitives::segments::{Boundaries, DeviceSegments};

/// One end of a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum End {
    /// Its first row.
    First,
    /// Its last row.
    Last,
}

/// Which row of the input each row of the result copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Route {
    /// `[rows, width]` to `[segments, length, width]`.
    Pad,
    /// `[segments, length, width]` to `[rows, width]`.
    Unpad,
    /// The same, where a segment may be longer than `length`.
    UnpadTruncated,
    /// `[segments, width]` to `[rows, width]`, a copy for each row.
    Broadcast,
    /// `[rows, width]` to `[segments, width]`.
    FromEnd(End),
    /// `[segments, width]` to `[rows, width]`.
    ToEnd(End),
}

/// A result of `shape`, with `fill` in the rows that copy none. The caller has checked that both
/// shapes suit the route and the segments.
pub(super) fn gather(
    launcher: &Launcher,
    input: &TensorHandle,
    segments: &DeviceSegments,
    route: Route,
    shape: &[usize],
    fill: f64,
) -> Result<TensorHandle, KernelError> {
    let (dtype, columns) = (input.dtype, shape[shape.len() - 1]);
    let vectors = RowVectors::new(launcher, dtype, columns);
    let out = Output::row_major(launcher, shape, dtype, vectors.width);
    if out.is_empty() {
        return Ok(out.finish());
    }

    let length = match route {
        Route::Pad => shape[1],
        Route::UnpadTruncated => input.shape()[1],
        _ => 1,
    };
    let stand_in = stand_in(launcher, input, &[1, columns])?;
    let input = stand_in.as_ref().unwrap_or(input);
    let (outer, inner, column) = match input.strides()[..] {
        [outer, inner, column] => (outer, inner, column),
        _ => (input.strides()[0], 0, input.strides()[1]),
    };
    let aligned = column == 1 && (outer | inner) % vectors.width == 0;
    let items = if vectors.straddle { 1 } else { ITEMS };
    let grid = out.grid(launcher, items, [input, &segments.table])?;
    // SAFETY: a row is read only where the table places it within the input, and `Target` keeps
    // every write within the result.
    unsafe {
        gather_rows::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            vectors.width,
            Source::arg(input, vectors.width, aligned && !vectors.straddle),
            RouterLaunch::new(
                columns,
                length.max(1),
                length,
                shape.iter().product::<usize>() - 1,
                outer,
                inner,
                column,
                route,
            ),
            segments.arg(),
            out.arg(),
            InputScalar::new(fill, accumulator(dtype)),
            vectors.straddle,
            items,
            dtype,
        );
    }
    Ok(out.finish())
}

#[derive(CubeType, CubeLaunch)]
struct Router {
    by_columns: FastDivmod<usize>,
    by_length: FastDivmod<usize>,
    length: usize,
    last_position: usize,
    outer_stride: usize,
    /// Zero for a matrix.
    inner_stride: usize,
    column_stride: usize,
    #[cube(comptime)]
    route: Route,
}

/// Where an element of the result lies in the input, if it is a copy at all.
#[derive(CubeType)]
struct Origin {
    offset: usize,
    exists: bool,
}

#[cube]
impl Router {
    fn origin(
        &self,
        segments: &Boundaries,
        position: usize,
        #[comptime] has_empty: bool,
    ) -> Origin {
        let (row, column) = self.by_columns.div_mod(position.min(self.last_position));
        let mut offset = column * self.column_stride;
        let mut exists = true;
        match comptime!(self.route) {
            Route::Pad => {
                let (id, place) = self.by_length.div_mod(row);
                let packed = segments.start(id) + place;
                offset += packed * self.outer_stride;
                exists = packed < segments.end(id);
            }
            Route::Unpad => {
                let id = segments.id_of_rank(segments.rank(row), has_empty);
                offset += id * self.outer_stride + (row - segments.start(id)) * self.inner_stride;
            }
            Route::UnpadTruncated => {
                let id = segments.id_of_rank(segments.rank(row), has_empty);
                let place = row - segments.start(id);
                offset += id * self.outer_stride + place * self.inner_stride;
                exists = place < self.length;
            }
            Route::Broadcast => {
                offset += segments.id_of_rank(segments.rank(row), has_empty) * self.outer_stride;
            }
            Route::FromEnd(side) => {
                let (start, end) = (segments.start(row), segments.end(row));
                exists = start < end;
                if comptime!(side == End::First) {
                    offset += start * self.outer_stride;
                } else {
                    offset += (end - 1) * self.outer_stride;
                }
            }
            Route::ToEnd(side) => {
                offset += segments.id_of_rank(segments.rank(row), has_empty) * self.outer_stride;
                exists = segments.starts_at(row + comptime!(usize::from(side == End::Last)));
            }
        }
        Origin { offset, exists }
    }

    /// Finds the offset for each of the `loads` loads of each vector in this unit's share, and
    /// gives a bit for each that exists.
    fn origins<E: Numeric, N: Size>(
        &self,
        segments: &Boundaries,
        out: &Target<E, N>,
        offsets: &mut Array<usize>,
        #[comptime] loads: usize,
        #[comptime] items: usize,
        #[comptime] has_empty: bool,
    ) -> u32 {
        let mut existing = 0u32;
        #[unroll]
        for load in 0..comptime!(items * loads) {
            let position = out.position(load / loads, items) + load % loads;
            let origin = self.origin(segments, position, has_empty);
            offsets[load] = origin.offset;
            existing |= u32::cast_from(origin.exists) << load as u32;
        }
        existing
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn gather_rows<E: Numeric, N: Size>(
    input: &Source<E, N>,
    router: &Router,
    segments: &Boundaries,
    out: &mut Target<E, N>,
    fill: InputScalar,
    #[comptime] straddle: bool,
    #[comptime] items: usize,
    #[define(E)] _dtype: ElemType,
) {
    let width = N::value();
    let loads = comptime!(if straddle { width } else { 1 });
    // Every look-up comes before any load that waits on one, so each round is in flight together.
    let mut offsets = Array::<usize>::new(comptime!(items * loads));
    let existing = if segments.has_empty() {
        router.origins::<E, N>(segments, &*out, &mut offsets, loads, items, true)
    } else {
        router.origins::<E, N>(segments, &*out, &mut offsets, loads, items, false)
    };

    let fill = fill.get::<E>();
    let mut values = Array::<Vector<E, N>>::new(items);
    #[unroll]
    for item in 0..items {
        let mut value = Vector::<E, N>::new(fill);
        if straddle {
            #[unroll]
            for lane in 0..width {
                let load = item * width + lane;
                let exists = (existing >> load as u32) & 1 == 1;
                let element = input.element(select(exists, offsets[load], 0));
                value.insert(lane, select(exists, element, fill));
            }
        } else if (existing >> item as u32) & 1 == 1 {
            value = input.run(offsets[item], router.column_stride);
        }
        values[item] = value;
    }
    out.write_share(&values, items);
}
