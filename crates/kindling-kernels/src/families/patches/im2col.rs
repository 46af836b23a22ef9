use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::axis::{Depth, OuterAxis};
use super::geometry::Geometry;
use super::line::{Footprint, Lines};
use super::policy::COALESCED_CHANNELS;
use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, Output, Target, TensorHandle, accumulator,
    check, stand_in,
};

/// Copies each patch of the images `x` into a column, so that one matmul can act as a convolution.
///
/// `x` is `[batch, channels, height, width]`, and the result is a dense `[batch, channels * taps,
/// patches]`. A tap that falls in the padding reads `pad_value`. If `geometry` has one axis or
/// three, so has `x` after its channels.
///
/// ```
/// # use kindling_kernels::patches::{Geometry, Window, col2im, im2col};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let image = device.floats(&[1, 1, 2, 3], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
/// let window = Window { kernel: 2, stride: 1, dilation: 1, padding: [0, 0] };
/// let geometry = Geometry::new([2, 3], [window; 2])?;
///
/// // The two columns are the patches `[1, 2, 4, 5]` and `[2, 3, 5, 6]`.
/// let columns = im2col(launcher, &image, &geometry, 0.0)?;
/// assert_eq!(columns.shape()[..], [1, 4, 2]);
/// assert_eq!(device.read(&columns), [1.0, 2.0, 2.0, 3.0, 4.0, 5.0, 5.0, 6.0]);
///
/// // The middle pixels are in both patches, so folding back doubles them.
/// let folded = col2im(launcher, &columns, &geometry)?;
/// assert_eq!(device.read(&folded), [1.0, 4.0, 3.0, 4.0, 10.0, 6.0]);
/// # Ok(()) });
/// ```
pub fn im2col(
    launcher: &Launcher,
    x: &TensorHandle,
    geometry: &Geometry,
    pad_value: f64,
) -> Result<TensorHandle, KernelError> {
    check::float("x", x)?;
    let shape = geometry.columns_shape(x.shape())?;
    let ([_, across], [rows, columns]) = (geometry.windows(), geometry.positions());
    let footprint = Footprint::new(launcher, x.dtype, across, [geometry.size()[1], columns]);
    let out = Output::row_major(launcher, &shape, x.dtype, footprint.width);
    if out.is_empty() {
        return Ok(out.finish());
    }

    let stand_in = stand_in(launcher, x, &[1, 1, footprint.width])?;
    let source = stand_in.as_ref().unwrap_or(x);
    let (outer, own) = source.strides().split_at(2);
    let mut inner = [0; 3];
    inner[3 - own.len()..].copy_from_slice(own);
    let (strides, slice_stride) = ([outer[0], outer[1], inner[1], inner[2]], inner[0]);
    let [depth, height, _] = geometry.sweeps();
    let channels = x.shape()[1];
    let coalesced = if strides[1] < strides[3] {
        1 << COALESCED_CHANNELS.min(channels).ilog2()
    } else {
        1
    };
    let groups = channels.div_ceil(coalesced);
    let vectors = columns / footprint.width;
    let jobs = out.vectors() / across.kernel / channels * groups * coalesced;
    let units = launcher.units();
    let grid = launcher.grid(jobs.div_ceil(units), units, [source, &out.tensor])?;
    // SAFETY: `Lines` reads only rows and columns that exist; `Target` guards every write.
    unsafe {
        unfold::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            footprint.width,
            Lines::arg(
                source,
                strides,
                slice_stride,
                geometry.size()[1],
                footprint.width,
            ),
            out.arg(),
            OuterAxis::arg(height),
            Depth::arg(depth, depth.positions, slice_stride),
            JobsLaunch::new(
                jobs,
                vectors,
                vectors,
                rows,
                groups,
                channels,
                across.padding[0],
                coalesced,
            ),
            InputScalar::new(pad_value, accumulator(x.dtype)),
            footprint,
            x.dtype,
        );
    }
    Ok(out.finish())
}

