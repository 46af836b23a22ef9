//! Scale and bias for each channel, and fused binary ops.
//!
//! [`scale_bias`] multiplies a tensor by one parameter and adds another, where both run along a dim
//! of your choice. [`scale`] and [`bias`] are its two halves, and [`affine`] does the same with two
//! plain numbers. Their gain is in training, where one pass over the data gives the gradients of
//! the input and of both parameters.
//!
//! [`pairwise`] applies any [`BinaryOp`] to two tensors, and [`pairwise_scalar`] follows that with
//! a second op against a number. Burn's Fusion merges its own element-wise ops about as well, so
//! use these for an op that Burn lacks, or to choose the op from a config. In training, a sum or a
//! difference of two large tensors of one shape is left to Fusion, which does that better.
//!
//! # Examples
//!
//! Each of this image's two channels gets its own scale and bias. The result is then added to the
//! image and clamped at zero, in one kernel.
//!
//! ```
//! use burn::tensor::{Device, Tensor};
//! use burn_kindling::elementwise::{BinaryOp, pairwise_scalar, scale_bias};
//!
//! let device = Device::flex();
//! // The shape is [batch, channels, height, width], so the channels are dim 1.
//! let image = Tensor::<4>::from_floats([[[[1.0, 2.0]], [[3.0, 4.0]]]], &device);
//! let scale = Tensor::<1>::from_floats([10.0, -2.0], &device);
//! let bias = Tensor::<1>::from_floats([0.5, 3.5], &device);
//! let scaled = scale_bias(image.clone(), scale, bias, 1);
//! assert_eq!(scaled.to_data().try_to_vec::<f32>()?, [10.5, 20.5, -2.5, -4.5]);
//!
//! let merged = pairwise_scalar(image, scaled, BinaryOp::Add, BinaryOp::Max, 0.0);
//! assert_eq!(merged.into_data().try_to_vec::<f32>()?, [11.5, 22.5, 0.5, 0.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod linear;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::{AsIndex, Tensor};
use cubecl::ir::FloatKind;
use kindling_kernels::Launcher;
use kindling_kernels::elementwise::Formula;
pub use kindling_kernels::elementwise::{BinaryOp, Condition};

use crate::backend::cube_client;
use crate::check::{self, companion, dims, require, runs_kernels_for};
use crate::stock::alike;
use backend::ElementwiseOps;

/// Computes `x * scale + bias`, with a scale and a bias for each channel.
///
/// The two parameters line up with `x` from `dim` on, so they have the shape
/// `x.dims()[dim..dim + P]`. They are repeated along all other dims. A negative `dim` counts from
/// the last. The backward pass finds all three gradients in one pass over `x` and the incoming
/// gradient. The parameters may stay f32 beside an f16 or bf16 `x`.
///
/// # Panics
///
/// Panics if `dim` is out of range, or if a parameter's shape, type or device does not match `x`.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # let device = Device::flex();
/// let x = Tensor::<2>::from_floats([[1.0, 2.0], [3.0, 4.0]], &device);
/// let scale = Tensor::<1>::from_floats([10.0, 100.0], &device);
/// let bias = Tensor::<1>::from_floats([1.0, 2.0], &device);
/// let by_row = burn_kindling::scale_bias(x, scale, bias, 0);
/// assert_eq!(by_row.into_data().try_to_vec::<f32>().unwrap(), [11.0, 21.0, 302.0, 402.0]);
/// ```
#[track_caller]
pub fn scale_bias<const D: usize, const P: usize>(
    x: Tensor<D>,
    scale: Tensor<P>,
    bias: Tensor<P>,
    dim: impl AsIndex,
) -> Tensor<D> {
    named_scale_bias("scale_bias", x, scale, Some(bias), dim)
}

