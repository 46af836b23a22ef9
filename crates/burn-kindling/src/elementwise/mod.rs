//! Scale, bias and the pairwise ops: all one fused kernel forward, and one backward.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::{AsIndex, Tensor};
use cubecl::ir::FloatKind;
use kindling_kernels::Launcher;
use kindling_kernels::elementwise::{BinaryOp, Formula};

use crate::backend::cube_client;
use crate::check::{companion, require, runs_kernels};
use backend::ElementwiseOps;

/// `x * scale + bias`, where the parameters have the shape of `x.dims()[dim..dim + P]`.
///
/// One pass over `x` and the incoming gradient yields all three gradients.
///
/// # Panics
///
/// If `dim` is out of range, or a parameter's shape, type or device does not match.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # let device = Device::flex();
/// let x = Tensor::<2>::from_floats([[1.0, 2.0], [3.0, 4.0]], &device);
/// let scale = Tensor::<1>::from_floats([10.0, 100.0], &device);
/// let bias = Tensor::<1>::from_floats([1.0, 2.0], &device);
/// let by_row = burn_kindling::scale_bias(x, scale, bias, 0);
/// assert_eq!(by_row.into_data().to_vec::<f32>().unwrap(), [11.0, 21.0, 302.0, 402.0]);
/// ```
#[track_caller]
pub fn scale_bias<const D: usize, const P: usize>(
    x: Tensor<D>,
    scale: Tensor<P>,
    bias: Tensor<P>,
    dim: impl AsIndex,
) -> Tensor<D> {
    let formula = per_channel(
        "scale_bias",
        BinaryOp::Mul,
        &x,
        &[("scale", &scale), ("bias", &bias)],
        dim,
    );
    apply("scale_bias", formula, x.dims(), x, Some(scale), Some(bias))
}

/// As [`scale_bias`], with no bias.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # let device = Device::flex();
/// let x = Tensor::<2>::from_floats([[1.0, 2.0]], &device);
/// let by_column = burn_kindling::scale(x, Tensor::<1>::from_floats([10.0, 100.0], &device), -1);
/// assert_eq!(by_column.into_data().to_vec::<f32>().unwrap(), [10.0, 200.0]);
/// ```
#[track_caller]
pub fn scale<const D: usize, const P: usize>(
    x: Tensor<D>,
    scale: Tensor<P>,
    dim: impl AsIndex,
) -> Tensor<D> {
    let formula = per_channel("scale", BinaryOp::Mul, &x, &[("scale", &scale)], dim);
    apply("scale", formula, x.dims(), x, Some(scale), None)
}

/// As [`scale_bias`], with no scale.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # let device = Device::flex();
/// let x = Tensor::<2>::from_floats([[1.0, 2.0]], &device);
/// let shifted = burn_kindling::bias(x, Tensor::<1>::from_floats([10.0, 100.0], &device), 1);
/// assert_eq!(shifted.into_data().to_vec::<f32>().unwrap(), [11.0, 102.0]);
/// ```
#[track_caller]
pub fn bias<const D: usize, const P: usize>(
    x: Tensor<D>,
    bias: Tensor<P>,
    dim: impl AsIndex,
) -> Tensor<D> {
    let formula = per_channel("bias", BinaryOp::Add, &x, &[("bias", &bias)], dim);
    apply("bias", formula, x.dims(), x, Some(bias), None)
}

/// `alpha * x + beta`.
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

/// `op(x, y)` for each pair of elements. `x` and `y` broadcast against each other.
///
/// # Panics
///
/// If the shapes do not broadcast, or the types or devices differ. Also for powers, `Atan2` and the
/// full `LogPoisson` in f64 on wgpu, which cannot compute them.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{BinaryOp, pairwise};
/// # let device = Device::flex();
/// let x = Tensor::<1>::from_floats([1.0, -5.0], &device);
/// let y = Tensor::<1>::from_floats([2.0], &device);
/// assert_eq!(pairwise(x, y, BinaryOp::AbsMax).into_data().to_vec::<f32>().unwrap(), [2.0, -5.0]);
/// ```
#[track_caller]
pub fn pairwise<const D: usize>(x: Tensor<D>, y: Tensor<D>, op: BinaryOp) -> Tensor<D> {
    broadcast("pairwise", Formula::new(op), x, y)
}

/// `then(pairwise(x, y), scalar)` in one kernel. It panics as [`pairwise`] does.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{BinaryOp, pairwise_scalar};
/// # let device = Device::flex();
/// let x = Tensor::<1>::from_floats([1.0, -5.0], &device);
/// let y = Tensor::<1>::from_floats([2.0, 2.0], &device);
/// let relu_of_sum = pairwise_scalar(x, y, BinaryOp::Add, BinaryOp::Max, 0.0);
/// assert_eq!(relu_of_sum.into_data().to_vec::<f32>().unwrap(), [3.0, 0.0]);
/// ```
#[track_caller]
pub fn pairwise_scalar<const D: usize>(
    x: Tensor<D>,
    y: Tensor<D>,
    pairwise: BinaryOp,
    then: BinaryOp,
    scalar: f64,
) -> Tensor<D> {
    let mut formula = Formula::new(pairwise);
    formula.then = Some((then, scalar));
    broadcast("pairwise_scalar", formula, x, y)
}

#[track_caller]
fn broadcast<const D: usize>(
    name: &str,
    formula: Formula,
    x: Tensor<D>,
    y: Tensor<D>,
) -> Tensor<D> {
    let y_shape = y.dims();
    companion(name, "y", &y, &x, &y_shape);
    let shape = require(name, formula.output_shape(&x.dims(), Some(&y_shape)));
    let shape = std::array::from_fn(|dim| shape[dim]);
    apply(name, formula, shape, x, Some(y), None)
}

#[track_caller]
fn per_channel<const D: usize, const P: usize>(
    name: &str,
    op: BinaryOp,
    x: &Tensor<D>,
    parameters: &[(&str, &Tensor<P>)],
    dim: impl AsIndex,
) -> Formula {
    let shape = x.dims();
    let Some(first) = dim.try_dim_index(D).ok().filter(|first| first + P <= D) else {
        panic!("{name}: parameters of {P} dims do not fit shape {shape:?} from dim {dim:?}");
    };
    for (argument, parameter) in parameters {
        companion(name, argument, parameter, x, &shape[first..first + P]);
    }
    let mut formula = Formula::new(op);
    formula.dim = first;
    formula
}

/// `shape` is that of the result.
#[track_caller]
fn apply<const D: usize, const P: usize>(
    name: &str,
    formula: Formula,
    shape: [usize; D],
    x: Tensor<D>,
    y: Option<Tensor<P>>,
    z: Option<Tensor<P>>,
) -> Tensor<D> {
    if !runs_kernels(name, &x, shape.iter().product()) {
        return stock::apply(&formula, shape, x, y, z);
    }
    if x.dtype().size() == 8
        && let Some(client) = cube_client(&x.device())
    {
        require(
            name,
            formula.check_supported(&Launcher::new(&client), FloatKind::F64.into()),
        );
    }
    let x = x.into_dispatch();
    Tensor::from_dispatch(Dispatch::elementwise(x, y.into(), z.into(), formula))
}
