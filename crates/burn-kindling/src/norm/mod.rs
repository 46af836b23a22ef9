//! The tail of an encoder block: bias, activation, layer norm, dropout and residual, as one op.
//! The plain norms, which share its kernels, are in `plain`.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod options;
mod plain;
mod row;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::Tensor;

use crate::check::{companion, parameter, require, runs_kernels_for};
use crate::stock::widen;
use backend::{NormOps, Operands};
pub use options::NormOptions;
pub use plain::*;

const OP: &str = "activation_norm";

/// Computes `residual + dropout(layer_norm(activation(x + bias)))` in one pass over memory.
///
/// | Argument | Shape | Meaning |
/// |---|---|---|
/// | `x` | `[rows, pieces * width]` | The input. Every activation but maxout has one piece. |
/// | `bias` | `[pieces * width]` | Added to each row before the activation. |
/// | `gamma`, `beta` | `[width]` | The scale and the shift of the layer norm. |
/// | `residual` | `[rows, width]` | Added last, if given. The result has this shape too. |
///
/// Dropout applies whenever `options` asks for it, so leave it at 0 for inference. Its mask comes
/// from the device's random seed. The parameters may stay f32 beside an f16 or bf16 `x`.
///
/// # Panics
///
/// Panics if a shape, type or device does not match, if an option is out of range, or if `x` has
/// more than 65,536 columns.
///
/// # Examples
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
/// assert_eq!(normalised.into_data().try_to_vec::<f32>().unwrap(), [-1.0, 1.0]);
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
    named_activation_norm(OP, x, [bias, gamma, beta], residual, options)
}

#[track_caller]
pub(crate) fn named_activation_norm(
    op: &str,
    x: Tensor<2>,
    [bias, gamma, beta]: [Tensor<1>; 3],
    residual: Option<Tensor<2>>,
    options: NormOptions,
) -> Tensor<2> {
    let spec = options.spec();
    let shape = require(op, spec.output_shape(&x.dims()));
    parameter(op, "bias", &bias, &x, &x.dims()[1..]);
    parameter(op, "gamma", &gamma, &x, &shape[1..]);
    parameter(op, "beta", &beta, &x, &shape[1..]);
    if let Some(residual) = &residual {
        companion(op, "residual", residual, &x, &shape);
    }
    if !runs_kernels_for(op, &x, &shape) {
        return stock::activation_norm(op, x, [bias, gamma, beta], residual, spec);
    }
    // The kernels take all three parameters in one type.
    let alike = bias.dtype() == gamma.dtype() && beta.dtype() == gamma.dtype();
    let [bias, gamma, beta] = [bias, gamma, beta].map(|own| if alike { own } else { widen(own) });
    let seed = (spec.dropout > 0.0).then(|| crate::random::seed(&x.device()));
    let operands = Operands {
        bias: bias.into_dispatch(),
        gamma: gamma.into_dispatch(),
        beta: beta.into_dispatch(),
        residual: residual.into(),
        seed: seed.into(),
    };
    Tensor::from_dispatch(Dispatch::activation_norm(x.into_dispatch(), operands, spec))
}
