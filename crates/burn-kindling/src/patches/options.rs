use std::array;

use kindling_kernels::KernelError;
use kindling_kernels::patches::{Geometry, Window};
use serde::{Deserialize, Serialize};

use crate::check::require;

/// The size and the placement of the patches in [`im2col`](super::im2col) and
/// [`col2im`](super::col2im).
///
/// `N` is the number of axes: 2 for images, 1 for signals and 3 for volumes. Every array of numbers
/// gives the outermost axis first, so a pair is the height and then the width. The numbers are
/// checked when an op uses them.
///
/// ```
/// # use burn_kindling::PatchOptions;
/// let halving = PatchOptions::new([3, 3]).with_stride([2, 2]).with_same_padding();
/// assert_eq!(halving.positions([7, 8]), [4, 4]);
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[serde(bound(
    serialize = "[usize; N]: Serialize, [[usize; 2]; N]: Serialize",
    deserialize = "[usize; N]: Deserialize<'de>, [[usize; 2]; N]: Deserialize<'de>"
))]
pub struct PatchOptions<const N: usize = 2> {
    kernel: [usize; N],
    stride: [usize; N],
    dilation: [usize; N],
    padding: Padding<[[usize; 2]; N]>,
    #[serde(with = "kindling_kernels::any_float")]
    pub(super) pad_value: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Padding<Sides> {
    Sides(Sides),
    Same,
}

impl<const N: usize> PatchOptions<N> {
    /// Takes patches of size `kernel` at every position where they fit, with no padding.
    ///
    /// ```
    /// # use burn_kindling::PatchOptions;
    /// let options = PatchOptions::new([3, 3]);
    /// assert_eq!(options.positions([8, 8]), [6, 6]);
    /// ```
    pub fn new(kernel: [usize; N]) -> Self {
        Self {
            kernel,
            stride: [1; N],
            dilation: [1; N],
            padding: Padding::Sides([[0; 2]; N]),
            pad_value: 0.0,
        }
    }

    /// Sets the distance from one patch to the next. The default is 1.
    ///
    /// ```
    /// # use burn_kindling::PatchOptions;
    /// let options = PatchOptions::new([3, 3]).with_stride([2, 1]);
    /// assert_eq!(options.positions([8, 8]), [3, 6]);
    /// ```
    pub fn with_stride(mut self, stride: [usize; N]) -> Self {
        self.stride = stride;
        self
    }

    /// Sets the distance between neighbouring pixels of one patch. The default is 1.
    ///
    /// ```
    /// # use burn_kindling::PatchOptions;
    /// let options = PatchOptions::new([3, 3]).with_dilation([2, 1]);
    /// assert_eq!(options.positions([8, 8]), [4, 6]);
    /// ```
    pub fn with_dilation(mut self, dilation: [usize; N]) -> Self {
        self.dilation = dilation;
        self
    }

    /// Pads each axis by this much on both of its sides.
    ///
    /// ```
    /// # use burn_kindling::PatchOptions;
    /// let options = PatchOptions::new([3, 3]).with_padding([1, 0]);
    /// assert_eq!(options.positions([8, 8]), [8, 6]);
    /// ```
    pub fn with_padding(self, padding: [usize; N]) -> Self {
        self.with_padding_sides(padding.map(|side| [side; 2]))
    }

    /// Pads each axis by its own `[before, after]`.
    ///
    /// ```
    /// # use burn_kindling::PatchOptions;
    /// let causal = PatchOptions::new([3]).with_padding_sides([[2, 0]]);
    /// assert_eq!(causal.positions([8]), [8]);
    /// ```
    pub fn with_padding_sides(mut self, sides: [[usize; 2]; N]) -> Self {
        self.padding = Padding::Sides(sides);
        self
    }

    /// Pads just enough to give `ceil(size / stride)` patches along each axis. If the padding is
    /// odd, the extra row goes at the bottom and the extra column at the right.
    ///
    /// ```
    /// # use burn_kindling::PatchOptions;
    /// let options = PatchOptions::new([3, 3]).with_same_padding();
    /// assert_eq!(options.positions([5, 8]), [5, 8]);
    /// ```
    pub fn with_same_padding(mut self) -> Self {
        self.padding = Padding::Same;
        self
    }

    /// Sets the value that `im2col` reads in the padding. The default is 0, and `col2im` ignores
    /// it.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{PatchOptions, im2col};
    /// # let device = burn::tensor::Device::flex();
    /// let options = PatchOptions::new([1, 3]).with_padding([0, 1]).with_pad_value(9.0);
    /// let columns = im2col(Tensor::ones([1, 1, 1, 1], &device), options);
    /// assert_eq!(columns.into_data().try_to_vec::<f32>()?, [9.0, 1.0, 9.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_pad_value(mut self, value: f64) -> Self {
        self.pad_value = value;
        self
    }

    /// Returns how many patches an image of `size` has along each axis.
    ///
    /// # Panics
    ///
    /// Panics if [`im2col`](super::im2col) would refuse these options for such an image.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::PatchOptions;
    /// assert_eq!(PatchOptions::new([2, 3]).positions([4, 4]), [3, 2]);
    /// ```
    #[track_caller]
    pub fn positions(&self, size: [usize; N]) -> [usize; N] {
        let sweeps = require("PatchOptions::positions", self.geometry(size)).sweeps();
        array::from_fn(|axis| sweeps[sweeps.len() - N + axis].positions)
    }

    /// Checks that some image fits these options, by trying the smallest that could.
    pub(crate) fn check(&self) -> Result<(), KernelError> {
        let smallest = array::from_fn(|axis| match self.padding {
            Padding::Same => 1,
            Padding::Sides(sides) => {
                let reach = self.kernel[axis]
                    .saturating_sub(1)
                    .saturating_mul(self.dilation[axis]);
                sides[axis]
                    .into_iter()
                    .fold(reach.saturating_add(1), usize::saturating_sub)
            }
        });
        self.geometry(smallest).map(drop)
    }

    pub(crate) fn geometry(&self, size: [usize; N]) -> Result<Geometry, KernelError> {
        let window = |axis: usize| {
            let (kernel, stride, dilation) =
                (self.kernel[axis], self.stride[axis], self.dilation[axis]);
            let padded = |padding| Window {
                kernel,
                stride,
                dilation,
                padding,
            };
            match self.padding {
                Padding::Sides(sides) => padded(sides[axis]),
                Padding::Same => padded([0; 2]).with_same_padding(size[axis]),
            }
        };
        Geometry::along(size, array::from_fn(window))
    }
}

impl PatchOptions {
    /// Pads each side by its own amount. `vertical` is `[top, bottom]`, and `horizontal` is
    /// `[left, right]`.
    ///
    /// ```
    /// # use burn_kindling::PatchOptions;
    /// let options = PatchOptions::new([3, 3]).with_uneven_padding([0, 1], [2, 1]);
    /// assert_eq!(options.positions([8, 8]), [7, 9]);
    /// ```
    pub fn with_uneven_padding(self, vertical: [usize; 2], horizontal: [usize; 2]) -> Self {
        self.with_padding_sides([vertical, horizontal])
    }
}
