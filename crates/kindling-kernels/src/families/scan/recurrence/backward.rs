//! The gradients of a recurrence, from one pass in the opposite direction.
//!
//! That pass binds up to 11 buffers. On a device that allows fewer, it leaves the gates' gradient
//! to a second kernel.

use cubecl::prelude::*;

use super::loads::Loads;
use super::{RecurrenceGrads, check_arguments, per_sequence};
use crate::families::scan::backward::backpropagate;
use crate::families::scan::engine::run::{Initial, restart, starting_at, step_at};
use crate::families::scan::engine::{
    Exchange, Footprint, Geometry, Plan, Tile, TileIterator, TileState, TileStateBuffer, Word,
};
use crate::families::scan::operators::Recurrence;
use crate::families::scan::policy::{
    Budget, GATED_RECURRENCE_BACKWARD, PORTABLE_GATED_RECURRENCE_BACKWARD, RECURRENCE_BACKWARD,
};
use crate::families::scan::spec::{Gating, ScanSpec};
use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, Output, Strided, Target, TensorHandle,
    accumulator, check,
};
use crate::primitives::cache::Prefetch;
use crate::primitives::fast_math::{self, sigmoids};
use crate::primitives::math::times;
use crate::primitives::operator::ScanOperator;
use crate::primitives::scan::Aggregate;
use crate::primitives::types::{Acc, Stored, Width};

/// What the backward pass reads of the forward one.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct KeptRecurrence<'a> {
    pub gates: &'a TensorHandle,
    pub gating: Gating,
    /// Present if the gates want a gradient.
    pub states: Option<&'a TensorHandle>,
    /// Present if logits do.
    pub inputs: Option<&'a TensorHandle>,
    pub initial: Option<&'a TensorHandle>,
}

impl KeptRecurrence<'_> {
    fn budget(&self, launcher: &Launcher) -> Budget {
        match self.gating {
            Gating::Given => RECURRENCE_BACKWARD,
            Gating::Logits if launcher.is_cuda() || launcher.is_software() => {
                GATED_RECURRENCE_BACKWARD
            }
            Gating::Logits => PORTABLE_GATED_RECURRENCE_BACKWARD,
        }
    }

    /// The initial states, if the gates' gradient reads them.
    fn prior(&self) -> Option<&TensorHandle> {
        self.states.and(self.initial)
    }

    fn footprint(&self, of_finals: Option<&TensorHandle>) -> Footprint {
        let count = |tensors: &[Option<&TensorHandle>]| tensors.iter().flatten().count();
        Footprint {
            inputs: 2 + count(&[self.states, self.inputs]),
            // The first two stand for gradients that are written.
            buffers: 1 + count(&[self.states, self.initial, self.prior(), of_finals]),
            parts: 4,
        }
    }
}

/// Either recurrence's gradients, given those of its states and perhaps of its final states.
#[doc(hidden)]
pub fn recurrence_backward(
    launcher: &Launcher,
    kept: KeptRecurrence,
    grad: TensorHandle,
    of_finals: Option<&TensorHandle>,
    spec: &ScanSpec,
) -> Result<RecurrenceGrads, KernelError> {
    let KeptRecurrence {
        gates,
        states,
        inputs,
        initial,
        ..
    } = kept;
    check_arguments(gates, ("grad", &grad), initial, spec)?;
    check_arguments(gates, ("grad", &grad), of_finals, spec)?;
    states.map_or(Ok(()), |states| check::like("states", states, gates))?;
    inputs.map_or(Ok(()), |inputs| check::like("inputs", inputs, gates))?;
    let of_initial = initial.map(|_| per_sequence(launcher, gates, of_finals, spec));
    let of_initial = of_initial.transpose()?;

    let launch = |kept, grad| launch(launcher, kept, grad, of_finals, of_initial.as_ref(), spec);
    let (of_gates, of_inputs) = match states {
        _ if gates.shape().num_elements() == 0 => (states.cloned(), grad),
        Some(states) if !kept.footprint(of_finals).can_bind(launcher, spec) => {
            let frozen = KeptRecurrence {
                states: None,
                inputs: None,
                ..kept
            };
            let (_, of_inputs) = launch(frozen, grad)?;
            (
                Some(launch_for_gates(launcher, kept, states, &of_inputs, spec)?),
                of_inputs,
            )
        }
        _ => launch(kept, grad)?,
    };
    Ok(RecurrenceGrads {
        gates: of_gates,
        inputs: of_inputs,
        initial: of_initial.map(Output::finish),
    })
}

