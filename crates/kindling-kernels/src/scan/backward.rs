//! The gradient of a scan.
//!
//! Whatever the operator, the gradient of its running result obeys a linear recurrence that runs
//! against the scan, with each step's slope as the gate. So nothing is ever divided. The slopes come
//! from scanning the input again in registers, which is exact where a stored half would not be.

use cubecl::prelude::*;

use super::engine::run::{Initial, fold, replay, restart, settle, step_at};
use super::engine::{Board, BoardBuffer, Budget, Geometry, Market, Plan, Tile, Walk, Width, Word};
use super::forward::scan;
use super::operators::{Differentiable, Extremum, LogSumExp, Product, Recurrence};
use super::spec::{ScanOp, ScanSpec, check_dims};
use crate::collective::{Acc, Combiner, State, Stored, Summary, scan_cube};
use crate::launch::{Strided, Target, accumulator, buffer, check, scratch};
use crate::math::times;
use crate::{KernelError, Launcher, TensorHandle};

const BUDGET: Budget = Budget {
    inputs: 2,
    units: 128,
    elements: [32, 32],
    heavy: false,
};

/// Exponentials take the registers that a longer run would.
const LOG_SUM_EXP_BUDGET: Budget = Budget {
    inputs: 2,
    units: 256,
    elements: [16, 16],
    heavy: false,
};

/// The gradient of [`scan`] with respect to `x`, given that of its result.
/// [`ScanOp::Sum`] does not need `x`.
///
/// ```
/// # use kindling_kernels::{KernelError, Launcher, TensorHandle};
/// # use kindling_kernels::scan::{ScanOp, ScanSpec, scan, scan_backward};
/// /// With `x` of `[2, 3]` and `grad` of `[1, 1]`, gives `[2, 6]` and `[4, 2]`.
/// fn both_passes(
///     launcher: &Launcher,
///     x: &TensorHandle,
///     grad: TensorHandle,
/// ) -> Result<[TensorHandle; 2], KernelError> {
///     let spec = ScanSpec::new(&[0]);
///     // The clone shares `x`'s buffer, which keeps the forward pass from overwriting it.
///     let products = scan(launcher, x.clone(), ScanOp::Prod, &spec)?;
///     Ok([products, scan_backward(launcher, Some(x), grad, ScanOp::Prod, &spec)?])
/// }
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
        ScanOp::Prod => launch::<Product>(launcher, x()?, grad, spec, BUDGET),
        ScanOp::Max => launch::<Extremum<true>>(launcher, x()?, grad, spec, BUDGET),
        ScanOp::Min => launch::<Extremum<false>>(launcher, x()?, grad, spec, BUDGET),
        ScanOp::LogSumExp => launch::<LogSumExp>(launcher, x()?, grad, spec, LOG_SUM_EXP_BUDGET),
    }
}

fn launch<O: Differentiable>(
    launcher: &Launcher,
    x: &TensorHandle,
    grad: TensorHandle,
    spec: &ScanSpec,
    budget: Budget,
) -> Result<TensorHandle, KernelError> {
    check::like("grad", &grad, x)?;
    check_dims(x.shape(), spec.dims, spec.counts())?;
    if x.shape().num_elements() == 0 {
        return Ok(grad);
    }
    let plan = Plan::new(launcher, x, spec, budget);
    let (order, width) = (&plan.order, plan.shape.width);
    let entries = (plan.tiles > 1)
        .then(|| find_entries::<O>(launcher, x, &plan))
        .transpose()?;
    let out = plan.output_over(launcher, &grad);
    let board = BoardBuffer::new::<Recurrence>(launcher, &plan, x.dtype)?;
    let grid = plan.grid(launcher, [x, &grad].into_iter().chain(board.tensor()))?;
    // SAFETY: `Tile` and `Target` keep every access within its tensor, and the board and the
    // entries have room for every tile of the plan.
    unsafe {
        scan_gradient::launch_unchecked::<O, Stored, Acc, Word, Width>(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            Strided::arg(&grad, order, width),
            Strided::arg(x, order, width),
            entries.as_ref().map(buffer).into(),
            out.arg(),
            plan.geometry(),
            board.arg(),
            spec.reverse,
            spec.exclusive,
            [x.dtype, accumulator(x.dtype), board.word],
            plan.shape.width,
        );
    }
    Ok(out.finish())
}

/// The state in which the forward scan enters each tile.
fn find_entries<O: Combiner>(
    launcher: &Launcher,
    x: &TensorHandle,
    plan: &Plan,
) -> Result<TensorHandle, KernelError> {
    let shape = [
        plan.chains * plan.tiles,
        plan.shape.team.columns * plan.shape.lanes(),
        O::Parts::value(),
    ];
    let entries = scratch(launcher, &shape, accumulator(x.dtype));
    let board = BoardBuffer::new::<O>(launcher, plan, x.dtype)?;
    let grid = plan.grid(launcher, [x, &entries].into_iter().chain(board.tensor()))?;
    // SAFETY: as for the gradient itself.
    unsafe {
        scan_entries::launch_unchecked::<O, Stored, Acc, Word, Width>(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            Strided::arg(x, &plan.order, plan.shape.width),
            buffer(&entries),
            plan.geometry(),
            board.arg(),
            plan.spec.reverse,
            [x.dtype, entries.dtype, board.word],
            plan.shape.width,
        );
    }
    Ok(entries)
}

