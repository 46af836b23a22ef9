//! One row of an input, read in whole vectors.

use cubecl::prelude::*;

use super::geometry::Window;
use super::policy::MOST_HELD;
use crate::launch::{Launcher, Source, TensorHandle};

/// How a unit covers the window along the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Footprint {
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub width: usize,
    /// The padding on the left, if the taps are unrolled.
    pub unrolled: Option<usize>,
}

impl Footprint {
    /// `sizes` are the widths of the image and of the grid of patches.
    pub fn new(launcher: &Launcher, dtype: ElemType, window: Window, sizes: [usize; 2]) -> Self {
        let Window {
            kernel,
            stride,
            dilation,
            padding,
        } = window;
        let widest = launcher.vector_width_dividing(dtype, sizes[0] | sizes[1]);
        let fits = |width: &usize| kernel.max(stride) * width <= MOST_HELD;
        let width = (0..=widest.ilog2())
            .rev()
            .map(|power| 1 << power)
            .find(fits);
        Self {
            kernel,
            stride,
            dilation,
            width: width.unwrap_or(1),
            unrolled: width.map(|_| padding[0]),
        }
    }

    /// Which vector, counted from a unit's own, and which lane of it, lies `distance` elements on.
    pub fn split(&self, distance: isize) -> (isize, usize) {
        let width = self.width as isize;
        (
            distance.div_euclid(width),
            distance.rem_euclid(width) as usize,
        )
    }

    /// How far tap `tap` of the first position lies from the image's left edge.
    pub fn tap(&self, tap: usize) -> isize {
        (tap * self.dilation) as isize - self.unrolled.unwrap_or(0) as isize
    }
}

/// A tensor whose last dim holds rows of `vectors` vectors each, end to end.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Lines<E: Float, N: Size> {
    source: Source<E, N>,
    batch_stride: usize,
    plane_stride: usize,
    row_stride: usize,
    step: usize,
    vectors: usize,
}

impl<E: Float, N: Size> Lines<E, N> {
    /// `strides` are those of the batch, a plane of it, a row of that and an element of that. A volume's
    /// slices are `slice_stride` apart, which the caller adds to [`Self::start`].
    pub fn arg(
        tensor: &TensorHandle,
        strides: [usize; 4],
        slice_stride: usize,
        row_len: usize,
        width: usize,
    ) -> LinesLaunch<E, N> {
        let [batch, plane, row, step] = strides;
        let contiguous =
            width == 1 || (step == 1 && (batch | plane | slice_stride | row) % width == 0);
        LinesLaunch::new(
            Source::arg(tensor, width, contiguous),
            batch,
            plane,
            row,
            step,
            row_len / width,
        )
    }
}

#[cube]
impl<E: Float, N: Size> Lines<E, N> {
    pub fn start(&self, batch: usize, plane: usize, row: usize) -> usize {
        batch * self.batch_stride + plane * self.plane_stride + row * self.row_stride
    }

    /// Vector number `index - back` of the row at `start`, or `outside` if that or the row is not there.
    /// Equal calls are one load.
    pub fn vector(
        &self,
        start: usize,
        exists: bool,
        index: usize,
        back: usize,
        outside: E,
    ) -> Vector<E, N> {
        // One comparison, as an index before the row wraps to a huge one.
        let inside = exists & (index - back < self.vectors);
        let offset = select(inside, start + (index - back) * N::value() * self.step, 0);
        select(
            inside,
            self.source.run(offset, self.step),
            Vector::new(outside),
        )
    }

    /// As [`Self::vector`], for the vector `shift` from `index`.
    pub fn shifted(
        &self,
        start: usize,
        exists: bool,
        index: usize,
        #[comptime] shift: isize,
        outside: E,
    ) -> Vector<E, N> {
        let (on, back) = (
            comptime!(shift.max(0) as usize),
            comptime!((-shift).max(0) as usize),
        );
        self.vector(start, exists, index + on, back, outside)
    }
}
