use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::axis::{Depth, OuterAxis};
use super::geometry::Geometry;
use super::line::{Footprint, Lines};
use super::policy::{COALESCED_BYTES, GATHERING_UNITS, UNROLLED_TAPS};
use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, Output, Target, TensorHandle, accumulator,
    check,
};

/// Folds columns of patches back into images, and adds up the values where patches overlap.
///
/// `columns` is `[batch, channels * taps, patches]`, and the result is `[batch, channels, height,
/// width]`, or has the one or three axes of `geometry`. The example of [`im2col`](super::im2col())
/// shows both functions.
pub fn col2im(
    launcher: &Launcher,
    columns: &TensorHandle,
    geometry: &Geometry,
) -> Result<TensorHandle, KernelError> {
    check::float("columns", columns)?;
    let shape = geometry.folded_shape(columns.shape())?;
    let (channels, [height, width]) = (shape[1], geometry.size());
    let ([down, across], [patches_down, patches_across]) =
        (geometry.windows(), geometry.positions());
    let [depth, vertical, _] = geometry.sweeps();
    let footprint = Footprint::new(launcher, columns.dtype, across, [width, patches_across]);
    let out = Output::row_major(launcher, &shape, columns.dtype, footprint.width);
    if out.is_empty() {
        return Ok(out.finish());
    }

    let strides = columns.strides();
    let strides = [
        strides[0],
        strides[1],
        strides[2] * patches_across,
        strides[2],
    ];
    let slice_stride = strides[2] * patches_down;
    let coalesced = if strides[1] < strides[3] {
        1 << (channels | (COALESCED_BYTES / columns.dtype.size())).trailing_zeros()
    } else {
        1
    };
    let vectors = width / footprint.width;
    let row_jobs = vectors.div_ceil(if footprint.unrolled.is_some() {
        across.stride
    } else {
        1
    });
    let jobs = out.vectors() / vectors * row_jobs;
    let units = if coalesced > 1 && columns.dtype.size() == 2 {
        launcher.units_up_to(GATHERING_UNITS)
    } else {
        launcher.units()
    };
    let grid = launcher.grid(jobs.div_ceil(units), units, [columns, &out.tensor])?;
    // SAFETY: `Lines` reads only rows and columns that exist; `Target` guards every write.
    unsafe {
        fold::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            footprint.width,
            Lines::arg(
                columns,
                strides,
                slice_stride,
                patches_across,
                footprint.width,
            ),
            out.arg(),
            OuterAxis::arg(vertical),
            Depth::arg(depth, depth.size, slice_stride),
            JobsLaunch::new(
                jobs,
                vectors,
                height,
                row_jobs,
                height,
                channels,
                across.padding[0],
                coalesced,
            ),
            footprint,
            down.stride == 1 && down.kernel * across.kernel <= UNROLLED_TAPS,
            [columns.dtype, accumulator(columns.dtype)],
        );
    }
    Ok(out.finish())
}

/// A job is the pixels of one row that one vector of patches starts in: `stride` vectors of them.
#[derive(CubeType, CubeLaunch)]
struct Jobs {
    count: usize,
    /// The vectors in a row of the image.
    vectors: usize,
    /// The rows in an image.
    rows: usize,
    by_row_jobs: FastDivmod<usize>,
    by_rows: FastDivmod<usize>,
    by_channels: FastDivmod<usize>,
    left_padding: usize,
    /// The channels that neighbouring units take: a power of two that divides them all.
    #[cube(comptime)]
    coalesced: usize,
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn fold<E: Float, A: Float, N: Size>(
    columns: &Lines<E, N>,
    out: &mut Target<E, N>,
    vertical: &OuterAxis,
    depth: &Optional<Depth>,
    jobs: &Jobs,
    #[comptime] footprint: Footprint,
    #[comptime] unroll_rows: bool,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let job = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    if job >= jobs.count {
        terminate!();
    }
    let coalesced = comptime!(jobs.coalesced);
    let (rest, own) = jobs.by_row_jobs.div_mod(job / coalesced);
    let (slices, row) = jobs.by_rows.div_mod(rest);
    let held = comptime!(if footprint.unrolled.is_some() {
        footprint.stride
    } else {
        1
    });
    let mut sums = Array::<A>::new(comptime!(held * footprint.width));
    #[unroll]
    for pixel in 0..comptime!(held * footprint.width) {
        sums[pixel] = A::new(0.0f32);
    }

