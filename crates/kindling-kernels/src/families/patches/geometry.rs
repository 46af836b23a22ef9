//! Where the patches fall, from checked arithmetic.

use cubecl::prelude::*;

use crate::launch::{KernelError, check};

/// How a kernel moves along one axis of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// The number of taps.
    pub kernel: usize,
    /// The distance between positions.
    pub stride: usize,
    /// The distance between taps.
    pub dilation: usize,
    /// The padding before the image and after it.
    pub padding: [usize; 2],
}

impl Window {
    /// The same window, padded to give `ceil(size / stride)` positions. If the total padding is
    /// odd, the extra pixel goes after the image.
    ///
    /// ```
    /// # use kindling_kernels::patches::Window;
    /// let window = Window { kernel: 4, stride: 1, dilation: 1, padding: [0, 0] };
    /// assert_eq!(window.with_same_padding(8).padding, [1, 2]);
    /// ```
    pub fn with_same_padding(self, size: usize) -> Self {
        let last_start = size.div_ceil(self.stride.max(1)).saturating_sub(1) * self.stride;
        let total = last_start
            .saturating_add(self.span().unwrap_or(0))
            .saturating_sub(size);
        Self {
            padding: [total / 2, total - total / 2],
            ..self
        }
    }

    /// The distance from the first tap to just past the last.
    fn span(&self) -> Option<usize> {
        self.kernel
            .checked_sub(1)?
            .checked_mul(self.dilation)?
            .checked_add(1)
    }

    fn positions(&self, axis: &str, size: usize) -> Result<usize, String> {
        let Self {
            kernel,
            stride,
            dilation,
            padding,
        } = *self;
        for (name, value) in [
            ("kernel size", kernel),
            ("stride", stride),
            ("dilation", dilation),
        ] {
            if !(1..=LARGEST).contains(&value) {
                return Err(format!(
                    "the {name} along the {axis} must be from 1 to {LARGEST}, not {value}"
                ));
            }
        }
        let padded = padding
            .iter()
            .try_fold(size, |sum, &side| sum.checked_add(side))
            .filter(|&sum| sum <= LARGEST);
        let padded = padded.ok_or_else(|| {
            format!("the {axis} of {size} with padding {padding:?} is past the limit of {LARGEST}")
        })?;
        match self.span().and_then(|span| padded.checked_sub(span)) {
            Some(room) => Ok(room / stride + 1),
            None => Err(format!(
                "a kernel of {kernel} with dilation {dilation} does not fit the padded {axis} of {padded}"
            )),
        }
    }
}

/// Keeps every sum of two coordinates within 32 bits.
const LARGEST: usize = 1 << 30;

/// An image's size and the windows that move over it, checked against each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    size: [usize; 2],
    windows: [Window; 2],
    positions: [usize; 2],
}

impl Geometry {
    /// Checks that the windows fit an image of `size`. Both arguments give the height first, then
    /// the width.
    ///
    /// ```
    /// # use kindling_kernels::patches::{Geometry, Window};
    /// let window = Window { kernel: 3, stride: 1, dilation: 1, padding: [0, 0] };
    /// let geometry = Geometry::new([4, 6], [window; 2])?;
    /// assert_eq!(geometry.positions(), [2, 4]);
    /// // Each image gives 9 rows for each of its 2 channels, and a column for each patch.
    /// assert_eq!(geometry.columns_shape(&[5, 2, 4, 6])?, [5, 18, 8]);
    /// assert_eq!(geometry.images_shape(&[5, 18, 8])?, [5, 2, 4, 6]);
    ///
    /// // Three taps do not fit a height of two.
    /// assert!(Geometry::new([2, 6], [window; 2]).is_err());
    /// # Ok::<(), kindling_kernels::KernelError>(())
    /// ```
    pub fn new(size: [usize; 2], windows: [Window; 2]) -> Result<Self, KernelError> {
        let along = |axis: usize, name| {
            windows[axis]
                .positions(name, size[axis])
                .map_err(KernelError::Argument)
        };
        let positions = [along(0, "height")?, along(1, "width")?];
        Ok(Self {
            size,
            windows,
            positions,
        })
    }

    /// The image's height and width.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// The windows along the height and the width.
    pub fn windows(&self) -> [Window; 2] {
        self.windows
    }

    /// How many patches there are along the height and the width.
    pub fn positions(&self) -> [usize; 2] {
        self.positions
    }

    fn taps(&self) -> usize {
        self.windows[0].kernel * self.windows[1].kernel
    }

    /// The shape of [`im2col`](super::im2col())'s result for images of `shape`.
    pub fn columns_shape(&self, shape: &[usize]) -> Result<[usize; 3], KernelError> {
        match *shape {
            [batch, channels, height, width] if [height, width] == self.size => {
                let patches = self.positions[0] * self.positions[1];
                check::elements(&[batch.max(1), channels.max(1), self.taps(), patches])?;
                Ok([batch, channels * self.taps(), patches])
            }
            _ => Err(check::wrong_shape(
                "x",
                shape,
                format!("a batch of images of size {:?}", self.size),
            )),
        }
    }

    /// The shape of [`col2im`](super::col2im())'s result for columns of `shape`.
    pub fn images_shape(&self, shape: &[usize]) -> Result<[usize; 4], KernelError> {
        let (taps, patches) = (self.taps(), self.positions[0] * self.positions[1]);
        match *shape {
            [batch, rows, columns] if rows % taps == 0 && columns == patches => {
                let images = [batch, rows / taps, self.size[0], self.size[1]];
                check::elements(&images).map(|_| images)
            }
            _ => {
                let expected = format!("one with a multiple of {taps} rows and {patches} columns");
                Err(check::wrong_shape("columns", shape, expected))
            }
        }
    }

    /// The axis of the height, as kernels take it.
    pub(super) fn vertical(&self) -> VerticalLaunch {
        let Window {
            kernel,
            stride,
            dilation,
            padding,
        } = self.windows[0];
        VerticalLaunch::new(
            self.size[0],
            self.positions[0],
            padding[0],
            kernel,
            stride,
            dilation,
        )
    }
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct Vertical {
    pub size: usize,
    pub positions: usize,
    pub padding: usize,
    #[cube(comptime)]
    pub kernel: usize,
    #[cube(comptime)]
    pub stride: usize,
    #[cube(comptime)]
    pub dilation: usize,
}
