use kindling_kernels::KernelError;
use kindling_kernels::patches::{Geometry, Window};
use serde::{Deserialize, Serialize};

use crate::check::require;

/// Where the patches of [`im2col`](super::im2col) fall. Pairs give the height first.
///
/// ```
/// # use burn_kindling::PatchOptions;
/// let halving = PatchOptions::new([3, 3]).with_stride([2, 2]).with_same_padding();
/// assert_eq!(halving.positions([7, 8]), [4, 4]);
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PatchOptions {
    kernel: [usize; 2],
    stride: [usize; 2],
    dilation: [usize; 2],
    padding: Padding,
    #[serde(with = "kindling_kernels::any_float")]
    pub(super) pad_value: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Padding {
    Sides([[usize; 2]; 2]),
    Same,
}

impl PatchOptions {
    /// Patches of this size, at every position that needs no padding.
    ///
    /// ```
    /// # use burn_kindling::PatchOptions;
    /// let options = PatchOptions::new([3, 3]);
    /// assert_eq!(options.positions([8, 8]), [6, 6]);
    /// ```
    pub fn new(kernel: [usize; 2]) -> Self {
        Self {
            kernel,
            stride: [1, 1],
            dilation: [1, 1],
            padding: Padding::Sides([[0; 2]; 2]),
            pad_value: 0.0,
        }
    }

    /// The distance between patches.
    ///
    /// ```
    /// # use burn_kindling::PatchOptions;
    /// let options = PatchOptions::new([3, 3]).with_stride([2, 1]);
    /// assert_eq!(options.positions([8, 8]), [3, 6]);
    /// ```
    pub fn with_stride(mut self, stride: [usize; 2]) -> Self {
        self.stride = stride;
        self
    }

    /// The distance between the pixels of a patch.
    ///
    /// ```
    /// # use burn_kindling::PatchOptions;
    /// let options = PatchOptions::new([3, 3]).with_dilation([2, 1]);
    /// assert_eq!(options.positions([8, 8]), [4, 6]);
    /// ```
    pub fn with_dilation(mut self, dilation: [usize; 2]) -> Self {
        self.dilation = dilation;
        self
    }

    /// The padding on both sides of each axis.
    ///
    /// ```
    /// # use burn_kindling::PatchOptions;
    /// let options = PatchOptions::new([3, 3]).with_padding([1, 0]);
    /// assert_eq!(options.positions([8, 8]), [8, 6]);
    /// ```
    pub fn with_padding(self, [height, width]: [usize; 2]) -> Self {
        self.with_uneven_padding([height; 2], [width; 2])
    }

    /// The padding on each side: `[top, bottom]` and `[left, right]`.
    ///
    /// ```
    /// # use burn_kindling::PatchOptions;
    /// let options = PatchOptions::new([3, 3]).with_uneven_padding([0, 1], [2, 1]);
    /// assert_eq!(options.positions([8, 8]), [7, 9]);
    /// ```
    pub fn with_uneven_padding(mut self, vertical: [usize; 2], horizontal: [usize; 2]) -> Self {
        self.padding = Padding::Sides([vertical, horizontal]);
        self
    }

    /// Pads to give `ceil(size / stride)` patches along each axis. An odd unit of padding goes at
    /// the bottom and the right.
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

    /// What padding reads as. `col2im` ignores it.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{PatchOptions, im2col};
    /// # let device = burn::tensor::Device::flex();
    /// let options = PatchOptions::new([1, 3]).with_padding([0, 1]).with_pad_value(9.0);
    /// let columns = im2col(Tensor::ones([1, 1, 1, 1], &device), options);
    /// assert_eq!(columns.into_data().to_vec::<f32>()?, [9.0, 1.0, 9.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_pad_value(mut self, value: f64) -> Self {
        self.pad_value = value;
        self
    }

    /// How many patches an image of `size` has along its height and its width.
    ///
    /// # Panics
    ///
    /// If the options do not fit such an image.
    ///
    /// ```
    /// # use burn_kindling::PatchOptions;
    /// assert_eq!(PatchOptions::new([2, 3]).positions([4, 4]), [3, 2]);
    /// ```
    #[track_caller]
    pub fn positions(&self, size: [usize; 2]) -> [usize; 2] {
        require("PatchOptions::positions", self.geometry(size)).positions()
    }

    pub(super) fn geometry(&self, size: [usize; 2]) -> Result<Geometry, KernelError> {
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
        Geometry::new(size, [window(0), window(1)])
    }
}