    // Slices are counted through all channels and images.
    let slice = #[comptime]
    match depth {
        Optional::Some(depth) => {
            let (planes, own_slice) = depth.by_slices.div_mod(slices);
            let plane = planes * coalesced + job % coalesced;
            let (batch, channel) = jobs.by_channels.div_mod(plane);
            for turn in 0..depth.axis.turns() {
                let (tap, position, exists) = depth.axis.over(own_slice, turn);
                if exists {
                    let taps = TapSlice {
                        batch,
                        number: channel * comptime!(depth.axis.kernel) + tap,
                        offset: position * depth.stride,
                    };
                    add_rows::<E, A, N>(
                        &mut sums,
                        columns,
                        vertical,
                        jobs,
                        &taps,
                        (row, own),
                        footprint,
                        unroll_rows,
                    );
                }
            }
            plane * depth.axis.size + own_slice
        }
        Optional::None => {
            let plane = slices * coalesced + job % coalesced;
            let (batch, channel) = jobs.by_channels.div_mod(plane);
            let taps = TapSlice {
                batch,
                number: channel,
                offset: 0usize,
            };
            add_rows::<E, A, N>(
                &mut sums,
                columns,
                vertical,
                jobs,
                &taps,
                (row, own),
                footprint,
                unroll_rows,
            );
            plane
        }
    };
    let image_row = slice * jobs.rows + row;

    #[unroll]
    for item in 0..held {
        let mut pixels = Vector::<A, N>::empty();
        #[unroll]
        for lane in 0..N::value() {
            pixels.insert(lane, sums[item * N::value() + lane]);
        }
        if own * held + item < jobs.vectors {
            out.write(
                image_row * jobs.vectors + own * held + item,
                Vector::cast_from(pixels),
            );
        }
    }
}

/// One slice of one channel's taps, at one slice of the patches.
#[derive(CubeType)]
struct TapSlice {
    batch: usize,
    /// Counted through all channels.
    number: usize,
    /// Of the slice of patches, within a row of the columns.
    offset: usize,
}

/// Adds what `taps` give this unit's pixels, which are at `place`: a row, and a job within it.
#[cube]
fn add_rows<E: Float, A: Float, N: Size>(
    sums: &mut Array<A>,
    columns: &Lines<E, N>,
    vertical: &OuterAxis,
    jobs: &Jobs,
    taps: &TapSlice,
    place: (usize, usize),
    #[comptime] footprint: Footprint,
    #[comptime] unroll_rows: bool,
) {
    let (row, own) = place;
    #[unroll(unroll_rows)]
    for turn in 0..vertical.turns() {
        let (tap_row, patch_row, exists) = vertical.over(row, turn);
        let first_tap =
            (taps.number * comptime!(vertical.kernel) + tap_row) * comptime!(footprint.kernel);
        if exists | unroll_rows {
            add_taps::<E, A, N>(
                sums,
                columns,
                taps,
                (first_tap, patch_row),
                exists,
                own,
                jobs.left_padding,
                footprint,
            );
        }
    }
}

/// Adds what one row of taps gives this unit's pixels. `line` is the row's first tap and the row of
/// patches.
#[cube]
fn add_taps<E: Float, A: Float, N: Size>(
    sums: &mut Array<A>,
    columns: &Lines<E, N>,
    taps: &TapSlice,
    line: (usize, usize),
    exists: bool,
    own: usize,
    left_padding: usize,
    #[comptime] footprint: Footprint,
) {
    let (first_tap, patch_row) = line;
    let (zero, stride) = (E::new(0.0f32), comptime!(footprint.stride));
    if comptime!(footprint.unrolled.is_some()) {
        #[unroll]
        for tap in 0..comptime!(footprint.kernel) {
            let start = columns.start(taps.batch, first_tap + tap, patch_row) + taps.offset;
            #[unroll]
            for lane in 0..N::value() {
                // This tap reaches every `stride`th pixel, from neighbouring patches.
                let pixel = comptime!(
                    footprint.tap(tap).rem_euclid(stride as isize) as usize + lane * stride
                );
                let at = comptime!(
                    footprint.split((pixel as isize - footprint.tap(tap)) / stride as isize)
                );
                sums[pixel] += A::cast_from(
                    columns
                        .shifted(start, exists, own, comptime!(at.0), zero)
                        .extract(comptime!(at.1)),
                );
            }
        }
    } else {
        for tap in 0..comptime!(footprint.kernel) {
            let (padded, reached) = (own + left_padding, tap * comptime!(footprint.dilation));
            let hits = exists & (padded >= reached) & ((padded - reached) % stride == 0);
            let start = columns.start(taps.batch, first_tap + tap, patch_row) + taps.offset;
            sums[0] += A::cast_from(
                columns
                    .vector(start, hits, (padded - reached) / stride, 0usize, zero)
                    .extract(0usize),
            );
        }
    }
}
