use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::geometry::{Geometry, Vertical};
use super::line::{Footprint, Lines};
use super::policy::COALESCED_CHANNELS;
use crate::launch::{
    KernelError, Launcher, Output, Target, TensorHandle, accumulator, check, stand_in,
};

/// Copies each patch of the images `x` into a column, so that one matmul can act as a convolution.
///
/// `x` is `[batch, channels, height, width]`, and the result is a dense `[batch, channels * taps,
/// patches]`. A tap that falls in the padding reads `pad_value`.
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

    let stand_in = stand_in(launcher, x, &[1, 1, 1, footprint.width])?;
    let source = stand_in.as_ref().unwrap_or(x);
    let strides: [usize; 4] = std::array::from_fn(|dim| source.strides()[dim]);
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
            Lines::arg(source, strides, geometry.size()[1], footprint.width),
            out.arg(),
            geometry.vertical(),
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

#[cube(launch_unchecked, address_type = "dynamic")]
fn unfold<E: Float, N: Size>(
    x: &Lines<E, N>,
    out: &mut Target<E, N>,
    vertical: &Vertical,
    jobs: &Jobs,
    pad_value: InputScalar,
    #[comptime] footprint: Footprint,
    #[define(E)] _dtype: ElemType,
) {
    let job = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    let (coalesced, tap_rows) = (comptime!(jobs.coalesced), comptime!(vertical.kernel));
    let (rest, vector) = jobs.by_vectors.div_mod(job / coalesced);
    let (rest, patch_row) = jobs.by_rows.div_mod(rest);
    let (batch, group) = jobs.by_groups.div_mod(rest / tap_rows);
    let (channel, tap_row) = (group * coalesced + job % coalesced, rest % tap_rows);
    if (job >= jobs.count) | (channel >= jobs.channels) {
        terminate!();
    }
    let row = patch_row * comptime!(vertical.stride) + tap_row * comptime!(vertical.dilation)
        - vertical.padding;
    let (start, exists, pad) = (
        x.start(batch, channel, row),
        row < vertical.size,
        pad_value.get::<E>(),
    );

    let plane = vertical.positions * jobs.vectors;
    let first_tap =
        ((batch * jobs.channels + channel) * tap_rows + tap_row) * comptime!(footprint.kernel);
    let first = first_tap * plane + patch_row * jobs.vectors + vector;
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
