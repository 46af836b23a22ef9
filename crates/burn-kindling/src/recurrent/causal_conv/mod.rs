//! The causal convolution of each channel along its segment.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::Tensor;
use kindling_kernels::recurrent::CausalConv;

use super::from_dispatch;
use crate::Segments;
use crate::backend::direct;
use crate::check::types::widened;
use crate::check::{other_result, parameter, require, runs_ragged_kernels};
use crate::stock::widen;
use backend::{CausalConvOps, Operands};

const OP: &str = "causal_conv1d";

/// The tensors and options of a [`causal_conv1d`], whose example uses them all.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CausalConvInput {
    x: Tensor<2>,
    weight: Tensor<2>,
    bias: Option<Tensor<1>>,
    initial: Option<Tensor<3>>,
    silu: bool,
}

impl CausalConvInput {
    /// Convolves `x`, of shape `[rows, width]`, with `weight`, of shape `[width, taps]`. The last
    /// tap weighs the row itself, and the others the rows before it.
    pub fn new(x: Tensor<2>, weight: Tensor<2>) -> Self {
        Self {
            x,
            weight,
            bias: None,
            initial: None,
            silu: false,
        }
    }

    /// Adds `bias`, of shape `[width]`, to every row.
    pub fn with_bias(mut self, bias: Tensor<1>) -> Self {
        self.bias = Some(bias);
        self
    }

    /// Passes the result through SiLU, which is `y * sigmoid(y)`.
    pub fn with_silu(mut self, silu: bool) -> Self {
        self.silu = silu;
        self
    }

    /// Puts these rows before each segment, instead of zeros. `initial` has shape
    /// `[segments, taps - 1, width]`, with the oldest row first.
    pub fn with_initial(mut self, initial: Tensor<3>) -> Self {
        self.initial = Some(initial);
        self
    }
}

/// Convolves each channel with its own taps, looking only backwards within each segment.
///
/// Row `t` of the result is `bias + sum_j weight[j] * x[t - (taps - 1) + j]`. The second result is
/// each segment's [final state](crate::recurrences), which is its last `taps - 1` inputs, and has
/// shape `[segments, taps - 1, width]`.
///
/// # Panics
///
/// Panics if there are no taps or more than 16, if `segments` does not have exactly the rows of
/// `x`, or if the shapes, types or devices of the tensors do not match.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{CausalConvInput, Segments, causal_conv1d};
/// # let device = Device::flex();
/// let x = Tensor::from_floats([[5.0]], &device);
/// let input = CausalConvInput::new(x, Tensor::from_floats([[1.0, 2.0, 3.0]], &device))
///     .with_bias(Tensor::from_floats([100.0], &device))
///     .with_initial(Tensor::from_floats([[[10.0], [20.0]]], &device))
///     .with_silu(true);
/// let (y, state) = causal_conv1d(input, &Segments::single(1, &device));
/// assert_eq!(y.into_scalar::<f32>(), 165.0);
/// assert_eq!(state.into_data().try_to_vec::<f32>()?, [20.0, 5.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "CausalConvWithState", alias = "causal_conv1d_update")]
#[track_caller]
pub fn causal_conv1d(input: CausalConvInput, segments: &Segments) -> (Tensor<2>, Tensor<3>) {
    named_causal_conv1d(OP, input, segments)
}

#[track_caller]
pub(crate) fn named_causal_conv1d(
    op: &str,
    input: CausalConvInput,
    segments: &Segments,
) -> (Tensor<2>, Tensor<3>) {
    let CausalConvInput {
        x,
        weight,
        bias,
        initial,
        silu,
    } = input;
    let (shape, dtype) = (x.dims(), x.dtype());
    let state_shape = CausalConv::state_shape(&shape, &weight.dims(), &segments.counts());
    let state_shape @ [_, history, width] = require(op, state_shape);
    parameter(op, "weight", &weight, &x, &weight.dims());
    if let Some(bias) = &bias {
        parameter(op, "bias", bias, &x, &[width]);
    }
    if let Some(initial) = &initial {
        parameter(op, "initial", initial, &x, &state_shape);
    }
    let accelerated = runs_ragged_kernels(op, &x, segments, &shape);
    other_result(op, &x.device(), widened(dtype), &state_shape);
    if !accelerated {
        let loops = stock::CausalConv {
            segments: segments.clone(),
            width,
            history,
            silu,
        };
        let inputs = [x.into(), weight.into(), bias.into(), initial.into()];
        return direct::run_pair(
            op,
            loops,
            inputs,
            (shape, dtype),
            (state_shape, widened(dtype)),
        );
    }
    let operands = Operands {
        x: x.into_dispatch(),
        weight: widen(weight).into_dispatch(),
        bias: bias.map(widen).into(),
        initial: initial.map(widen).into(),
    };
    from_dispatch(Dispatch::causal_conv1d(
        operands,
        segments.bounds(),
        silu,
        state_shape,
    ))
}
