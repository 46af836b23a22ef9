//! The linear recurrence, with its gates given or worked out from logits.

mod backend;
#[cfg(feature = "_cube")]
mod cube;

use burn::backend::Dispatch;
use burn::tensor::Tensor;
use kindling_kernels::scan::{Gating, initial_shape};

use super::params::{Restarts, ScanParams};
use super::{ScanOptions, stock};
use crate::Segments;
use crate::check::{addressable, companion, require, runs_kernels_for};
use backend::RecurrenceOps;

/// Computes every state of the recurrence `h[t] = gates[t] * h[t - 1] + inputs[t]`.
///
/// `gates`, `inputs` and the result all have one shape, and `options` says along which dims the
/// steps run. In reverse, each state comes from `h[t + 1]`, which gives discounted returns or
/// [advantage estimates](crate::scans#examples) in one call. With exclusive options, the result
/// holds the state before each step instead of after it.
///
/// The state before the first step is `initial`, or zero if that is `None`. It has the shape of
/// `inputs`, except along the scanned dims, where its size is 1 or, with segments, the number of
/// segments. It gets a gradient too.
///
/// A gate of exactly zero forgets the state, even if that is infinite or NaN.
///
/// # Panics
///
/// Panics if `options` do not suit the tensors, as for [`scan`](crate::scan()), or if the shapes,
/// types or devices of the tensors do not match.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{ScanOptions, linear_recurrence};
/// # let device = Device::flex();
/// let gates = Tensor::<1>::from_floats([0.5, 0.5, 0.0], &device);
/// let inputs = Tensor::<1>::from_floats([1.0, 1.0, 1.0], &device);
/// let initial = Tensor::<1>::from_floats([4.0], &device);
/// let states = linear_recurrence(gates, inputs, Some(initial), ScanOptions::dim(0));
/// assert_eq!(states.into_data().try_to_vec::<f32>().unwrap(), [3.0, 2.5, 1.0]);
/// ```
#[track_caller]
pub fn linear_recurrence<const D: usize>(
    gates: Tensor<D>,
    inputs: Tensor<D>,
    initial: Option<Tensor<D>>,
    options: ScanOptions,
) -> Tensor<D> {
    named_recurrence(
        "linear_recurrence",
        Gating::Given,
        gates,
        inputs,
        initial,
        options,
    )
}

/// Computes every state of `h[t] = (1 - z[t]) * h[t - 1] + z[t] * inputs[t]`, where `z` is the
/// sigmoid of `logits`.
///
/// Each step moves the state part of the way towards its input, as a minimal GRU does. The gates
/// are worked out inside the kernels, so they are never stored. `initial` and `options` mean what
/// they do for [`linear_recurrence`].
///
/// # Panics
///
/// Panics in the same cases as [`linear_recurrence`].
///
/// # Examples
///
/// ```
/// use burn::tensor::Tensor;
/// use burn_kindling::{ScanOptions, gated_recurrence};
///
/// # let device = burn::tensor::Device::flex();
/// let inputs = Tensor::<1>::from_floats([4.0, 4.0], &device);
/// let states = gated_recurrence(inputs.zeros_like(), inputs, None, ScanOptions::dim(0));
/// assert_eq!(states.into_data().try_to_vec::<f32>().unwrap(), [2.0, 3.0]);
/// ```
#[track_caller]
pub fn gated_recurrence<const D: usize>(
    logits: Tensor<D>,
    inputs: Tensor<D>,
    initial: Option<Tensor<D>>,
    options: ScanOptions,
) -> Tensor<D> {
    named_recurrence(
        "gated_recurrence",
        Gating::Logits,
        logits,
        inputs,
        initial,
        options,
    )
}

#[track_caller]
pub(crate) fn named_recurrence<const D: usize>(
    op: &str,
    gating: Gating,
    gates: Tensor<D>,
    inputs: Tensor<D>,
    initial: Option<Tensor<D>>,
    options: ScanOptions,
) -> Tensor<D> {
    let first = match gating {
        Gating::Given => "gates",
        Gating::Logits => "logits",
    };
    let params = ScanParams::checked(op, &inputs, &options);
    let segments = options.segments.as_ref();
    companion(op, first, &gates, &inputs, &inputs.dims());
    if let Some(initial) = &initial {
        let shape = require(
            op,
            initial_shape(&inputs.dims(), &params.dims, segments.map(Segments::counts)),
        );
        companion(op, "initial", initial, &inputs, &shape);
        addressable(op, &inputs.device(), shape.iter().product());
    }
    if !runs_kernels_for(op, &inputs, &inputs.dims()) {
        return stock::linear_recurrence(op, gates, inputs, initial, gating, &params, segments);
    }
    let (gates, inputs) = (gates.into_dispatch(), inputs.into_dispatch());
    Tensor::from_dispatch(Dispatch::linear_recurrence(
        gates,
        inputs,
        initial.into(),
        Restarts::at(segments),
        gating,
        params,
    ))
}
