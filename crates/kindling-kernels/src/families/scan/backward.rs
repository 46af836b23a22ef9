//! The gradient of a scan.
//!
//! Whatever the operator, the gradient of its running result obeys a linear recurrence that runs
//! against the scan, with each step's slope as the gate. So nothing is ever divided. The slopes come
//! from scanning the input again in registers, which is exact where a stored half would not be.

use cubecl::prelude::*;

use super::engine::run::{Initial, fold, replay, restart, settle, step_at};
use super::engine::{
    Exchange, Footprint, Geometry, Plan, Tile, TileIterator, TileState, TileStateBuffer, Word,
};
use super::forward::scan;
use super::operators::{Differentiable, Extremum, LogSumExp, Product, Recurrence};
use super::policy::{Budget, LOG_SUM_EXP_BACKWARD, LOG_SUM_EXP_HALF_CUBES, SCAN_BACKWARD};
use super::spec::{ScanOp, ScanSpec, check_dims};
use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, Strided, Target, TensorHandle, accumulator,
    buffer, check, scratch,
};
use crate::primitives::math::times;
use crate::primitives::operator::{ScanOperator, State};
use crate::primitives::scan::{Aggregate, scan_cube};
use crate::primitives::tile::leave_registers_for;
use crate::primitives::types::{Acc, Stored, Width};

/// The gradient of [`scan`](super::scan()) with respect to `x`, given the gradient of its result.
/// For [`ScanOp::Sum`], `x` may be `None`.
///
/// ```
/// # use kindling_kernels::scan::{ScanOp, ScanSpec, scan, scan_backward};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let x = device.floats(&[2], &[2.0, 3.0]);
/// let spec = ScanSpec::new(&[0]);
/// // The clone shares `x`'s buffer, which keeps the forward pass from overwriting it.
/// let products = scan(launcher, x.clone(), ScanOp::Prod, &spec)?;
/// assert_eq!(device.read(&products), [2.0, 6.0]);
///
/// // The gradient of `a + a * b` is `[1 + b, a]`.
/// let grad = device.floats(&[2], &[1.0, 1.0]);
/// let x_grad = scan_backward(launcher, Some(&x), grad, ScanOp::Prod, &spec)?;
/// assert_eq!(device.read(&x_grad), [4.0, 2.0]);
/// # Ok(()) });
/// ```
pub fn scan_backward(
    launcher: &Launcher,
    x: Option<&TensorHandle>,
    grad: TensorHandle,
    op: ScanOp,
    spec: &ScanSpec,
) -> Result<TensorHandle, KernelError> {
    check::float("grad", &grad)?;
    let x = || x.ok_or_else(|| KernelError::Argument(format!("the gradient of {op:?} needs `x`")));
    match op {
        ScanOp::Sum => scan(
            launcher,
            grad,
            op,
            &ScanSpec {
                reverse: !spec.reverse,
                ..*spec
            },
        ),
        ScanOp::Prod => launch::<Product>(launcher, x()?, grad, spec, SCAN_BACKWARD, None),
        ScanOp::Max => launch::<Extremum<true>>(launcher, x()?, grad, spec, SCAN_BACKWARD, None),
        ScanOp::Min => launch::<Extremum<false>>(launcher, x()?, grad, spec, SCAN_BACKWARD, None),
        ScanOp::LogSumExp => {
            let cubes = (grad.dtype.size() == 2).then_some(LOG_SUM_EXP_HALF_CUBES);
            launch::<LogSumExp>(launcher, x()?, grad, spec, LOG_SUM_EXP_BACKWARD, cubes)
        }
    }
}

/// An innermost scan leaves registers for `resident_cubes`.
fn launch<O: Differentiable>(
    launcher: &Launcher,
    x: &TensorHandle,
    grad: TensorHandle,
    spec: &ScanSpec,
    budget: Budget,
    resident_cubes: Option<usize>,
) -> Result<TensorHandle, KernelError> {
    check::like("grad", &grad, x)?;
    check_dims(x.shape(), spec.dims, spec.counts())?;
    if x.shape().num_elements() == 0 {
        return Ok(grad);
    }
    // Both kernels share the plan. The first scans `O` twice, and the second scans it and then the
    // recurrence twice.
    let parts = O::Parts::value();
    let footprint = Footprint {
        inputs: 2,
        buffers: 2,
        parts: parts + parts.max(4),
    };
    let plan = Plan::new(launcher, x, spec, budget, footprint);
    let (order, width) = (&plan.order, plan.shape.width);
    let prefixes = (plan.tiles > 1)
        .then(|| tile_prefixes::<O>(launcher, x, &plan))
        .transpose()?;
    let out = plan.output_over(launcher, &grad);
    let tile_state = TileStateBuffer::new::<Recurrence>(launcher, &plan, x.dtype)?;
    let grid = plan.grid(launcher, [x, &grad].into_iter().chain(tile_state.tensor()))?;
    // SAFETY: `Tile` and `Target` keep every access within its tensor, and the tile state and the
    // prefixes have room for every tile of the plan.
    unsafe {
        scan_gradient::launch_unchecked::<O, Stored, Acc, Word, Width>(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            Strided::arg(&grad, order, width),
            Strided::arg(x, order, width),
            prefixes.as_ref().map(buffer),
            out.arg(),
            Geometry::arg(&plan),
            tile_state.arg(),
            spec.reverse,
            spec.exclusive,
            resident_cubes.filter(|_| plan.shape.innermost),
            [x.dtype, accumulator(x.dtype), tile_state.word],
            plan.shape.width,
        );
    }
    Ok(out.finish())
}

