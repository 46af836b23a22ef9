//! The linear recurrence, with its gates given or worked out from logits.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::Tensor;
use kindling_kernels::scan::{Gating, initial_shape};

use super::params::ScanParams;
use super::{ScanOptions, stock::Sequences};
use crate::Segments;
use crate::backend::bounds::MaybeBounds;
use crate::backend::direct;
use crate::check::{addressable, companion, other_result, require, runs_kernels_for};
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

/// As [`linear_recurrence`], and also returns the state after the last step of each sequence.
///
/// The final states have the shape of `initial`, so you can pass them as that to the next chunk of
/// a stream. A sequence with no steps hands its initial state on. Both results have gradients.
///
/// # Panics
///
/// Panics in the same cases as [`linear_recurrence`].
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{ScanOptions, Segments, linear_recurrence_with_state};
/// # let device = Device::flex();
/// // The second stream has no rows in this chunk.
/// let streams = Segments::from_lengths(&[1, 0], &device)?;
/// let options = ScanOptions::dim(0).with_segments(&streams);
/// let (one, initial) = (Tensor::<1>::ones([1], &device), Tensor::from_floats([5.0, 7.0], &device));
/// let (_, finals) = linear_recurrence_with_state(one.clone(), one, Some(initial), options);
/// assert_eq!(finals.into_data().try_to_vec::<f32>()?, [6.0, 7.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[track_caller]
pub fn linear_recurrence_with_state<const D: usize>(
    gates: Tensor<D>,
    inputs: Tensor<D>,
    initial: Option<Tensor<D>>,
    options: ScanOptions,
) -> (Tensor<D>, Tensor<D>) {
    const OP: &str = "linear_recurrence_with_state";
    Call::checked(OP, Gating::Given, gates, inputs, initial, &options).with_state()
}

/// As [`gated_recurrence`], and also returns the final states, as [`linear_recurrence_with_state`]
/// does.
///
/// # Panics
///
/// Panics in the same cases as [`linear_recurrence`].
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{ScanOptions, gated_recurrence_with_state};
/// # let device = Device::flex();
/// let inputs = Tensor::<1>::from_floats([4.0, 4.0], &device);
/// let (_, last) = gated_recurrence_with_state(inputs.zeros_like(), inputs, None, ScanOptions::dim(0));
/// assert_eq!(last.into_scalar::<f32>(), 3.0);
/// ```
#[track_caller]
pub fn gated_recurrence_with_state<const D: usize>(
    logits: Tensor<D>,
    inputs: Tensor<D>,
    initial: Option<Tensor<D>>,
    options: ScanOptions,
) -> (Tensor<D>, Tensor<D>) {
    const OP: &str = "gated_recurrence_with_state";
    Call::checked(OP, Gating::Logits, logits, inputs, initial, &options).with_state()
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
    Call::checked(op, gating, gates, inputs, initial, &options).states()
}

/// A recurrence whose arguments have been checked.
struct Call<'a, const D: usize> {
    op: &'a str,
    gating: Gating,
    gates: Tensor<D>,
    inputs: Tensor<D>,
    initial: Option<Tensor<D>>,
    params: ScanParams,
    segments: Option<&'a Segments>,
    accelerated: bool,
}

impl<'a, const D: usize> Call<'a, D> {
    #[track_caller]
    fn checked(
        op: &'a str,
        gating: Gating,
        gates: Tensor<D>,
        inputs: Tensor<D>,
        initial: Option<Tensor<D>>,
        options: &'a ScanOptions,
    ) -> Self {
        let first = match gating {
            Gating::Given => "gates",
            Gating::Logits => "logits",
        };
        let params = ScanParams::checked(op, &inputs, options);
        companion(op, first, &gates, &inputs, &inputs.dims());
        let call = Self {
            accelerated: runs_kernels_for(op, &inputs, &inputs.dims()),
            segments: options.segments.as_ref(),
            op,
            gating,
            gates,
            inputs,
            initial,
            params,
        };
        if let Some(initial) = &call.initial {
            let shape = call.state_shape();
            companion(op, "initial", initial, &call.inputs, &shape);
            addressable(op, &initial.device(), shape.iter().product());
        }
        call
    }

    #[track_caller]
    fn state_shape(&self) -> Vec<usize> {
        let counts = self.segments.map(Segments::counts);
        require(
            self.op,
            initial_shape(&self.inputs.dims(), &self.params.dims, counts),
        )
    }

    #[track_caller]
    fn states(self) -> Tensor<D> {
        if !self.accelerated {
            return self.on_host().0;
        }
        Tensor::from_dispatch(Dispatch::linear_recurrence(
            self.gates.into_dispatch(),
            self.inputs.into_dispatch(),
            self.initial.into(),
            MaybeBounds::of(self.segments),
            self.gating,
            self.params,
        ))
    }

    #[track_caller]
    fn with_state(self) -> (Tensor<D>, Tensor<D>) {
        let shape = self.state_shape();
        other_result(self.op, &self.inputs.device(), self.inputs.dtype(), &shape);
        if !self.accelerated {
            return self.on_host();
        }
        let (states, finals) = Dispatch::recurrence_with_state(
            self.gates.into_dispatch(),
            self.inputs.into_dispatch(),
            self.initial.into(),
            MaybeBounds::of(self.segments),
            self.gating,
            self.params,
            shape,
        );
        (Tensor::from_dispatch(states), Tensor::from_dispatch(finals))
    }

    #[track_caller]
    fn on_host(self) -> (Tensor<D>, Tensor<D>) {
        let order = Sequences::new(&self.inputs.dims(), &self.params, self.segments);
        let dtype = self.inputs.dtype();
        let states = (order.arranged::<D>(&self.inputs.dims()), dtype);
        let finals = (order.arranged::<D>(&self.state_shape()), dtype);
        let inputs = [Some(self.gates), Some(self.inputs), self.initial];
        let inputs = inputs.map(|input| input.map(|input| order.arrange(input)).into());
        let (gating, sequences) = (self.gating, order.clone());
        let op = stock::Recurrence { gating, sequences };
        let (states, finals) = direct::run_pair(self.op, op, inputs, states, finals);
        (order.restore(states), order.restore(finals))
    }
}