/// Gives the gradients of the gates, if the states are kept, and of the inputs.
fn launch(
    launcher: &Launcher,
    kept: KeptRecurrence,
    grad: TensorHandle,
    of_finals: Option<&TensorHandle>,
    of_initial: Option<&Output>,
    spec: &ScanSpec,
) -> Result<(Option<TensorHandle>, TensorHandle), KernelError> {
    let KeptRecurrence {
        gates,
        states,
        inputs,
        initial,
        ..
    } = kept;
    let plan = Plan::new(
        launcher,
        gates,
        spec,
        kept.budget(launcher),
        kept.footprint(of_finals),
    );
    let (order, width) = (&plan.order, plan.shape.width);
    let of_inputs = plan.output_over(launcher, &grad);
    let of_gates = states.map(|_| plan.output(launcher, gates));
    let tile_state = TileStateBuffer::new::<Recurrence>(launcher, &plan, gates.dtype)?;
    let optional = [states, inputs, initial, of_finals, tile_state.tensor()];
    let grid = plan.grid(
        launcher,
        optional.into_iter().flatten().chain([gates, &grad]),
    )?;
    let tiled = |tensor| Strided::arg(tensor, order, width);
    let by_sequence = |tensor| Strided::arg(tensor, order, 1);
    // SAFETY: `Tile` and `Target` keep every access within its tensor, and the tile state has room
    // for every partition of the plan.
    unsafe {
        recurrence_gradient::launch_unchecked::<Stored, Acc, Word, Width>(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            tiled(&grad),
            tiled(gates),
            states.map(tiled),
            inputs.map(tiled),
            kept.prior().map(by_sequence),
            of_finals.map(by_sequence),
            of_inputs.arg(),
            of_gates.as_ref().map(Output::arg),
            of_initial.map(Output::arg),
            Geometry::arg(&plan),
            tile_state.arg(),
            kept.gating,
            spec.reverse,
            spec.exclusive,
            [gates.dtype, accumulator(gates.dtype), tile_state.word],
            width,
        );
    }
    Ok((of_gates.map(Output::finish), of_inputs.finish()))
}

