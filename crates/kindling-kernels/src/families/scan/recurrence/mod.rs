//! The linear recurrence `h[t] = gates[t] * h[t - 1] + inputs[t]`.

mod backward;
mod loads;

use super::forward;
use super::operators::Recurrence;
use super::spec::{Gating, ScanSpec, initial_shape};
use crate::launch::{KernelError, Launcher, Order, Output, TensorHandle, check};
use crate::primitives::copy::copy_or_clear;
pub use backward::{KeptRecurrence, recurrence_backward};

/// The gradients of a [`linear_recurrence`] or a [`gated_recurrence`].
#[derive(Debug)]
#[non_exhaustive]
pub struct RecurrenceGrads {
    /// The gradient of the gates, or of their logits. It is present if the states were given.
    pub gates: Option<TensorHandle>,
    /// The gradient of the inputs.
    pub inputs: TensorHandle,
    /// The gradient of the initial state. It is present if that state was given.
    pub initial: Option<TensorHandle>,
}

/// Runs the recurrence `h[t] = gates[t] * h[t - 1] + inputs[t]`, and returns every state `h[t]`.
///
/// If `spec` is exclusive, the result holds the state before each step instead. The recurrence
/// starts from `initial`, whose shape [`initial_shape`] gives, or else from zero.
///
/// ```
/// # use kindling_kernels::scan::{ScanSpec, linear_recurrence, linear_recurrence_backward};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let gates = device.floats(&[3], &[0.5; 3]);
/// let inputs = device.floats(&[3], &[4.0, 0.0, 1.0]);
/// let spec = ScanSpec::new(&[0]);
/// let states = linear_recurrence(launcher, &gates, inputs, None, &spec)?;
/// assert_eq!(device.read(&states), [4.0, 2.0, 2.0]);
///
/// // The last state's gradient is halved by each gate on its way back.
/// let grad = device.floats(&[3], &[0.0, 0.0, 1.0]);
/// let grads = linear_recurrence_backward(launcher, &gates, Some(&states), None, grad, &spec)?;
/// assert_eq!(device.read(&grads.inputs), [0.25, 0.5, 1.0]);
/// assert_eq!(device.read(&grads.gates.unwrap()), [0.0, 2.0, 2.0]);
/// # Ok(()) });
/// ```
pub fn linear_recurrence(
    launcher: &Launcher,
    gates: &TensorHandle,
    inputs: TensorHandle,
    initial: Option<&TensorHandle>,
    spec: &ScanSpec,
) -> Result<TensorHandle, KernelError> {
    check_arguments(gates, ("inputs", &inputs), initial, spec)?;
    forward::launch::<Recurrence>(
        launcher,
        inputs,
        Some((gates, Gating::Given)),
        initial,
        None,
        spec,
    )
}

/// Runs the recurrence of a minimal GRU, `h[t] = (1 - z[t]) * h[t - 1] + z[t] * inputs[t]`, where
/// `z` is the sigmoid of `logits`.
///
/// `initial` and `spec` mean what they do in [`linear_recurrence`].
///
/// ```
/// # use kindling_kernels::scan::{ScanSpec, gated_recurrence, gated_recurrence_backward};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// // A logit of 0 makes each state the mean of the last state and the new input.
/// let logits = device.floats(&[3], &[0.0; 3]);
/// let inputs = device.floats(&[3], &[4.0, 0.0, 2.0]);
/// let spec = ScanSpec::new(&[0]);
/// let states = gated_recurrence(launcher, &logits, inputs.clone(), None, &spec)?;
/// assert_eq!(device.read(&states), [2.0, 1.0, 1.5]);
///
/// let grad = device.floats(&[3], &[0.0, 0.0, 1.0]);
/// let saved = Some((&states, &inputs));
/// let grads = gated_recurrence_backward(launcher, &logits, saved, None, grad, &spec)?;
/// assert_eq!(device.read(&grads.inputs), [0.125, 0.25, 0.5]);
/// assert_eq!(device.read(&grads.gates.unwrap()), [0.25, -0.25, 0.25]);
/// # Ok(()) });
/// ```
pub fn gated_recurrence(
    launcher: &Launcher,
    logits: &TensorHandle,
    inputs: TensorHandle,
    initial: Option<&TensorHandle>,
    spec: &ScanSpec,
) -> Result<TensorHandle, KernelError> {
    check_arguments(logits, ("inputs", &inputs), initial, spec)?;
    forward::launch::<Recurrence>(
        launcher,
        inputs,
        Some((logits, Gating::Logits)),
        initial,
        None,
        spec,
    )
}