/// Where this unit's first lane is among the entries of tile `index` of `chain`.
#[cube]
fn entry_place(geometry: &Geometry, chain: usize, index: usize) -> usize {
    let columns = comptime!(geometry.shape.team.columns);
    ((chain * geometry.tiles + index) * columns + UNIT_POS as usize % columns)
        * comptime!(geometry.shape.lanes())
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn scan_entries<O: Combiner, E: Float, A: Float, W: Int, V: Size>(
    x: &Strided<Stored, Width>,
    entries: &mut [State<O::Parts>],
    geometry: &Geometry,
    board: &ComptimeOption<Board>,
    #[comptime] reverse: bool,
    #[define(E, A, W)] _types: [ElemType; 3],
    #[define(V)] _width: usize,
) {
    let shape = comptime!(geometry.shape);
    let mut market = Market::new(comptime!(shape.trading));
    let mut walk = Walk::<O>::new(geometry, board, reverse);
    while walk.active {
        let mut tile = walk.tile(geometry);
        let fetched = tile.fetch(x);
        walk.mark(geometry, &mut tile);
        let elements = tile.arrange(fetched, &mut market);
        walk.prefix(
            &fold::<O>(
                geometry,
                &tile,
                &elements,
                &elements,
                &Initial::new_None(),
                reverse,
            ),
            board,
        );
        if walk.delivers & ((UNIT_POS as usize) < comptime!(shape.team.columns)) {
            let place = entry_place(geometry, walk.chain, walk.index());
            #[unroll]
            for lane in 0..comptime!(shape.lanes()) {
                entries[place + lane] = walk.carried.states[lane];
            }
        }
        walk.advance();
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn scan_gradient<O: Differentiable, E: Float, A: Float, W: Int, V: Size>(
    grad: &Strided<Stored, Width>,
    x: &Strided<Stored, Width>,
    entries: &ComptimeOption<Box<[State<O::Parts>]>>,
    out: &mut Target<Stored, Width>,
    geometry: &Geometry,
    board: &ComptimeOption<Board>,
    #[comptime] reverse: bool,
    #[comptime] exclusive: bool,
    #[define(E, A, W)] _types: [ElemType; 3],
    #[define(V)] _width: usize,
) {
    let shape = comptime!(geometry.shape);
    let mut market = Market::new(comptime!(shape.trading));
    let mut walk = Walk::<Recurrence>::new(geometry, board, comptime!(!reverse));
    while walk.active {
        let mut tile = walk.tile(geometry);
        let (fetched_x, fetched_grad) = (tile.fetch(x), tile.fetch(grad));
        walk.mark(geometry, &mut tile);
        let elements = tile.arrange(fetched_x, &mut market);
        let run = fold::<O>(
            geometry,
            &tile,
            &elements,
            &elements,
            &Initial::new_None(),
            reverse,
        );
        let (mut prefix, _) = scan_cube::<O>(&run, comptime!(shape.team), reverse);
        #[comptime]
        if let ComptimeOption::Some(entries) = entries {
            let mut entry = Summary::<O>::identity(comptime!(shape.lanes()));
            let place = entry_place(geometry, walk.chain, walk.index());
            #[unroll]
            for lane in 0..comptime!(shape.lanes()) {
                entry.states[lane] = entries[place + lane];
            }
            let joined = entry.then(&prefix);
            prefix.set(&joined);
        }
        let mut grads = tile.arrange(fetched_grad, &mut market);
        let (gates, weights) = slopes::<O>(
            geometry, &tile, prefix, &elements, &mut grads, reverse, exclusive,
        );
        let mut results = flow_back(
            &mut walk, geometry, board, &tile, &gates, &grads, reverse, exclusive,
        );
        if walk.delivers {
            #[unroll]
            for at in 0..comptime!(shape.items * shape.width) {
                results[at] = times::<Acc>(weights[at], results[at]);
            }
            tile.store(&results, &mut market, out);
        }
        walk.advance();
    }
}

/// Each step's slopes: with respect to the state before it, and to its own element. It also turns
/// `grads`, those of the results, into those of the states that the results come from.
#[cube]
fn slopes<O: Differentiable>(
    geometry: &Geometry,
    tile: &Tile,
    mut prefix: Summary<O>,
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

/// The whole gradient of the state after each step: its own result's, and what flows back to it
/// through the `gates` of later steps. `reverse` and `exclusive` are those of the forward scan.
#[cube]
pub(super) fn flow_back(
    walk: &mut Walk<Recurrence>,
    geometry: &Geometry,
    board: &ComptimeOption<Board>,
    tile: &Tile,
    gates: &Array<Acc>,
    grads: &Array<Acc>,
    #[comptime] reverse: bool,
    #[comptime] exclusive: bool,
) -> Array<Acc> {
    let (against, held) = (
        comptime!(!reverse),
        comptime!(tile.shape.items * tile.shape.width),
    );
    // What flows is the gradient of the state before a step. An exclusive scan returned that very
    // state; an inclusive one returned the next, whose gradient must pass the gate first.
    let mut flows = tile.blank();
    #[unroll]
    for at in 0..held {
        flows[at] = if exclusive {
            grads[at]
        } else {
            times::<Acc>(gates[at], grads[at])
        };
    }
    let none = Initial::new_None();
    let prefix = walk.prefix(
        &fold::<Recurrence>(geometry, tile, &flows, gates, &none, against),
        board,
    );
    replay::<Recurrence>(
        geometry, tile, prefix, &mut flows, gates, &none, against, true,
    );
    if comptime!(!exclusive) {
        #[unroll]
        for at in 0..held {
            flows[at] += grads[at];
        }
    }
    flows
}
