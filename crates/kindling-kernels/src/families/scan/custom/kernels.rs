//! The kernels of one level. Each keeps the operands of a formula side by side in one array: the
//! state, then the element, and in the backward pass the gradient of their combination.

use cubecl::prelude::*;

use super::formula::{Formula, evaluate};
use super::level::{Level, Run, Runs};
use super::writer::Writer;
use crate::launch::{
    KernelError, Optional, OptionalExpand, Output, Strided, Target, TensorHandle, accumulator,
};
use crate::primitives::types::{Acc, Stored, Width, Written};

/// A state for each run, where there is more than one run.
type PerRun = Optional<Strided<Acc, Const<1>>>;

/// Whose gradients a backward kernel writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Wanted {
    Elements,
    /// Of the state after each element.
    States,
    /// Of the state after each run, through the next run's results alone.
    Prefixes,
}

/// Each run's combination.
pub(super) fn totals(level: &Level) -> Result<TensorHandle, KernelError> {
    forward(level, None, true)
}

/// `prefixes` is the scan of the level above.
pub(super) fn scan(
    level: &Level,
    prefixes: Option<&TensorHandle>,
) -> Result<TensorHandle, KernelError> {
    forward(level, prefixes, false)
}

fn output(level: &Level, per_run: bool) -> Output {
    let (launcher, x) = (level.launcher, &level.elements);
    match per_run {
        true => Output::row_major(launcher, &level.shape_above(), accumulator(x.dtype), 1),
        false => Output::row_major(launcher, x.shape(), x.dtype, level.run_width()),
    }
}

fn forward(
    level: &Level,
    prefixes: Option<&TensorHandle>,
    totals: bool,
) -> Result<TensorHandle, KernelError> {
    let (out, grid, dtype) = (
        output(level, totals),
        level.grid(None)?,
        level.elements.dtype,
    );
    let formulas = level.formulas;
    // SAFETY: `Strided` and `Target` keep every access within its tensor, and only steps of the
    // first level are looked up in the table of segments.
    unsafe {
        scan_runs::launch_unchecked::<Stored, Acc, Written, Width>(
            level.launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            level.arg(),
            prefixes.map(|prefixes| Strided::row_major(prefixes, 1)),
            out.arg(),
            formulas.combine.clone(),
            formulas.identity.clone(),
            totals,
            level.is_exclusive() && !totals,
            [dtype, accumulator(dtype), out.tensor.dtype],
            out.width(),
        );
    }
    Ok(out.finish())
}

/// `of_ends` is the gradient that later runs send to the state after each run.
pub(super) fn backward(
    level: &Level,
    grad: &TensorHandle,
    [prefixes, of_ends]: [Option<&TensorHandle>; 2],
    wanted: Wanted,
) -> Result<TensorHandle, KernelError> {
    let (out, grid) = (
        output(level, wanted == Wanted::Prefixes),
        level.grid(Some(grad))?,
    );
    let (formulas, dtype) = (level.formulas, level.elements.dtype);
    // SAFETY: as in the forward pass.
    unsafe {
        scan_runs_backward::launch_unchecked::<Stored, Acc, Written, Width>(
            level.launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            level.arg(),
            Strided::row_major(grad, 1),
            prefixes.map(|prefixes| Strided::row_major(prefixes, 1)),
            of_ends.map(|of_ends| Strided::row_major(of_ends, 1)),
            out.arg(),
            formulas.combine.clone(),
            formulas.derivative.clone(),
            wanted,
            level.is_exclusive(),
            [dtype, accumulator(dtype), out.tensor.dtype],
            out.width(),
        );
    }
    Ok(out.finish())
}

/// Room for `states` states. The first is the one that `run` starts from, and the rest are zeros.
#[cube]
fn first_operands(
    runs: &Runs,
    run: &Run,
    prefixes: &PerRun,
    #[comptime] states: usize,
) -> Array<Acc> {
    let parts = comptime!(runs.parts);
    let mut operands = Array::<Acc>::new(comptime!(states * parts));
    #[unroll]
    for number in 0..comptime!(states * parts) {
        operands[number] = Acc::from_int(0);
    }
    #[comptime]
    if let Optional::Some(prefixes) = prefixes {
        // The first run restarts, so what it reads does not matter.
        let place = runs.place_above(run, run.number.max(1) - 1);
        place.read::<Acc>(prefixes, &mut operands, 0usize, parts);
    }
    operands
}

