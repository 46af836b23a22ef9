//! The linear formulas, as stock ops.
//!
//! Such a formula keeps nothing for the backward pass, and its gradient is the incoming one times a
//! number. Fusion can merge both passes with the ops around them, whereas a kernel of ours ends the
//! fused block and goes through memory each way.

use burn::backend::Dispatch;
use burn::tensor::Tensor;
use kindling_kernels::elementwise::BinaryOp::{self, Add, Axpy, Div, Mul, ReverseSub, Sub};
use kindling_kernels::elementwise::Formula;

use super::backend::WideSumOps;
use crate::backend::is_fused;
use crate::stock::widen;

/// With fewer elements than this the host is the limit, and one op of ours costs it less than
/// several of Burn's.
const FEWEST_ELEMENTS: usize = 1 << 20;

/// Whether Fusion trains this formula faster than the kernels do, and by the same rules.
pub(super) fn suits_fusion<const D: usize>(
    formula: &Formula,
    x: &Tensor<D>,
    y: &Tensor<D>,
) -> bool {
    let shape = x.dims();
    // Fusion's sum over a broadcast dim is tuned, so its bits can differ between runs. Fusion also
    // misreads some views that have a dim of size 1.
    let plain = shape == y.dims() && !shape.contains(&1);
    // In the kernels, a factor of 0 wins over an infinite gradient, and the other way round.
    let ordinary = |factor: f64| (factor as f32).is_normal();
    let keeps_rules = |op| !matches!(op, Axpy { alpha } if !ordinary(alpha));
    let second_suits = |(then, scalar)| {
        let scales = matches!(then, Mul | Div);
        is_linear_with_scalar(then) && keeps_rules(then) && (!scales || ordinary(scalar))
    };
    is_linear(formula.op)
        && keeps_rules(formula.op)
        && formula.then.is_none_or(second_suits)
        && plain
        && x.shape().num_elements() >= FEWEST_ELEMENTS
        && (x.is_tracked() || y.is_tracked())
        && is_fused(&x.device())
}

/// Halves are computed in f32 and rounded once, which costs nothing inside a fused kernel.
pub(super) fn through_fusion<const D: usize>(
    formula: &Formula,
    x: Tensor<D>,
    y: Tensor<D>,
) -> Tensor<D> {
    let dtype = x.dtype();
    let Some((then, scalar)) = formula.then else {
        return match formula.op {
            Axpy { .. } => combine(formula.op, widen(x), widen(y)).cast(dtype),
            rounds_once => combine(rounds_once, x, y),
        };
    };
    let combined = if formula.op == Add && dtype.size() == 2 {
        Tensor::from_dispatch(Dispatch::wide_sum(x.into_dispatch(), y.into_dispatch()))
    } else {
        combine(formula.op, widen(x), widen(y))
    };
    with_scalar(then, combined, scalar).cast(dtype)
}

/// Whether `op` is linear in both its operands together.
pub(super) fn is_linear(op: BinaryOp) -> bool {
    matches!(op, Add | Sub | ReverseSub | Axpy { .. })
}

/// Whether `op` is linear in its first operand.
pub(super) fn is_linear_with_scalar(op: BinaryOp) -> bool {
    is_linear(op) || matches!(op, Mul | Div)
}

pub(super) fn combine<const D: usize>(op: BinaryOp, a: Tensor<D>, b: Tensor<D>) -> Tensor<D> {
    match op {
        Add => a + b,
        Sub => a - b,
        ReverseSub => b - a,
        Axpy { alpha } => a * alpha + b,
        other => unreachable!("{other:?} is not linear"),
    }
}

pub(super) fn with_scalar<const D: usize>(op: BinaryOp, a: Tensor<D>, scalar: f64) -> Tensor<D> {
    match op {
        Add => a + scalar,
        Sub => a - scalar,
        ReverseSub => -a + scalar,
        Axpy { alpha } => a * alpha + scalar,
        Mul => a * scalar,
        Div => a / scalar,
        other => unreachable!("{other:?} is not linear"),
    }
}
