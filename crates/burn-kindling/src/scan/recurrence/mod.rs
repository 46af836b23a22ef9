//! The linear recurrence, with its gates given or worked out from logits.

mod backend;
#[cfg(feature = "_cube")]
mod cube;

use burn::backend::Dispatch;
use burn::tensor::Tensor;
use kindling_kernels::scan::{Gating, initial_shape};

use super::course::{Course, Restarts};
use super::{ScanOptions, stock};
use crate::Segments;
use crate::check::{companion, require, runs_kernels};
use backend::RecurrenceOps;

/// `h[t] = gates[t] * h[t - 1] + inputs[t]` or, in reverse, `h[t] = gates[t] * h[t + 1] + inputs[t]`.
///
/// The state before the first step is `initial`, or zero. `initial` has the shape of `inputs`, but
/// size 1 along the scanned dims or, with segments, one entry for each. An exclusive scan gives the
/// state before each step. A gate of zero forgets the state, even an infinite one.
///
/// # Panics
///
/// As [`scan`](crate::scan()) does, and if the tensors' shapes, types or devices do not match.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{ScanOptions, linear_recurrence};
/// # let device = Device::flex();
/// let gates = Tensor::<1>::from_floats([0.5, 0.5, 0.0], &device);
/// let inputs = Tensor::<1>::from_floats([1.0, 1.0, 1.0], &device);
/// let initial = Tensor::<1>::from_floats([4.0], &device);
/// let states = linear_recurrence(gates, inputs, Some(initial), ScanOptions::dim(0));
/// assert_eq!(states.into_data().to_vec::<f32>().unwrap(), [3.0, 2.5, 1.0]);
/// ```
#[track_caller]
pub fn linear_recurrence<const D: usize>(
    gates: Tensor<D>,
    inputs: Tensor<D>,
    initial: Option<Tensor<D>>,
    options: ScanOptions,
) -> Tensor<D> {
    recurrence(Gating::Given, gates, inputs, initial, options)
}

/// `h[t] = (1 - z[t]) * h[t - 1] + z[t] * inputs[t]`, where `z` is the sigmoid of `logits`.
///
/// It is [`linear_recurrence`] with the gates worked out in its kernels, so they are never stored.
///
/// # Panics
///
/// As [`linear_recurrence`] does.
///
/// ```
/// use burn::tensor::Tensor;
/// use burn_kindling::{ScanOptions, gated_recurrence};
///
/// # let device = burn::tensor::Device::flex();
/// let inputs = Tensor::<1>::from_floats([4.0, 4.0], &device);
/// let states = gated_recurrence(inputs.zeros_like(), inputs, None, ScanOptions::dim(0));
/// assert_eq!(states.into_data().to_vec::<f32>().unwrap(), [2.0, 3.0]);
/// ```
#[track_caller]
pub fn gated_recurrence<const D: usize>(
    logits: Tensor<D>,
    inputs: Tensor<D>,
    initial: Option<Tensor<D>>,
    options: ScanOptions,
) -> Tensor<D> {
    recurrence(Gating::Logits, logits, inputs, initial, options)
}

#[track_caller]
fn recurrence<const D: usize>(
    gating: Gating,
    gates: Tensor<D>,
    inputs: Tensor<D>,
    initial: Option<Tensor<D>>,
    options: ScanOptions,
) -> Tensor<D> {
    let (op, first) = match gating {
        Gating::Given => ("linear_recurrence", "gates"),
        Gating::Logits => ("gated_recurrence", "logits"),
    };
    let course = Course::checked(op, &inputs, &options);
    let segments = options.segments.as_ref();
    companion(op, first, &gates, &inputs, &inputs.dims());
    let mut sequences = 0;
    if let Some(initial) = &initial {
        let shape = require(
            op,
            initial_shape(&inputs.dims(), &course.dims, segments.map(Segments::counts)),
        );
        companion(op, "initial", initial, &inputs, &shape);
        sequences = shape.iter().product();
    }
    if !runs_kernels(op, &inputs, sequences) {
        return stock::linear_recurrence(gates, inputs, initial, gating, &course, segments);
    }
    let (gates, inputs) = (gates.into_dispatch(), inputs.into_dispatch());
    Tensor::from_dispatch(Dispatch::linear_recurrence(
        gates,
        inputs,
        initial.into(),
        Restarts::at(segments),
        gating,
        course,
    ))
}