/// Either recurrence's states, and then the final state of each sequence.
#[doc(hidden)]
pub fn recurrence_with_state(
    launcher: &Launcher,
    (gates, gating): (&TensorHandle, Gating),
    inputs: TensorHandle,
    initial: Option<&TensorHandle>,
    spec: &ScanSpec,
) -> Result<[TensorHandle; 2], KernelError> {
    check_arguments(gates, ("inputs", &inputs), initial, spec)?;
    let finals = per_sequence(launcher, &inputs, initial, spec)?;
    let gates = Some((gates, gating));
    let states =
        forward::launch::<Recurrence>(launcher, inputs, gates, initial, Some(&finals), spec)?;
    Ok([states, finals.finish()])
}

/// A result with an element for each sequence of `x`, laid out as the engine walks `x`. A sequence
/// with no steps has no unit to write it, and gets its element of `handed_on`, or zero.
fn per_sequence(
    launcher: &Launcher,
    x: &TensorHandle,
    handed_on: Option<&TensorHandle>,
    spec: &ScanSpec,
) -> Result<Output, KernelError> {
    let (order, _) = Order::of_memory(x).around(spec.dims, x.shape());
    let shape = initial_shape(x.shape(), spec.dims, spec.counts())?;
    let out = Output::new(launcher, &shape, &order, x.dtype, 1);
    if x.shape().num_elements() == 0 || spec.counts().is_some_and(|counts| counts.has_empty()) {
        copy_or_clear(launcher, handed_on, &order, &out)?;
    }
    Ok(out)
}

fn check_arguments(
    gates: &TensorHandle,
    (name, other): (&'static str, &TensorHandle),
    initial: Option<&TensorHandle>,
    spec: &ScanSpec,
) -> Result<(), KernelError> {
    check::float("gates", gates)?;
    check::like(name, other, gates)?;
    let shape = initial_shape(gates.shape(), spec.dims, spec.counts())?;
    initial.map_or(Ok(()), |initial| {
        check::dtype("initial", initial, gates.dtype)?;
        check::shape("initial", initial, &shape)
    })
}

/// All the gradients of [`linear_recurrence`], from one pass in the opposite direction.
///
/// `states` is the forward pass's result, and is needed only for the gradient of the gates. The
/// example of [`linear_recurrence`] shows both passes.
pub fn linear_recurrence_backward(
    launcher: &Launcher,
    gates: &TensorHandle,
    states: Option<&TensorHandle>,
    initial: Option<&TensorHandle>,
    grad: TensorHandle,
    spec: &ScanSpec,
) -> Result<RecurrenceGrads, KernelError> {
    let kept = KeptRecurrence {
        gates,
        gating: Gating::Given,
        states,
        inputs: None,
        initial,
    };
    recurrence_backward(launcher, kept, grad, None, spec)
}

/// All the gradients of [`gated_recurrence`], from one pass in the opposite direction.
///
/// `states_and_inputs` holds the forward pass's result and its `inputs`, and is needed only for the
/// gradient of the logits. The example of [`gated_recurrence`] shows both passes.
pub fn gated_recurrence_backward(
    launcher: &Launcher,
    logits: &TensorHandle,
    states_and_inputs: Option<(&TensorHandle, &TensorHandle)>,
    initial: Option<&TensorHandle>,
    grad: TensorHandle,
    spec: &ScanSpec,
) -> Result<RecurrenceGrads, KernelError> {
    let (states, inputs) = states_and_inputs.unzip();
    let kept = KeptRecurrence {
        gates: logits,
        gating: Gating::Logits,
        states,
        inputs,
        initial,
    };
    recurrence_backward(launcher, kept, grad, None, spec)
}
