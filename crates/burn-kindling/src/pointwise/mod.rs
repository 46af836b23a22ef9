//! The activations that map each element by itself. Mish and the gated activations run on these too.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
pub(crate) mod stock;

pub(crate) use stock::swish as swish_and_slope;

use burn::backend::Dispatch;
use burn::tensor::Tensor;
use kindling_kernels::activation::Pointwise;
use kindling_kernels::norm::ClippedLinear;

use crate::check::{companion, require, runs_kernels_for};
use backend::PointwiseOps;
use stock::Activate;

/// Applies GELU, which is `x` times the normal distribution function of `x`, to each element.
///
/// The result keeps its relative precision far below zero, and is 0 at negative infinity.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # let device = Device::flex();
/// let x = Tensor::<1>::from_floats([-1.0, 0.0, 1.0], &device);
/// let expected = Tensor::from_floats([-0.15866, 0.0, 0.84134], &device);
/// assert!(burn_kindling::gelu(x).all_close(expected, None, Some(1e-4)));
/// ```
#[track_caller]
pub fn gelu<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    named_pointwise("gelu", x, None, Pointwise::Gelu)
}

/// Applies GPT-2's approximation of [`gelu`] to each element. It is
/// `x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2`.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # let device = Device::flex();
/// let x = Tensor::<1>::from_floats([-1.0, 0.0, 1.0], &device);
/// let expected = Tensor::from_floats([-0.15881, 0.0, 0.84119], &device);
/// assert!(burn_kindling::gelu_tanh(x).all_close(expected, None, Some(1e-4)));
/// ```
#[doc(alias = "gelu_approx")]
#[track_caller]
pub fn gelu_tanh<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    named_pointwise("gelu_tanh", x, None, Pointwise::GeluTanh)
}

/// Applies swish, which is `x * sigmoid(x)`, to each element. It is also called SiLU.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # let device = Device::flex();
/// let x = Tensor::<1>::from_floats([-1.0, 0.0, 1.0], &device);
/// let expected = Tensor::from_floats([-0.26894, 0.0, 0.73106], &device);
/// assert!(burn_kindling::swish(x).all_close(expected, None, Some(1e-4)));
/// ```
#[doc(alias = "silu")]
#[track_caller]
pub fn swish<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    named_pointwise("swish", x, None, Pointwise::Swish)
}

/// Applies dish, which is `x * (1 + x / sqrt(1 + x^2)) / 2`, to each element. It is Thinc's relative
/// of [`swish`] that needs no exponential.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # let device = Device::flex();
/// let x = Tensor::<1>::from_floats([-1.0, 0.0, 1.0], &device);
/// let expected = Tensor::from_floats([-0.14645, 0.0, 0.85355], &device);
/// assert!(burn_kindling::dish(x).all_close(expected, None, Some(1e-4)));
/// ```
#[track_caller]
pub fn dish<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    named_pointwise("dish", x, None, Pointwise::Dish)
}

/// Applies Thinc's hard swish, which is `x * clamp(x / 5 + 1 / 2, 0, 1)`, to each element.
///
/// What PyTorch and Burn call hard swish is [`hard_swish_mobilenet`].
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # let device = Device::flex();
/// let x = Tensor::<1>::from_floats([-3.0, 1.0, 3.0], &device);
/// let expected = Tensor::from_floats([0.0, 0.7, 3.0], &device);
/// assert!(burn_kindling::hard_swish(x).all_close(expected, None, Some(1e-4)));
/// ```
#[track_caller]
pub fn hard_swish<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    named_pointwise("hard_swish", x, None, Pointwise::HARD_SWISH)
}

/// Applies MobileNet's hard swish, which is `x * clamp(x / 6 + 1 / 2, 0, 1)`, to each element.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # let device = Device::flex();
/// let x = Tensor::<1>::from_floats([-4.0, 1.5, 4.0], &device);
/// let expected = Tensor::from_floats([0.0, 1.125, 4.0], &device);
/// assert!(burn_kindling::hard_swish_mobilenet(x).all_close(expected, None, Some(1e-4)));
/// ```
#[doc(alias = "hardswish")]
#[track_caller]
pub fn hard_swish_mobilenet<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    named_pointwise(
        "hard_swish_mobilenet",
        x,
        None,
        Pointwise::HARD_SWISH_MOBILENET,
    )
}

/// Computes `clamp(slope * x + offset, min, max)` for each element, with the numbers of `line`.
///
/// # Panics
///
/// Panics if the slope or the offset is not finite, or if `min` is not at most `max`.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// use burn_kindling::{ClippedLinear, clipped_linear};
///
/// # let device = Device::flex();
/// let x = Tensor::<1>::from_floats([-1.0, 2.0, 7.0], &device);
/// let relu6 = clipped_linear(x, ClippedLinear::new(0.0, 6.0));
/// assert_eq!(relu6.into_data().try_to_vec::<f32>().unwrap(), [0.0, 2.0, 6.0]);
/// ```
#[doc(alias = "hard_sigmoid", alias = "hard_tanh", alias = "relu_k")]
#[track_caller]
pub fn clipped_linear<const D: usize>(x: Tensor<D>, line: ClippedLinear) -> Tensor<D> {
    named_pointwise("clipped_linear", x, None, Pointwise::ClippedLinear(line))
}

/// Computes `function(x)`, times `up` if that is given.
#[track_caller]
pub(crate) fn named_pointwise<const D: usize>(
    op: &str,
    x: Tensor<D>,
    up: Option<Tensor<D>>,
    function: Pointwise,
) -> Tensor<D> {
    let (shape, dtype) = (x.dims(), x.dtype());
    require(op, function.check());
    if let Some(up) = &up {
        companion(op, "up", up, &x, &shape);
    }
    if runs_kernels_for(op, &x, &shape) {
        Tensor::from_dispatch(Dispatch::pointwise(x.into_dispatch(), up.into(), function))
    } else {
        crate::backend::direct::run(
            op,
            Activate(function),
            [x.into(), up.into()],
            (shape, dtype),
        )
    }
}