/// Takes the state over the element at `turn`, or replaces it with that if it starts `afresh`.
#[cube]
fn advance(
    runs: &Runs,
    run: &Run,
    turn: usize,
    afresh: bool,
    operands: &mut Array<Acc>,
    #[comptime] combine: Formula,
) {
    let parts = comptime!(runs.parts);
    runs.place(run, turn)
        .read::<Stored>(&runs.elements, operands, parts, parts);
    let combined = evaluate(combine, &*operands);
    #[unroll]
    for part in 0..parts {
        operands[part] = select(afresh, operands[parts + part], combined[part]);
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn scan_runs<E: Float, A: Float, W: Float, V: Size>(
    runs: &Runs,
    prefixes: &PerRun,
    out: &mut Target<Written, Width>,
    #[comptime] combine: Formula,
    #[comptime] identity: Formula,
    #[comptime] totals: bool,
    #[comptime] exclusive: bool,
    #[define(E, A, W)] _types: [ElemType; 3],
    #[define(V)] _width: usize,
) {
    let parts = comptime!(runs.parts);
    let run = runs.own();
    if run.exists {
        let mut writer = Writer::new(parts);
        let mut operands = first_operands(runs, &run, prefixes, 2usize);
        let nothing = evaluate(identity, &operands);
        for turn in run.first..run.end {
            let place = runs.place(&run, turn);
            let mut afresh = runs.restarts(turn);
            if totals {
                afresh |= turn == run.first;
            }
            if exclusive {
                #[unroll]
                for part in 0..parts {
                    writer.write(
                        &place,
                        out,
                        part,
                        select(afresh, nothing[part], operands[part]),
                    );
                }
            }
            advance(
                runs,
                &run,
                turn,
                afresh,
                &mut operands,
                comptime!(combine.clone()),
            );
            if comptime!(!totals && !exclusive) {
                #[unroll]
                for part in 0..parts {
                    writer.write(&place, out, part, operands[part]);
                }
            }
        }
        if totals {
            #[unroll]
            for part in 0..parts {
                writer.write(
                    &runs.place_above(&run, run.number),
                    out,
                    part,
                    operands[part],
                );
            }
        }
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn scan_runs_backward<E: Float, A: Float, W: Float, V: Size>(
    runs: &Runs,
    grad: &Strided<Stored, Const<1>>,
    prefixes: &PerRun,
    of_ends: &PerRun,
    out: &mut Target<Written, Width>,
    #[comptime] combine: Formula,
    #[comptime] derivative: Formula,
    #[comptime] wanted: Wanted,
    #[comptime] exclusive: bool,
    #[define(E, A, W)] _types: [ElemType; 3],
    #[define(V)] _width: usize,
) {
    let parts = comptime!(runs.parts);
    let flow = comptime!(2 * parts);
    let run = runs.own();
    if run.exists {
        let mut writer = Writer::new(parts);
        let mut operands = first_operands(runs, &run, prefixes, 3usize);
        let mut priors = Array::<Acc>::new(comptime!(runs.length * parts));
        for turn in run.first..run.end {
            #[unroll]
            for part in 0..parts {
                priors[(turn - run.first) * parts + part] = operands[part];
            }
            advance(
                runs,
                &run,
                turn,
                runs.restarts(turn),
                &mut operands,
                comptime!(combine.clone()),
            );
        }
        #[comptime]
        if let Optional::Some(of_ends) = of_ends {
            runs.place_above(&run, run.number)
                .read::<Acc>(of_ends, &mut operands, flow, parts);
        }

        for back in 0..run.end - run.first {
            let turn = run.end - 1 - back;
            let (place, afresh) = (runs.place(&run, turn), runs.restarts(turn));
            let mut incoming = Array::<Acc>::new(parts);
            place.read::<Stored>(grad, &mut incoming, 0usize, parts);
            place.read::<Stored>(&runs.elements, &mut operands, parts, parts);
            #[unroll]
            for part in 0..parts {
                operands[part] = priors[(turn - run.first) * parts + part];
                if comptime!(!exclusive) {
                    operands[flow + part] += incoming[part];
                }
            }
            let grads = evaluate(comptime!(derivative.clone()), &operands);
            #[unroll]
            for part in 0..parts {
                let of_state = operands[flow + part];
                if comptime!(wanted == Wanted::States) {
                    writer.write(&place, out, part, of_state);
                } else if comptime!(wanted == Wanted::Elements) {
                    writer.write(
                        &place,
                        out,
                        part,
                        select(afresh, of_state, grads[parts + part]),
                    );
                }
                let mut of_prior = grads[part];
                if exclusive {
                    of_prior += incoming[part];
                }
                operands[flow + part] = select(afresh, Acc::from_int(0), of_prior);
            }
        }
        if comptime!(wanted == Wanted::Prefixes) {
            // The first run sends nothing back, and the last is sent nothing.
            let place = runs.place_above(&run, (run.number + runs.count - 1) % runs.count);
            #[unroll]
            for part in 0..parts {
                writer.write(&place, out, part, operands[flow + part]);
            }
        }
    }
}
