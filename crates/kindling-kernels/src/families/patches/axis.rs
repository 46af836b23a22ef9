//! The height and the depth, along which a unit works out its place. Only the width is unrolled.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::geometry::Sweep;

/// A [`Sweep`] on the device.
#[derive(CubeType, CubeLaunch)]
pub(super) struct OuterAxis {
    pub size: usize,
    pub positions: usize,
    padding: usize,
    #[cube(comptime)]
    pub kernel: usize,
    #[cube(comptime)]
    stride: usize,
    #[cube(comptime)]
    dilation: usize,
}

impl OuterAxis {
    pub fn arg(sweep: Sweep) -> OuterAxisLaunch {
        let Sweep {
            size,
            window,
            positions,
        } = sweep;
        OuterAxisLaunch::new(
            size,
            positions,
            window.padding[0],
            window.kernel,
            window.stride,
            window.dilation,
        )
    }
}

#[cube]
impl OuterAxis {
    /// The coordinate under one tap of one patch. In the padding it is `size` or more.
    pub fn under(&self, position: usize, tap: usize) -> usize {
        position * comptime!(self.stride) + tap * comptime!(self.dilation) - self.padding
    }

    /// Without dilation, only every `stride`th tap can reach a given coordinate.
    fn spacing(&self) -> comptime_type!(usize) {
        comptime!(if self.dilation == 1 { self.stride } else { 1 })
    }

    /// How many taps might reach one coordinate.
    pub fn turns(&self) -> comptime_type!(usize) {
        let spacing = self.spacing();
        comptime!(self.kernel.div_ceil(spacing))
    }

    /// The `turn`th tap that might reach `coordinate`, the position of its patch, and whether there
    /// is such a patch.
    pub fn over(&self, coordinate: usize, turn: usize) -> (usize, usize, bool) {
        let spacing = self.spacing();
        let padded = coordinate + self.padding;
        let tap = padded % spacing + turn * spacing;
        let reached = tap * comptime!(self.dilation);
        let position = (padded - reached) / comptime!(self.stride);
        let on_stride = (padded - reached) % comptime!(self.stride) == 0;
        let exists = (tap < comptime!(self.kernel))
            & (padded >= reached)
            & on_stride
            & (position < self.positions);
        (tap, position, exists)
    }
}

/// The depth of a volume, which is a stack of *slices*.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Depth {
    pub axis: OuterAxis,
    /// Divides by the slices of the result.
    pub by_slices: FastDivmod<usize>,
    /// From one slice of the input to the next.
    pub stride: usize,
}

impl Depth {
    /// `None` where it changes nothing, so that signals and images pay nothing for it.
    pub fn arg(sweep: Sweep, slices: usize, stride: usize) -> Option<DepthLaunch> {
        let is_flat = sweep.size == 1 && sweep.window.padding == [0; 2];
        (!is_flat).then(|| DepthLaunch::new(OuterAxis::arg(sweep), slices, stride))
    }
}