/// A job is one vector of one row of patches, for one row of taps of one channel.
#[derive(CubeType, CubeLaunch)]
struct Jobs {
    count: usize,
    vectors: usize,
    by_vectors: FastDivmod<usize>,
    by_rows: FastDivmod<usize>,
    by_groups: FastDivmod<usize>,
    channels: usize,
    left_padding: usize,
    /// The channels in a group, which neighbouring units take: a power of two.
    #[cube(comptime)]
    coalesced: usize,
}

/// A job's place along the depth.
#[derive(CubeType)]
struct JobSlice {
    /// What is left of the job's number.
    rest: usize,
    position: usize,
    positions: usize,
    tap: usize,
    taps: usize,
    /// Of the slice of the input that is under the tap.
    offset: usize,
    exists: bool,
}

#[cube]
fn slice_of(depth: &Optional<Depth>, job: usize) -> JobSlice {
    #[comptime]
    match depth {
        Optional::Some(depth) => {
            let taps = comptime!(depth.axis.kernel);
            let (rest, position) = depth.by_slices.div_mod(job);
            let under = depth.axis.under(position, rest % taps);
            JobSlice {
                rest: rest / taps,
                position,
                positions: depth.axis.positions,
                tap: rest % taps,
                taps: taps.runtime(),
                offset: under * depth.stride,
                exists: under < depth.axis.size,
            }
        }
        Optional::None => JobSlice {
            rest: job,
            position: 0usize,
            positions: 1usize,
            tap: 0usize,
            taps: 1usize,
            offset: 0usize,
            exists: true.runtime(),
        },
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn unfold<E: Float, N: Size>(
    x: &Lines<E, N>,
    out: &mut Target<E, N>,
    vertical: &OuterAxis,
    depth: &Optional<Depth>,
    jobs: &Jobs,
    pad_value: InputScalar,
    #[comptime] footprint: Footprint,
    #[define(E)] _dtype: ElemType,
) {
    let job = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    let (coalesced, tap_rows) = (comptime!(jobs.coalesced), comptime!(vertical.kernel));
    let (rest, vector) = jobs.by_vectors.div_mod(job / coalesced);
    let (rest, patch_row) = jobs.by_rows.div_mod(rest);
    let slice = slice_of(depth, rest / tap_rows);
    let (batch, group) = jobs.by_groups.div_mod(slice.rest);
    let (channel, tap_row) = (group * coalesced + job % coalesced, rest % tap_rows);
    if (job >= jobs.count) | (channel >= jobs.channels) {
        terminate!();
    }
    let row = vertical.under(patch_row, tap_row);
    let (start, exists, pad) = (
        x.start(batch, channel, row) + slice.offset,
        slice.exists & (row < vertical.size),
        pad_value.get::<E>(),
    );

    let plane = slice.positions * vertical.positions * jobs.vectors;
    let tap_slice = (batch * jobs.channels + channel) * slice.taps + slice.tap;
    let first_tap = (tap_slice * tap_rows + tap_row) * comptime!(footprint.kernel);
    let first = first_tap * plane
        + (slice.position * vertical.positions + patch_row) * jobs.vectors
        + vector;
    let own = vector * comptime!(footprint.stride);
    if comptime!(footprint.unrolled.is_some()) {
        let mut taps = Array::<Vector<E, N>>::new(comptime!(footprint.kernel));
        #[unroll]
        for tap in 0..comptime!(footprint.kernel) {
            let mut picked = Vector::<E, N>::empty();
            #[unroll]
            for lane in 0..N::value() {
                let at = comptime!(
                    footprint.split(footprint.tap(tap) + (lane * footprint.stride) as isize)
                );
                picked.insert(
                    lane,
                    x.shifted(start, exists, own, comptime!(at.0), pad)
                        .extract(comptime!(at.1)),
                );
            }
            taps[tap] = picked;
        }
        #[unroll]
        for tap in 0..comptime!(footprint.kernel) {
            out.write(first + tap * plane, taps[tap]);
        }
    } else {
        for tap in 0..comptime!(footprint.kernel) {
            let column = own + tap * comptime!(footprint.dilation);
            out.write(
                first + tap * plane,
                x.vector(start, exists, column, jobs.left_padding, pad),
            );
        }
    }
}
