use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::geometry::{Geometry, Vertical};
use super::line::{Footprint, Lines};
use super::policy::{COALESCED_BYTES, UNROLLED_TAPS};
use crate::launch::{KernelError, Launcher, Output, Target, TensorHandle, accumulator, check};

/// Folds columns of patches back into images, and adds up the values where patches overlap.
///
/// `columns` is `[batch, channels * taps, patches]`, and the result is `[batch, channels, height,
/// width]`. The example of [`im2col`](super::im2col()) shows both functions.
pub fn col2im(
    launcher: &Launcher,
    columns: &TensorHandle,
    geometry: &Geometry,
) -> Result<TensorHandle, KernelError> {
    check::float("columns", columns)?;
    let shape = geometry.images_shape(columns.shape())?;
    let ([_, channels, height, width], [down, across]) = (shape, geometry.windows());
    let patches_across = geometry.positions()[1];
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
    let grid = launcher.grid(
        jobs.div_ceil(launcher.units()),
        launcher.units(),
        [columns, &out.tensor],
    )?;
    // SAFETY: `Lines` reads only rows and columns that exist; `Target` guards every write.
    unsafe {
        fold::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            footprint.width,
            Lines::arg(columns, strides, patches_across, footprint.width),
            out.arg(),
            geometry.vertical(),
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
    vertical: &Vertical,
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
    let (planes, row) = jobs.by_rows.div_mod(rest);
    let plane = planes * coalesced + job % coalesced;
    let image_row = plane * jobs.rows + row;
    let (batch, channel) = jobs.by_channels.div_mod(plane);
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

    // Without dilation, only every `stride`th row of taps can reach this row.
    let spacing = comptime!(if vertical.dilation == 1 {
        vertical.stride
    } else {
        1
    });
    let padded = row + vertical.padding;
    #[unroll(unroll_rows)]
    for turn in 0..comptime!(vertical.kernel.div_ceil(spacing)) {
        let tap_row = padded % spacing + turn * spacing;
        let reached = tap_row * comptime!(vertical.dilation);
        let patch_row = (padded - reached) / comptime!(vertical.stride);
        let on_stride = (padded - reached) % comptime!(vertical.stride) == 0;
        let exists = (tap_row < comptime!(vertical.kernel))
            & (padded >= reached)
            & on_stride
            & (patch_row < vertical.positions);
        let first_tap =
            (channel * comptime!(vertical.kernel) + tap_row) * comptime!(footprint.kernel);
        if exists | unroll_rows {
            add_taps::<E, A, N>(
                &mut sums,
                columns,
                (batch, first_tap, patch_row),
                exists,
                own,
                jobs.left_padding,
                footprint,
            );
        }
    }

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

/// Adds what one row of taps gives this unit's pixels. `line` is the batch, the row's first tap
/// and the row of patches.
#[cube]
fn add_taps<E: Float, A: Float, N: Size>(
    sums: &mut Array<A>,
    columns: &Lines<E, N>,
    line: (usize, usize, usize),
    exists: bool,
    own: usize,
    left_padding: usize,
    #[comptime] footprint: Footprint,
) {
    let (batch, first_tap, patch_row) = line;
    let (zero, stride) = (E::new(0.0f32), comptime!(footprint.stride));
    if comptime!(footprint.unrolled.is_some()) {
        #[unroll]
        for tap in 0..comptime!(footprint.kernel) {
            let start = columns.start(batch, first_tap + tap, patch_row);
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
            let start = columns.start(batch, first_tap + tap, patch_row);
            sums[0] += A::cast_from(
                columns
                    .vector(start, hits, (padded - reached) / stride, 0usize, zero)
                    .extract(0usize),
            );
        }
    }
}