/// Computes `x * scale`, where `scale` lines up with `x` from `dim` on, as in [`scale_bias`].
///
/// # Panics
///
/// Panics if `dim` is out of range, or if the shape, type or device of `scale` does not match `x`.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # let device = Device::flex();
/// let x = Tensor::<2>::from_floats([[1.0, 2.0]], &device);
/// let by_column = burn_kindling::scale(x, Tensor::<1>::from_floats([10.0, 100.0], &device), -1);
/// assert_eq!(by_column.into_data().try_to_vec::<f32>().unwrap(), [10.0, 200.0]);
/// ```
#[track_caller]
pub fn scale<const D: usize, const P: usize>(
    x: Tensor<D>,
    scale: Tensor<P>,
    dim: impl AsIndex,
) -> Tensor<D> {
    named_scale_bias("scale", x, scale, None, dim)
}

/// Computes `x + bias`, where `bias` lines up with `x` from `dim` on, as in [`scale_bias`].
///
/// # Panics
///
/// Panics if `dim` is out of range, or if the shape, type or device of `bias` does not match `x`.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # let device = Device::flex();
/// let x = Tensor::<2>::from_floats([[1.0, 2.0]], &device);
/// let shifted = burn_kindling::bias(x, Tensor::<1>::from_floats([10.0, 100.0], &device), 1);
/// assert_eq!(shifted.into_data().try_to_vec::<f32>().unwrap(), [11.0, 102.0]);
/// ```
#[track_caller]
pub fn bias<const D: usize, const P: usize>(
    x: Tensor<D>,
    bias: Tensor<P>,
    dim: impl AsIndex,
) -> Tensor<D> {
    named_bias("bias", x, bias, dim)
}

/// Computes `alpha * x + beta` for each element of `x`.
///
/// ```
/// # let device = burn::tensor::Device::flex();
/// let x = burn::tensor::Tensor::<1>::from_floats([3.0], &device);
/// assert_eq!(burn_kindling::affine(x, 2.0, 1.0).into_scalar::<f32>(), 7.0);
/// ```
#[track_caller]
pub fn affine<const D: usize>(x: Tensor<D>, alpha: f64, beta: f64) -> Tensor<D> {
    let mut formula = Formula::new(BinaryOp::Axpy { alpha });
    formula.constant = beta;
    apply::<D, D>("affine", formula, x.dims(), x, None, None)
}

/// Applies `op` to each pair of elements from `x` and `y`.
///
/// The two tensors broadcast against each other: along each dim they have the same size, or one of
/// them has size 1.
///
/// # Panics
///
/// Panics if the shapes do not broadcast, if the types or devices differ, or if the result is [too
/// large](crate#limits). On wgpu it also panics for the powers, `Atan2` and the full `LogPoisson`
/// in f64, which wgpu cannot compute.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{BinaryOp, pairwise};
/// # let device = Device::flex();
/// let x = Tensor::<1>::from_floats([1.0, -5.0], &device);
/// let y = Tensor::<1>::from_floats([2.0], &device);
/// assert_eq!(pairwise(x, y, BinaryOp::AbsMax).into_data().try_to_vec::<f32>().unwrap(), [2.0, -5.0]);
/// ```
#[track_caller]
pub fn pairwise<const D: usize>(x: Tensor<D>, y: Tensor<D>, op: BinaryOp) -> Tensor<D> {
    named_pairwise("pairwise", x, y, op, None)
}

/// Applies the op `pairwise` to `x` and `y`, and then applies the op `then` to that result and
/// `scalar`, all in one kernel.
///
/// # Panics
///
/// Panics in the same cases as [`pairwise`].
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{BinaryOp, pairwise_scalar};
/// # let device = Device::flex();
/// let x = Tensor::<1>::from_floats([1.0, -5.0], &device);
/// let y = Tensor::<1>::from_floats([2.0, 2.0], &device);
/// let relu_of_sum = pairwise_scalar(x, y, BinaryOp::Add, BinaryOp::Max, 0.0);
/// assert_eq!(relu_of_sum.into_data().try_to_vec::<f32>().unwrap(), [3.0, 0.0]);
/// ```
#[track_caller]
pub fn pairwise_scalar<const D: usize>(
    x: Tensor<D>,
    y: Tensor<D>,
    pairwise: BinaryOp,
    then: BinaryOp,
    scalar: f64,
) -> Tensor<D> {
    named_pairwise("pairwise_scalar", x, y, pairwise, Some((then, scalar)))
}

