//! Where the patches fall, from checked arithmetic.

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

/// The names of the axes of a volume. An image has the last two, and a signal the last.
const AXES: [&str; 3] = ["depth", "height", "width"];

/// A window that has been checked against the axis that it moves along.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sweep {
    pub size: usize,
    pub window: Window,
    pub positions: usize,
}

impl Sweep {
    /// What stands in for an axis that the input lacks.
    const ABSENT: Self = Self {
        size: 1,
        window: Window {
            kernel: 1,
            stride: 1,
            dilation: 1,
            padding: [0; 2],
        },
        positions: 1,
    };
}

/// An image's size and the windows that move over it, checked against each other. The image may
/// also be a signal of one dim, or a volume of three.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// Along each of [`AXES`].
    sweeps: [Sweep; 3],
    dims: usize,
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
        Self::along(size, windows)
    }

    /// As [`Self::new`], along one, two or three axes. The outermost comes first.
    ///
    /// ```
    /// # use kindling_kernels::patches::{Geometry, Window};
    /// let window = Window { kernel: 2, stride: 1, dilation: 1, padding: [0, 0] };
    /// let geometry = Geometry::along([3, 4, 5], [window; 3])?;
    /// assert_eq!(geometry.columns_shape(&[7, 1, 3, 4, 5])?, [7, 8, 2 * 3 * 4]);
    /// assert_eq!(geometry.folded_shape(&[7, 8, 24])?, [7, 1, 3, 4, 5]);
    /// # Ok::<(), kindling_kernels::KernelError>(())
    /// ```
    pub fn along<const N: usize>(
        size: [usize; N],
        windows: [Window; N],
    ) -> Result<Self, KernelError> {
        const { assert!(1 <= N && N <= 3, "patches have one, two or three dims") };
        let mut sweeps = [Sweep::ABSENT; 3];
        for (axis, (size, window)) in (3 - N..).zip(size.into_iter().zip(windows)) {
            let name = if N == 1 { "length" } else { AXES[axis] };
            let positions = window
                .positions(name, size)
                .map_err(KernelError::Argument)?;
            sweeps[axis] = Sweep {
                size,
                window,
                positions,
            };
        }
        Ok(Self { sweeps, dims: N })
    }

    /// The image's height and width. A signal has a height of 1.
    pub fn size(&self) -> [usize; 2] {
        [1, 2].map(|axis| self.sweeps[axis].size)
    }

    /// The windows along the height and the width.
    pub fn windows(&self) -> [Window; 2] {
        [1, 2].map(|axis| self.sweeps[axis].window)
    }

    /// How many patches there are along the height and the width.
    pub fn positions(&self) -> [usize; 2] {
        [1, 2].map(|axis| self.sweeps[axis].positions)
    }

    /// Along the depth, the height and the width. An axis that the input lacks has size 1.
    #[doc(hidden)]
    pub fn sweeps(&self) -> [Sweep; 3] {
        self.sweeps
    }

    /// The sizes of the axes that the input has.
    fn own_size(&self) -> impl Iterator<Item = usize> {
        self.sweeps[3 - self.dims..].iter().map(|sweep| sweep.size)
    }

    /// The taps of the kernel, and the patches of one image.
    fn counts(&self) -> Result<[usize; 2], KernelError> {
        let taps = check::elements(&self.sweeps.map(|sweep| sweep.window.kernel))?;
        let patches = check::elements(&self.sweeps.map(|sweep| sweep.positions))?;
        Ok([taps, patches])
    }

    /// The shape of [`im2col`](super::im2col())'s result for images of `shape`.
    pub fn columns_shape(&self, shape: &[usize]) -> Result<[usize; 3], KernelError> {
        match *shape {
            [batch, channels, ref size @ ..] if self.own_size().eq(size.iter().copied()) => {
                let [taps, patches] = self.counts()?;
                check::elements(&[batch.max(1), channels.max(1), taps, patches])?;
                Ok([batch, channels * taps, patches])
            }
            _ => {
                let expected = format!(
                    "a batch of images of size {:?}",
                    Vec::from_iter(self.own_size())
                );
                Err(check::wrong_shape("x", shape, expected))
            }
        }
    }

    /// The shape of [`col2im`](super::col2im())'s result for columns of `shape`.
    pub fn folded_shape(&self, shape: &[usize]) -> Result<Vec<usize>, KernelError> {
        let [taps, patches] = self.counts()?;
        match *shape {
            [batch, rows, columns] if rows % taps == 0 && columns == patches => {
                let images =
                    Vec::from_iter([batch, rows / taps].into_iter().chain(self.own_size()));
                check::elements(&images).map(|_| images)
            }
            _ => {
                let expected = format!("one with a multiple of {taps} rows and {patches} columns");
                Err(check::wrong_shape("columns", shape, expected))
            }
        }
    }

    /// As [`Self::folded_shape`], for images of two dims.
    pub fn images_shape(&self, shape: &[usize]) -> Result<[usize; 4], KernelError> {
        self.folded_shape(shape)?.try_into().map_err(|_| {
            KernelError::Argument(format!("these images have {} dims, and not 2", self.dims))
        })
    }
}
