//! The linear recurrence `h[t] = gates[t] * h[t - 1] + inputs[t]`.

use cubecl::prelude::*;

use super::backward::backpropagate;
use super::engine::run::{Initial, restart, starting_at, step_at};
use super::engine::{
    Exchange, Geometry, Plan, Tile, TileIterator, TileState, TileStateBuffer, Word,
};
use super::forward;
use super::operators::Recurrence;
use super::policy::{GATED_RECURRENCE_BACKWARD, RECURRENCE_BACKWARD};
use super::spec::{Gating, ScanSpec, initial_shape};
use crate::launch::{
    KernelError, Launcher, Order, Output, Prefetch, Strided, Target, TensorHandle, accumulator,
    check,
};
use crate::primitives::math::{sigmoids, times};
use crate::primitives::operator::ScanOperator;
use crate::primitives::scan::Aggregate;
use crate::primitives::types::{Acc, Stored, Width};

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
        spec,
    )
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
    backward(
        launcher,
        (gates, Gating::Given),
        states,
        None,
        initial,
        grad,
        spec,
    )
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
    backward(
        launcher,
        (logits, Gating::Logits),
        states,
        inputs,
        initial,
        grad,
        spec,
    )
}

fn backward(
    launcher: &Launcher,
    (gates, gating): (&TensorHandle, Gating),
    states: Option<&TensorHandle>,
    inputs: Option<&TensorHandle>,
    initial: Option<&TensorHandle>,
    grad: TensorHandle,
    spec: &ScanSpec,
) -> Result<RecurrenceGrads, KernelError> {
    check_arguments(gates, ("grad", &grad), initial, spec)?;
    states.map_or(Ok(()), |states| check::like("states", states, gates))?;
    inputs.map_or(Ok(()), |inputs| check::like("inputs", inputs, gates))?;
    let empty = gates.shape().num_elements() == 0;
    let (order, _) = Order::of_memory(gates).around(spec.dims, gates.shape());
    let of_initial =
        initial.map(|initial| Output::new(launcher, initial.shape(), &order, initial.dtype, 1));
    // A sequence with no steps has no unit to write its gradient.
    let has_empty = empty || spec.counts().is_some_and(|counts| counts.has_empty());
    if let Some(unreached) = of_initial
        .as_ref()
        .filter(|out| has_empty && !out.is_empty())
    {
        unreached.clear(launcher)?;
    }
    if empty {
        return Ok(RecurrenceGrads {
            gates: states.cloned(),
            inputs: grad,
            initial: of_initial.map(Output::finish),
        });
    }

    let budget = match gating {
        Gating::Given => RECURRENCE_BACKWARD,
        Gating::Logits => GATED_RECURRENCE_BACKWARD,
    };
    let plan = Plan::new(launcher, gates, spec, budget);
    let width = plan.shape.width;
    let of_inputs = plan.output_over(launcher, &grad);
    let of_gates = states.map(|_| plan.output(launcher, gates));
    let tile_state = TileStateBuffer::new::<Recurrence>(launcher, &plan, gates.dtype)?;
    let tensors = [
        Some(gates),
        Some(&grad),
        states,
        inputs,
        initial,
        tile_state.tensor(),
    ];
    let grid = plan.grid(launcher, tensors.into_iter().flatten())?;
    // SAFETY: `Tile` and `Target` keep every access within its tensor, and the tile state has room
    // for every partition of the plan.
    unsafe {
        recurrence_gradient::launch_unchecked::<Stored, Acc, Word, Width>(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            Strided::arg(&grad, &order, width),
            Strided::arg(gates, &order, width),
            states
                .map(|states| Strided::arg(states, &order, width))
                .into(),
            inputs
                .map(|inputs| Strided::arg(inputs, &order, width))
                .into(),
            initial
                .map(|initial| Strided::arg(initial, &order, 1))
                .into(),
            of_inputs.arg(),
            of_gates.as_ref().map(Output::arg).into(),
            of_initial.as_ref().map(Output::arg).into(),
            Geometry::arg(&plan),
            tile_state.arg(),
            gating,
            spec.reverse,
            spec.exclusive,
            [gates.dtype, accumulator(gates.dtype), tile_state.word],
            plan.shape.width,
        );
    }
    Ok(RecurrenceGrads {
        gates: of_gates.map(Output::finish),
        inputs: of_inputs.finish(),
        initial: of_initial.map(Output::finish),
    })
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn recurrence_gradient<E: Float, A: Float, W: Int, V: Size>(
    grad: &Strided<Stored, Width>,
    gates: &Strided<Stored, Width>,
    states: &ComptimeOption<Strided<Stored, Width>>,
    inputs: &ComptimeOption<Strided<Stored, Width>>,
    initial: &Initial,
    of_inputs: &mut Target<Stored, Width>,
    of_gates: &mut ComptimeOption<Target<Stored, Width>>,
    of_initial: &mut ComptimeOption<Target<Stored, Const<1>>>,
    geometry: &Geometry,
    tile_state: &ComptimeOption<TileState>,
    #[comptime] gating: Gating,
    #[comptime] reverse: bool,
    #[comptime] exclusive: bool,
    #[define(E, A, W)] _types: [ElemType; 3],
    #[define(V)] _width: usize,
) {
    let shape = comptime!(geometry.shape);
    let held = comptime!(shape.items * shape.width);
    let mut exchange = Exchange::new(comptime!(shape.exchange_shape));
    let mut iter = TileIterator::<Recurrence>::new(geometry, tile_state, comptime!(!reverse));
    while iter.active {
        let mut tile = iter.tile(geometry);
        let (fetched_gates, fetched_grad) = (tile.fetch(gates), tile.fetch(grad));
        let (fetched_states, fetched_inputs) = (tile.fetch_any(states), tile.fetch_any(inputs));
        let mut ahead = Prefetch::new();
        // With given gates, the larger tiles leave no registers for it.
        if comptime!(gating == Gating::Logits) {
            iter.prefetch(geometry, &tile, gates, &mut ahead);
            iter.prefetch(geometry, &tile, grad, &mut ahead);
            iter.prefetch_any(geometry, &tile, states, &mut ahead);
            iter.prefetch_any(geometry, &tile, inputs, &mut ahead);
        }
        iter.load_flags(geometry, &mut tile);
        // The slopes of each state, with respect to its element of `gates` and of the inputs.
        let mut by_gates = #[comptime]
        match states {
            ComptimeOption::Some(states) => {
                let own = tile.arrange(fetched_states, &mut exchange);
                prior_states(geometry, &tile, own, states, initial, reverse, exclusive)
            }
            ComptimeOption::None => tile.blank(),
        };
        let mut by_inputs = tile.blank();
        let mut gates = tile.arrange(fetched_gates, &mut exchange);
        if comptime!(gating == Gating::Logits) {
            #[unroll]
            for at in 0..held {
                let (replaced, kept) = sigmoids::<Acc>(gates[at]);
                gates[at] = kept;
                by_inputs[at] = replaced;
            }
        }
        if inputs.is_some() {
            let candidates = tile.arrange(fetched_inputs, &mut exchange);
            #[unroll]
            for at in 0..held {
                by_gates[at] =
                    times::<Acc>(by_inputs[at] * gates[at], candidates[at] - by_gates[at]);
            }
        }
        let grads = tile.arrange(fetched_grad, &mut exchange);

        let adjoints = backpropagate(
            &mut iter, geometry, tile_state, &tile, &gates, &grads, reverse, exclusive,
        );
        if iter.writes {
            if comptime!(gating == Gating::Logits) {
                store_product(&tile, by_inputs, &adjoints, &mut exchange, of_inputs);
            } else {
                tile.store(&adjoints, &mut exchange, of_inputs);
            }
            #[comptime]
            if let ComptimeOption::Some(of_gates) = of_gates {
                store_product(&tile, by_gates, &adjoints, &mut exchange, of_gates);
            }
            #[comptime]
            if let ComptimeOption::Some(of_initial) = of_initial {
                #[unroll]
                for step in 0..comptime!(shape.run()) {
                    if tile.opens(step, reverse) & tile.holds(step) {
                        let sequence = geometry.sequence(&tile, step);
                        #[unroll]
                        for lane in 0..comptime!(shape.lanes()) {
                            let at = comptime!(step * shape.lanes() + lane);
                            let mut adjoint = times::<Acc>(gates[at], adjoints[at]);
                            if exclusive {
                                adjoint += grads[at];
                            }
                            of_initial.write(sequence + lane, Vector::cast_from(adjoint));
                        }
                    }
                }
            }
        }
        iter.keep_prefetch(geometry, &ahead);
        iter.advance();
    }
}

#[cube]
fn store_product(
    tile: &Tile,
    mut slopes: Array<Acc>,
    adjoints: &Array<Acc>,
    exchange: &mut Exchange,
    output: &mut Target<Stored, Width>,
) {
    #[unroll]
    for at in 0..comptime!(tile.shape.items * tile.shape.width) {
        slopes[at] = times::<Acc>(slopes[at], adjoints[at]);
    }
    tile.store(&slopes, exchange, output);
}

/// The state before each step of the run, given the run's own elements of `states`.
#[cube]
fn prior_states(
    geometry: &Geometry,
    tile: &Tile,
    mut priors: Array<Acc>,
    states: &Strided<Stored, Width>,
    initial: &Initial,
    #[comptime] reverse: bool,
    #[comptime] exclusive: bool,
) -> Array<Acc> {
    let (run, lanes) = (comptime!(tile.shape.run()), comptime!(tile.shape.lanes()));
    let mut prior = Aggregate::<Recurrence>::identity(lanes);
    if comptime!(!exclusive) {
        let previous = tile.fetch_previous(states, reverse);
        #[unroll]
        for lane in 0..lanes {
            prior.states[lane] = starting_at::<Recurrence>(previous[lane]);
        }
        #[unroll]
        for turn in 0..run {
            let step = comptime!(step_at(turn, run, reverse));
            restart::<Recurrence>(&mut prior, geometry, tile, initial, step, reverse, true);
            #[unroll]
            for lane in 0..lanes {
                let at = comptime!(step * lanes + lane);
                let after = starting_at::<Recurrence>(priors[at]);
                priors[at] = Recurrence::value(prior.states[lane]);
                prior.states[lane] = after;
            }
        }
    }
    priors
}