#[track_caller]
pub(crate) fn named_pairwise<const D: usize>(
    name: &str,
    x: Tensor<D>,
    y: Tensor<D>,
    op: BinaryOp,
    then: Option<(BinaryOp, f64)>,
) -> Tensor<D> {
    let mut formula = Formula::new(op);
    formula.then = then;
    let y_shape = y.dims();
    companion(name, "y", &y, &x, &y_shape);
    let shape = require(name, formula.output_shape(&x.dims(), Some(&y_shape)));
    let shape = std::array::from_fn(|dim| shape[dim]);
    if linear::suits_fusion(&formula, &x, &y) && runs_kernels_for(name, &x, &shape) {
        return linear::through_fusion(&formula, x, y);
    }
    apply(name, formula, shape, x, Some(y), None)
}

#[track_caller]
pub(crate) fn named_scale_bias<const D: usize, const P: usize>(
    name: &str,
    x: Tensor<D>,
    scale: Tensor<P>,
    bias: Option<Tensor<P>>,
    dim: impl AsIndex,
) -> Tensor<D> {
    let formula = per_channel(name, BinaryOp::Mul, &x, ("scale", &scale), dim);
    if let Some(bias) = &bias {
        check::parameter(name, "bias", bias, &x, &scale.dims());
    }
    let (scale, bias) = alike(scale, bias);
    apply(name, formula, x.dims(), x, Some(scale), bias)
}

#[track_caller]
pub(crate) fn named_bias<const D: usize, const P: usize>(
    name: &str,
    x: Tensor<D>,
    bias: Tensor<P>,
    dim: impl AsIndex,
) -> Tensor<D> {
    let formula = per_channel(name, BinaryOp::Add, &x, ("bias", &bias), dim);
    apply(name, formula, x.dims(), x, Some(bias), None)
}

/// The formula for `op` between `x` and a parameter that lines up with it from `dim` on.
#[track_caller]
fn per_channel<const D: usize, const P: usize>(
    name: &str,
    op: BinaryOp,
    x: &Tensor<D>,
    (argument, parameter): (&str, &Tensor<P>),
    dim: impl AsIndex,
) -> Formula {
    let shape = x.dims();
    let Some(first) = dims::resolve(dim, &shape)
        .ok()
        .filter(|first| first + P <= D)
    else {
        panic!("{name}: parameters of {P} dims do not fit shape {shape:?} from dim {dim:?}");
    };
    check::parameter(name, argument, parameter, x, &shape[first..first + P]);
    let mut formula = Formula::new(op);
    formula.dim = first;
    formula
}

/// `shape` is that of the result.
#[track_caller]
fn apply<const D: usize, const P: usize>(
    name: &str,
    mut formula: Formula,
    shape: [usize; D],
    x: Tensor<D>,
    y: Option<Tensor<P>>,
    z: Option<Tensor<P>>,
) -> Tensor<D> {
    if !runs_kernels_for(name, &x, &shape) {
        return stock::apply(name, &formula, shape, x, y, z);
    }
    if x.dtype().size() == 8
        && let Some(client) = cube_client(&x.device())
    {
        require(
            name,
            formula.check_supported(&Launcher::new(&client), FloatKind::F64.into()),
        );
    }
    formula.f32_parameters = y.as_ref().is_some_and(|y| y.dtype() != x.dtype());
    let x = x.into_dispatch();
    Tensor::from_dispatch(Dispatch::elementwise(x, y.into(), z.into(), formula))
}