/// The state in which the forward scan enters each tile.
fn tile_prefixes<O: ScanOperator>(
    launcher: &Launcher,
    x: &TensorHandle,
    plan: &Plan,
) -> Result<TensorHandle, KernelError> {
    let shape = [
        plan.chains * plan.tiles,
        plan.shape.group.columns * plan.shape.lanes(),
        O::Parts::value(),
    ];
    let prefixes = scratch(launcher, &shape, accumulator(x.dtype));
    let tile_state = TileStateBuffer::new::<O>(launcher, plan, x.dtype)?;
    let grid = plan.grid(
        launcher,
        [x, &prefixes].into_iter().chain(tile_state.tensor()),
    )?;
    // SAFETY: as for the gradient itself.
    unsafe {
        scan_tile_prefixes::launch_unchecked::<O, Stored, Acc, Word, Width>(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            Strided::arg(x, &plan.order, plan.shape.width),
            buffer(&prefixes),
            Geometry::arg(plan),
            tile_state.arg(),
            plan.spec.reverse,
            [x.dtype, prefixes.dtype, tile_state.word],
            plan.shape.width,
        );
    }
    Ok(prefixes)
}

/// Where this unit's first lane is among the prefixes of tile `index` of `chain`.
#[cube]
fn prefix_place(geometry: &Geometry, chain: usize, index: usize) -> usize {
    let columns = comptime!(geometry.shape.group.columns);
    ((chain * geometry.tiles + index) * columns + UNIT_POS as usize % columns)
        * comptime!(geometry.shape.lanes())
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn scan_tile_prefixes<O: ScanOperator, E: Float, A: Float, W: Int, V: Size>(
    x: &Strided<Stored, Width>,
    prefixes: &mut [State<O::Parts>],
    geometry: &Geometry,
    tile_state: &Optional<TileState>,
    #[comptime] reverse: bool,
    #[define(E, A, W)] _types: [ElemType; 3],
    #[define(V)] _width: usize,
) {
    let shape = comptime!(geometry.shape);
    let mut exchange = Exchange::new(comptime!(shape.exchange_shape));
    let mut iter = TileIterator::<O>::new(geometry, tile_state, reverse);
    while iter.active {
        let mut tile = iter.tile(geometry);
        let fetched = tile.fetch(x);
        iter.load_flags(geometry, &mut tile);
        let elements = tile.arrange(&fetched, &mut exchange);
        iter.prefix(
            &fold::<O>(
                geometry,
                &tile,
                &elements,
                &elements,
                &Initial::new_None(),
                reverse,
            ),
            tile_state,
        );
        if iter.writes & ((UNIT_POS as usize) < comptime!(shape.group.columns)) {
            let place = prefix_place(geometry, iter.chain, iter.index());
            #[unroll]
            for lane in 0..comptime!(shape.lanes()) {
                prefixes[place + lane] = iter.carried.states[lane];
            }
        }
        iter.advance();
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn scan_gradient<O: Differentiable, E: Float, A: Float, W: Int, V: Size>(
    grad: &Strided<Stored, Width>,
    x: &Strided<Stored, Width>,
    prefixes: &Optional<Box<[State<O::Parts>]>>,
    out: &mut Target<Stored, Width>,
    geometry: &Geometry,
    tile_state: &Optional<TileState>,
    #[comptime] reverse: bool,
    #[comptime] exclusive: bool,
    #[comptime] resident_cubes: Option<usize>,
    #[define(E, A, W)] _types: [ElemType; 3],
    #[define(V)] _width: usize,
) {
    #[comptime]
    if let Some(cubes) = resident_cubes {
        leave_registers_for::<Acc>(cubes);
    }
    let shape = comptime!(geometry.shape);
    let mut exchange = Exchange::new(comptime!(shape.exchange_shape));
    let mut iter = TileIterator::<Recurrence>::new(geometry, tile_state, comptime!(!reverse));
    while iter.active {
        let mut tile = iter.tile(geometry);
        let (fetched_x, fetched_grad) = (tile.fetch(x), tile.fetch(grad));
        iter.load_flags(geometry, &mut tile);
        let elements = tile.arrange(&fetched_x, &mut exchange);
        let run = fold::<O>(
            geometry,
            &tile,
            &elements,
            &elements,
            &Initial::new_None(),
            reverse,
        );
        let (mut prefix, _) = scan_cube::<O>(&run, comptime!(shape.group), reverse);
        #[comptime]
        if let Optional::Some(prefixes) = prefixes {
            let mut of_tile = Aggregate::<O>::identity(comptime!(shape.lanes()));
            let place = prefix_place(geometry, iter.chain, iter.index());
            #[unroll]
            for lane in 0..comptime!(shape.lanes()) {
                of_tile.states[lane] = prefixes[place + lane];
            }
            let joined = of_tile.then(&prefix);
            prefix.set(&joined);
        }
        let mut grads = tile.arrange(&fetched_grad, &mut exchange);
        let (gates, weights) = slopes::<O>(
            geometry, &tile, prefix, &elements, &mut grads, reverse, exclusive,
        );
        let mut results = backpropagate(
            &mut iter,
            geometry,
            tile_state,
            &tile,
            &gates,
            &grads,
            &Initial::new_None(),
            reverse,
            exclusive,
        );
        if iter.writes {
            #[unroll]
            for at in 0..comptime!(shape.items * shape.width) {
                results[at] = times::<Acc>(weights[at], results[at]);
            }
            tile.store(&results, &mut exchange, out);
        }
        iter.advance();
    }
}

/// Each step's slopes: with respect to the state before it, and to its own element. It also turns
/// `grads`, those of the results, into those of the states that the results come from.
#[cube]
fn slopes<O: Differentiable>(
    geometry: &Geometry,
    tile: &Tile,
    mut prefix: Aggregate<O>,
    elements: &Array<Acc>,
    grads: &mut Array<Acc>,
    #[comptime] reverse: bool,
    #[comptime] exclusive: bool,
) -> (Array<Acc>, Array<Acc>) {
    let (run, lanes) = (comptime!(tile.shape.run()), comptime!(tile.shape.lanes()));
    let mut gates = tile.blank();
    let mut weights = tile.blank();
    settle::<O>(&mut prefix);
    #[unroll]
    for turn in 0..run {
        let step = comptime!(step_at(turn, run, reverse));
        restart::<O>(
            &mut prefix,
            geometry,
            tile,
            &Initial::new_None(),
            step,
            reverse,
            true,
        );
        #[unroll]
        for lane in 0..lanes {
            let at = comptime!(step * lanes + lane);
            let (gate, weight) =
                O::slopes(prefix.states[lane], elements[at], tile.opens(step, reverse));
            gates[at] = gate;
            weights[at] = weight;
            let before = prefix.states[lane];
            prefix.states[lane] = O::advance(before, elements[at], elements[at]);
            grads[at] *= O::value_slope(if exclusive {
                before
            } else {
                prefix.states[lane]
            });
        }
    }
    (gates, weights)
}

/// The *adjoint*, or whole gradient, of the state after each step: its own result's, and what flows
/// back to it through the `gates` of later steps, or from `of_finals`, the gradient of each
/// sequence's final state. `reverse` and `exclusive` are those of the forward scan.
#[cube]
pub(super) fn backpropagate(
    iter: &mut TileIterator<Recurrence>,
    geometry: &Geometry,
    tile_state: &Optional<TileState>,
    tile: &Tile,
    gates: &Array<Acc>,
    grads: &Array<Acc>,
    of_finals: &Initial,
    #[comptime] reverse: bool,
    #[comptime] exclusive: bool,
) -> Array<Acc> {
    let (against, held) = (
        comptime!(!reverse),
        comptime!(tile.shape.items * tile.shape.width),
    );
    // What is scanned is the gradient of the state before a step. An exclusive scan returned that
    // very state; an inclusive one returned the next, whose gradient must pass the gate first.
    let mut adjoints = tile.blank();
    #[unroll]
    for at in 0..held {
        adjoints[at] = if exclusive {
            grads[at]
        } else {
            times::<Acc>(gates[at], grads[at])
        };
    }
    let prefix = iter.prefix(
        &fold::<Recurrence>(geometry, tile, &adjoints, gates, of_finals, against),
        tile_state,
    );
    replay::<Recurrence>(
        geometry,
        tile,
        prefix,
        &mut adjoints,
        gates,
        of_finals,
        against,
        true,
    );
    if comptime!(!exclusive) {
        #[unroll]
        for at in 0..held {
            adjoints[at] += grads[at];
        }
    }
    adjoints
}
