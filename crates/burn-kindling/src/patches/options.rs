use kindling_kernels::KernelError;
use kindling_kernels::patches::{Geometry, Window};
use serde::{Deserialize, Serialize};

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
    pub fn with_stride(mut self, stride: [usize; 2]) -> Self {
        self.stride = stride;
        self
    }

    /// The distance between the pixels of a patch.
    pub fn with_dilation(mut self, dilation: [usize; 2]) -> Self {
        self.dilation = dilation;
        self
    }

    /// The padding on both sides of each axis.
    pub fn with_padding(self, [height, width]: [usize; 2]) -> Self {
        self.with_uneven_padding([height; 2], [width; 2])
    }

    /// The padding on each side: `[top, bottom]` and `[left, right]`.
    pub fn with_uneven_padding(mut self, vertical: [usize; 2], horizontal: [usize; 2]) -> Self {
        self.padding = Padding::Sides([vertical, horizontal]);
        self
    }

    /// Pads to give `ceil(size / stride)` patches along each axis. An odd unit of padding goes at
    /// the bottom and the right.
    pub fn with_same_padding(mut self) -> Self {
        self.padding = Padding::Same;
        self
    }

    /// What padding reads as. `col2im` ignores it.
    pub fn with_pad_value(mut self, value: f64) -> Self {
        self.pad_value = value;
        self
    }

    /// How many patches an image of `size` has along its height and its width.
    ///
    /// # Panics
    ///
    /// If the options do not fit such an image.
    #[track_caller]
    pub fn positions(&self, size: [usize; 2]) -> [usize; 2] {
        crate::check::require("PatchOptions::positions", self.geometry(size)).positions()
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
