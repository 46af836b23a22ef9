//! The tail of an encoder block: bias, activation, layer norm, dropout and residual, as one op.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod options;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::{DType, Distribution, Tensor};

use crate::check::{companion, require, runs_kernels};
use backend::{NormOps, Operands};
pub use options::NormOptions;

const OP: &str = "activation_norm";

/// `residual + dropout(layer_norm(activation(x + bias)))`, in one kernel forward and one pass backward.
///
/// `x` is `[rows, pieces * width]`, where mish has one piece, and `bias` is one such row. `gamma` and
/// `beta`, the norm's scale and shift, are `[width]`. `residual` and the result are `[rows, width]`.
///
/// Dropout applies whenever `options` asks for it. Its mask follows the device's seed.
///
/// # Panics
///
/// If the shapes, types or devices do not fit, an option is out of range, or `x` has more than
/// 65,536 columns.
///
/// ```
/// use burn::tensor::Tensor;
/// use burn_kindling::{Activation, NormOptions, activation_norm};
///
/// # let device = burn::tensor::Device::flex();
/// let x = Tensor::<2>::from_floats([[1.0, 5.0, 7.0, 2.0]], &device);
/// let bias = Tensor::zeros([4], &device);
/// let (gamma, beta) = (Tensor::ones([2], &device), Tensor::zeros([2], &device));
/// let options = NormOptions::new(Activation::Maxout { pieces: 2 }).with_epsilon(0.0);
/// let normalised = activation_norm(x, bias, gamma, beta, None, options);
/// assert_eq!(normalised.into_data().to_vec::<f32>().unwrap(), [-1.0, 1.0]);
/// ```
#[track_caller]
pub fn activation_norm(
    x: Tensor<2>,
    bias: Tensor<1>,
    gamma: Tensor<1>,
    beta: Tensor<1>,
    residual: Option<Tensor<2>>,
    options: NormOptions,
) -> Tensor<2> {
    let spec = options.spec();
    let shape = require(OP, spec.output_shape(&x.dims()));
    companion(OP, "bias", &bias, &x, &x.dims()[1..]);
    companion(OP, "gamma", &gamma, &x, &shape[1..]);
    companion(OP, "beta", &beta, &x, &shape[1..]);
    if let Some(residual) = &residual {
        companion(OP, "residual", residual, &x, &shape);
    }
    if !runs_kernels(OP, &x, 0) {
        return stock::activation_norm(x, [bias, gamma, beta], residual, &spec);
    }
    let seed = (spec.dropout > 0.0)
        .then(|| Tensor::<1>::random([2], Distribution::Default, (&x.device(), DType::F32)));
    let operands = Operands {
        bias: bias.into_dispatch(),
        gamma: gamma.into_dispatch(),
        beta: beta.into_dispatch(),
        residual: residual.into(),
        seed: seed.into(),
    };
    Tensor::from_dispatch(Dispatch::activation_norm(x.into_dispatch(), operands, spec))
}
