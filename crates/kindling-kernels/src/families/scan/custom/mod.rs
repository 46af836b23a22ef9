//! Scans under an operator that is given as data, whose states have any number of parts.
//!
//! A unit takes a *run* of one sequence. The totals of the runs are a shorter sequence, one *level*
//! up. Scanning that gives each run the state that it starts from.
//!
//! The gradient of such a scan is a recurrence of matrices, but none is ever formed. The state after
//! a run is also the operator of the state before it and the run's total. So the level above passes
//! gradients from run to run by the operator's own derivative.

mod formula;
mod kernels;
mod level;
mod writer;

pub use formula::{Formula, Formulas, Step};

use super::spec::{ScanSpec, check_dims};
use crate::launch::{KernelError, Launcher, TensorHandle, check};
use kernels::Wanted;
use level::Level;

/// Scans `x`, of shape `[n, outer, len, inner]`, along dim 2, which `spec` must name.
pub fn scan(
    launcher: &Launcher,
    x: &TensorHandle,
    formulas: &Formulas,
    spec: &ScanSpec,
) -> Result<TensorHandle, KernelError> {
    check_arguments(x, formulas, spec)?;
    if x.shape().num_elements() == 0 {
        return Ok(x.clone());
    }
    scan_level(&Level::first(launcher, x, formulas, spec))
}

/// The gradient of [`scan`] with respect to `x`.
pub fn scan_backward(
    launcher: &Launcher,
    x: &TensorHandle,
    grad: &TensorHandle,
    formulas: &Formulas,
    spec: &ScanSpec,
) -> Result<TensorHandle, KernelError> {
    check_arguments(x, formulas, spec)?;
    check::like("grad", grad, x)?;
    if x.shape().num_elements() == 0 {
        return Ok(grad.clone());
    }
    backward_level(
        &Level::first(launcher, x, formulas, spec),
        grad,
        Wanted::Elements,
    )
}

fn check_arguments(
    x: &TensorHandle,
    formulas: &Formulas,
    spec: &ScanSpec,
) -> Result<(), KernelError> {
    check::float("x", x)?;
    let Formulas {
        identity,
        combine,
        derivative,
    } = formulas;
    let arities = [identity, combine, derivative].map(Formula::arity);
    match (&x.shape()[..], spec.dims) {
        (&[n, _, _, _], [2]) if arities == [(0, n), (2 * n, n), (3 * n, 2 * n)] => {
            check_dims(x.shape(), spec.dims, spec.counts())
        }
        _ => {
            let expected = format!("[{}, outer, len, inner] along dim 2", arities[0].1);
            Err(check::wrong_shape("x", x.shape(), expected))
        }
    }
}

/// The level of this one's totals, unless it is a single run.
fn level_above<'a>(level: &Level<'a>) -> Result<Option<Level<'a>>, KernelError> {
    let totals = (level.runs() > 1).then(|| kernels::totals(level));
    Ok(totals.transpose()?.map(|totals| level.above(totals)))
}

fn scan_level(level: &Level) -> Result<TensorHandle, KernelError> {
    let prefixes = level_above(level)?
        .map(|above| scan_level(&above))
        .transpose()?;
    kernels::scan(level, prefixes.as_ref())
}

/// The gradients of a level's elements or states, given `grad`, that of its results.
fn backward_level(
    level: &Level,
    grad: &TensorHandle,
    wanted: Wanted,
) -> Result<TensorHandle, KernelError> {
    let Some(above) = level_above(level)? else {
        return kernels::backward(level, grad, [None, None], wanted);
    };
    let prefixes = scan_level(&above)?;
    let of_prefixes = kernels::backward(level, grad, [Some(&prefixes), None], Wanted::Prefixes)?;
    let of_ends = backward_level(&above, &of_prefixes, Wanted::States)?;
    kernels::backward(level, grad, [Some(&prefixes), Some(&of_ends)], wanted)
}
