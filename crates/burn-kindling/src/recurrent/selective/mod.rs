//! Mamba's selective scan.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::Tensor;
use kindling_kernels::recurrent::Selective;

use super::from_dispatch;
use crate::Segments;
use crate::backend::direct;
use crate::check::types::widened;
use crate::check::{
    addressable, companion, element_count, other_result, parameter, require, runs_ragged_kernels,
};
use crate::stock::widen;
use backend::{Operands, SelectiveOps};

const OP: &str = "selective_scan";

/// The tensors and options of a [`selective_scan`].
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, SelectiveInput, selective_scan};
/// # let device = Device::flex();
/// let number = |value: f32| Tensor::<2>::from_floats([[value]], &device);
/// let input = SelectiveInput::new(number(2.0), number(25.0), number(0.0), number(1.0), number(1.0))
///     .with_delta_bias(Tensor::from_floats([5.0], &device))
///     .with_softplus(true)
///     .with_initial(Tensor::from_floats([[[1.0]]], &device))
///     .with_skip(Tensor::from_floats([4.0], &device))
///     .with_gate(number(100.0));
/// let (y, state) = selective_scan(input, &Segments::single(1, &device));
/// assert_eq!(state.into_scalar::<f32>(), 1.0 + 30.0 * 2.0);
/// assert_eq!(y.into_scalar::<f32>(), (61.0 + 4.0 * 2.0) * 100.0);
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SelectiveInput {
    x: Tensor<2>,
    delta: Tensor<2>,
    a: Tensor<2>,
    b: Tensor<2>,
    c: Tensor<2>,
    skip: Option<Tensor<1>>,
    gate: Option<Tensor<2>>,
    delta_bias: Option<Tensor<1>>,
    initial: Option<Tensor<3>>,
    softplus: bool,
}

impl SelectiveInput {
    /// Scans `x`, of shape `[rows, width]`, with `n` states for each channel.
    ///
    /// `delta` is the time step of each element of `x`. `a`, of shape `[width, n]`, is the rate at
    /// which each state grows, and is usually negative. `b` and `c`, of shape `[rows, n]`, say how
    /// much of each row goes into each state, and how much of each state comes out.
    pub fn new(x: Tensor<2>, delta: Tensor<2>, a: Tensor<2>, b: Tensor<2>, c: Tensor<2>) -> Self {
        Self {
            x,
            delta,
            a,
            b,
            c,
            skip: None,
            gate: None,
            delta_bias: None,
            initial: None,
            softplus: false,
        }
    }

    /// Adds `skip * x` to the result. `skip` has shape `[width]`, and is Mamba's `D`.
    pub fn with_skip(mut self, skip: Tensor<1>) -> Self {
        self.skip = Some(skip);
        self
    }

    /// Multiplies the result by the SiLU of `gate`, which has the shape of `x`, and is Mamba's `z`.
    pub fn with_gate(mut self, gate: Tensor<2>) -> Self {
        self.gate = Some(gate);
        self
    }

    /// Adds `delta_bias`, of shape `[width]`, to every row of `delta`.
    pub fn with_delta_bias(mut self, delta_bias: Tensor<1>) -> Self {
        self.delta_bias = Some(delta_bias);
        self
    }

    /// Takes the softplus of each time step, after its bias, so that it is positive.
    pub fn with_softplus(mut self, softplus: bool) -> Self {
        self.softplus = softplus;
        self
    }

    /// Starts each segment from these states instead of zeros. `initial` has shape
    /// `[segments, width, n]`.
    pub fn with_initial(mut self, initial: Tensor<3>) -> Self {
        self.initial = Some(initial);
        self
    }
}

/// Runs the selective scan of Gu and Dao's Mamba along each segment.
///
/// Each channel has `n` states. At each row, with `d` its time step, every state becomes
/// `h = exp(d * a) * h + d * x * b`, and the result is the sum of `h * c` over the channel's
/// states. The second result is each segment's [final states](crate::recurrences), of shape
/// `[segments, width, n]`. No pass stores the states of every row.
///
/// # Panics
///
/// Panics if `n` is 0 or more than 256, if `segments` does not have exactly the rows of `x`, or if
/// the shapes, types or devices of the tensors do not match.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, SelectiveInput, selective_scan};
/// # let device = Device::flex();
/// let ones = || Tensor::<2>::ones([3, 1], &device);
/// // At this rate, each step of 1 halves the state.
/// let a = Tensor::from_floats([[0.5f32.ln()]], &device);
/// let input = SelectiveInput::new(ones(), ones(), a, ones(), ones());
/// let (y, states) = selective_scan(input, &Segments::from_lengths(&[2, 1], &device)?);
/// assert_eq!(y.into_data().try_to_vec::<f32>()?, [1.0, 1.5, 1.0]);
/// assert_eq!(states.into_data().try_to_vec::<f32>()?, [1.5, 1.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "selective_scan_fn", alias = "selective_state_update")]
#[track_caller]
pub fn selective_scan(input: SelectiveInput, segments: &Segments) -> (Tensor<2>, Tensor<3>) {
    named_selective_scan(OP, input, segments)
}

#[track_caller]
pub(crate) fn named_selective_scan(
    op: &str,
    input: SelectiveInput,
    segments: &Segments,
) -> (Tensor<2>, Tensor<3>) {
    let SelectiveInput {
        x,
        delta,
        a,
        b,
        c,
        skip,
        gate,
        delta_bias,
        initial,
        softplus,
    } = input;
    let (shape, dtype) = (x.dims(), x.dtype());
    let state_shape = Selective::state_shape(&shape, &a.dims(), &segments.counts());
    let state_shape @ [_, width, states] = require(op, state_shape);
    companion(op, "delta", &delta, &x, &shape);
    parameter(op, "a", &a, &x, &[width, states]);
    companion(op, "b", &b, &x, &[shape[0], states]);
    companion(op, "c", &c, &x, &[shape[0], states]);
    if let Some(gate) = &gate {
        companion(op, "gate", gate, &x, &shape);
    }
    for (name, vector) in [("skip", &skip), ("delta_bias", &delta_bias)] {
        if let Some(vector) = vector {
            parameter(op, name, vector, &x, &[width]);
        }
    }
    if let Some(initial) = &initial {
        parameter(op, "initial", initial, &x, &state_shape);
    }
    let accelerated = runs_ragged_kernels(op, &x, segments, &shape);
    other_result(op, &x.device(), widened(dtype), &state_shape);
    if !accelerated {
        let loops = stock::Selective {
            segments: segments.clone(),
            width,
            states,
            softplus,
        };
        let [x, delta, a, b, c] = [x, delta, a, b, c].map(direct::Input::from);
        let inputs = [
            x,
            delta,
            a,
            b,
            c,
            skip.into(),
            gate.into(),
            delta_bias.into(),
            initial.into(),
        ];
        return direct::run_pair(
            op,
            loops,
            inputs,
            (shape, dtype),
            (state_shape, widened(dtype)),
        );
    }
    // `b` and `c` may be views that are larger than `x`.
    addressable(op, &x.device(), element_count(op, &b.dims()));
    let operands = Operands {
        x: x.into_dispatch(),
        delta: delta.into_dispatch(),
        a: widen(a).into_dispatch(),
        b: b.into_dispatch(),
        c: c.into_dispatch(),
        skip: skip.map(widen).into(),
        gate: gate.into(),
        delta_bias: delta_bias.map(widen).into(),
        initial: initial.map(widen).into(),
    };
    from_dispatch(Dispatch::selective_scan(
        operands,
        segments.bounds(),
        softplus,
        state_shape,
    ))
}