fn launch_for_gates(
    launcher: &Launcher,
    kept: KeptRecurrence,
    states: &TensorHandle,
    of_inputs: &TensorHandle,
    spec: &ScanSpec,
) -> Result<TensorHandle, KernelError> {
    let KeptRecurrence {
        gates,
        inputs,
        initial,
        ..
    } = kept;
    let footprint = Footprint {
        inputs: 4,
        buffers: 2,
        parts: 0,
    };
    let plan = Plan::new(launcher, gates, spec, kept.budget(launcher), footprint);
    let (order, width, out) = (&plan.order, plan.shape.width, plan.output(launcher, gates));
    let tensors = [gates, states, of_inputs]
        .into_iter()
        .chain(inputs)
        .chain(initial);
    let grid = launcher.grid(plan.chains * plan.tiles, plan.shape.group.units, tensors)?;
    let tiled = |tensor| Strided::arg(tensor, order, width);
    // SAFETY: `Tile` and `Target` keep every access within its tensor.
    unsafe {
        gate_gradient::launch_unchecked::<Stored, Acc, Width>(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            tiled(of_inputs),
            tiled(states),
            inputs.map(|_| tiled(gates)),
            inputs.map(tiled),
            initial.map(|initial| Strided::arg(initial, order, 1)),
            out.arg(),
            Geometry::arg(&plan),
            spec.reverse,
            spec.exclusive,
            [gates.dtype, accumulator(gates.dtype)],
            width,
        );
    }
    Ok(out.finish())
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn recurrence_gradient<E: Float, A: Float, W: Int, V: Size>(
    grad: &Strided<Stored, Width>,
    gates: &Strided<Stored, Width>,
    states: &Optional<Strided<Stored, Width>>,
    inputs: &Optional<Strided<Stored, Width>>,
    initial: &Initial,
    of_finals: &Initial,
    of_inputs: &mut Target<Stored, Width>,
    of_gates: &mut Optional<Target<Stored, Width>>,
    of_initial: &mut Optional<Target<Stored, Const<1>>>,
    geometry: &Geometry,
    tile_state: &Optional<TileState>,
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
    let mut loads = Loads::new(shape, reverse);
    if comptime!(shape.double_buffered) {
        loads.fetch(&iter.tile(geometry), grad, gates, states, inputs);
    }
    while iter.active {
        let mut tile = iter.tile(geometry);
        if comptime!(!shape.double_buffered) {
            loads.fetch(&tile, grad, gates, states, inputs);
        }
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
        let mut by_gates = if states.is_some() {
            let own = tile.arrange(&loads.states, &mut exchange);
            prior_states(
                geometry,
                &tile,
                own,
                loads.previous,
                initial,
                reverse,
                exclusive,
            )
        } else {
            tile.blank()
        };
        let mut by_inputs = tile.blank();
        let stored_gates = tile.arrange(&loads.gates, &mut exchange);
        let candidates = if inputs.is_some() {
            tile.arrange(&loads.inputs, &mut exchange)
        } else {
            tile.blank()
        };
        let grads = tile.arrange(&loads.grad, &mut exchange);
        if iter.loads_next() {
            loads.fetch(&iter.next_tile(geometry), grad, gates, states, inputs);
        }

        let mut gates = stored_gates;
        if comptime!(gating == Gating::Logits) {
            #[unroll]
            for at in 0..held {
                let (replaced, kept) = sigmoids::<Acc>(gates[at], fast_math::suits::<Stored>());
                gates[at] = kept;
                by_inputs[at] = replaced;
            }
        }
        if inputs.is_some() {
            #[unroll]
            for at in 0..held {
                by_gates[at] =
                    times::<Acc>(by_inputs[at] * gates[at], candidates[at] - by_gates[at]);
            }
        }

        let adjoints = backpropagate(
            &mut iter, geometry, tile_state, &tile, &gates, &grads, of_finals, reverse, exclusive,
        );
        if iter.writes {
            if comptime!(gating == Gating::Logits) {
                store_product(&tile, by_inputs, &adjoints, &mut exchange, of_inputs);
            } else {
                tile.store(&adjoints, &mut exchange, of_inputs);
            }
            #[comptime]
            if let Optional::Some(of_gates) = of_gates {
                store_product(&tile, by_gates, &adjoints, &mut exchange, of_gates);
            }
            #[comptime]
            if let Optional::Some(of_initial) = of_initial {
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

/// The gates' gradient alone, from that of the inputs. Each cube takes one tile.
#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn gate_gradient<E: Float, A: Float, V: Size>(
    of_inputs: &Strided<Stored, Width>,
    states: &Strided<Stored, Width>,
    logits: &Optional<Strided<Stored, Width>>,
    inputs: &Optional<Strided<Stored, Width>>,
    initial: &Initial,
    of_gates: &mut Target<Stored, Width>,
    geometry: &Geometry,
    #[comptime] reverse: bool,
    #[comptime] exclusive: bool,
    #[define(E, A)] _types: [ElemType; 2],
    #[define(V)] _width: usize,
) {
    let shape = comptime!(geometry.shape);
    let mut exchange = Exchange::new(comptime!(shape.exchange_shape));
    let (index, chain) = geometry.by_chains.div_mod(CUBE_POS);
    if index < geometry.tiles {
        let mut tile = geometry.tile(chain, index);
        geometry.load_flags(&mut tile);
        let own = tile.arrange(&tile.fetch(states), &mut exchange);
        let previous = tile.fetch_previous(states, reverse);
        let mut slopes = prior_states(geometry, &tile, own, previous, initial, reverse, exclusive);
        if logits.is_some() {
            let logits = tile.arrange(&tile.fetch(logits.unwrap()), &mut exchange);
            let candidates = tile.arrange(&tile.fetch(inputs.unwrap()), &mut exchange);
            #[unroll]
            for at in 0..comptime!(shape.items * shape.width) {
                // The inputs' gradient already has the factor `replaced`.
                let (_, kept) = sigmoids::<Acc>(logits[at], fast_math::suits::<Stored>());
                slopes[at] = times::<Acc>(kept, candidates[at] - slopes[at]);
            }
        }
        let adjoints = tile.arrange(&tile.fetch(of_inputs), &mut exchange);
        store_product(&tile, slopes, &adjoints, &mut exchange, of_gates);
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

/// The state before each step of the run, given the run's own states and the `previous` one.
#[cube]
fn prior_states(
    geometry: &Geometry,
    tile: &Tile,
    mut priors: Array<Acc>,
    previous: Vector<Stored, Width>,
    initial: &Initial,
    #[comptime] reverse: bool,
    #[comptime] exclusive: bool,
) -> Array<Acc> {
    let (run, lanes) = (comptime!(tile.shape.run()), comptime!(tile.shape.lanes()));
    let mut prior = Aggregate::<Recurrence>::identity(lanes);
    if comptime!(!exclusive) {
        #[unroll]
        for lane in 0..lanes {
            prior.states[lane] = starting_at::<Recurrence>(Acc::cast_from(previous.extract(lane)));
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
