//! Each binary op from stock ops, written so that autodiff finds the kernels' slopes.

use std::f64::consts::TAU;

use burn::tensor::{Bool, Tensor};
use kindling_kernels::elementwise::{BinaryOp, Condition};

use crate::elementwise::linear;
use crate::stock::replaces_extremum;

pub(super) fn evaluate<const D: usize>(op: BinaryOp, a: Tensor<D>, b: Tensor<D>) -> Tensor<D> {
    if linear::is_linear(op) {
        return linear::combine(op, a, b);
    }
    // The same values, for the parts of an op that have no slope.
    let (u, v) = (a.clone().detach(), b.clone().detach());
    let flat = |value: Tensor<D>| tracked_zeros(&a) + tracked_zeros(&b) + value;
    let truth = |holds: Tensor<D, Bool>| flat(a.zeros_like().mask_fill(holds, 1));
    let choose = |takes_b: Tensor<D, Bool>| a.clone().mask_where(takes_b, b.clone());
    let is_true = |x: Tensor<D>| x.equal_elem(0).bool_not();
    match op {
        BinaryOp::Mul => a * b,
        BinaryOp::Div => a / b,
        BinaryOp::Pow => power(a, b),
        BinaryOp::Atan2 => {
            let origin = u.clone().equal_elem(0).bool_and(v.clone().equal_elem(0));
            a.atan2(b.mask_fill(origin.clone(), 1))
                .mask_where(origin, u.atan2(v))
        }
        BinaryOp::ReverseDiv => b / a,
        BinaryOp::ReversePow => power(b, a),
        BinaryOp::ReverseMod => evaluate(BinaryOp::FloorMod, b, a),
        BinaryOp::Max => choose(replaces_extremum(v, u, Tensor::greater)),
        BinaryOp::Min => choose(replaces_extremum(v, u, Tensor::lower)),
        BinaryOp::AbsMax => choose(replaces_extremum(v.abs(), u.abs(), Tensor::greater)),
        BinaryOp::AbsMin => choose(replaces_extremum(v.abs(), u.abs(), Tensor::lower)),
        BinaryOp::Copy => tracked_zeros(&a) + b,
        BinaryOp::SquaredDiff => (a - b).square(),
        BinaryOp::SafeDiv => {
            (a / b.mask_fill(v.clone().equal_elem(0), 1)).mask_fill(v.equal_elem(0), 0)
        }
        BinaryOp::FloorDiv => flat((u / v).floor()),
        BinaryOp::TruncDiv => flat((u / v).trunc()),
        BinaryOp::FloorMod | BinaryOp::FMod | BinaryOp::Remainder => remainder(op, a, b),
        BinaryOp::Eq => truth(u.equal(v)),
        BinaryOp::Ne => truth(u.equal(v).bool_not()),
        BinaryOp::Lt => truth(u.lower(v)),
        BinaryOp::Le => truth(u.lower_equal(v)),
        BinaryOp::Gt => truth(u.greater(v)),
        BinaryOp::Ge => truth(u.greater_equal(v)),
        BinaryOp::And => truth(is_true(u).bool_and(is_true(v))),
        BinaryOp::Or => truth(is_true(u).bool_or(is_true(v))),
        BinaryOp::Xor => truth(is_true(u).bool_xor(is_true(v))),
        BinaryOp::Close { epsilon } => truth((u - v).abs().lower_equal_elem(epsilon)),
        BinaryOp::RelativeError => relative_error(a, b),
        BinaryOp::RelativeErrorAbove { threshold, min_abs } => {
            let large = (u.clone() - v.clone()).abs().greater_equal_elem(min_abs);
            truth(relative_error(u, v).greater_elem(threshold).bool_and(large))
        }
        BinaryOp::PowDerivative => {
            let at_pole = u.equal_elem(0).bool_and(v.equal_elem(0));
            b.clone() * power(a.mask_fill(at_pole, 1), b - 1)
        }
        BinaryOp::LogPoisson { full } => {
            let loss = b.clone().exp() - a.clone() * b;
            if !full {
                return loss;
            }
            let few = u.greater_elem(1).bool_not();
            let count = a.mask_fill(few.clone(), 1);
            let stirling = count.clone() * (count.clone().log() - 1) + (count * TAU).log() / 2;
            loss + stirling.mask_fill(few, 0)
        }
        BinaryOp::SetIf(condition) => choose(meets(v, condition)),
        BinaryOp::ReplaceIf(condition) => choose(meets(u, condition)),
        BinaryOp::LeakyRelu => a.clone().mask_where(u.lower_elem(0), b * a),
        BinaryOp::Elu => {
            let negative = u.lower_elem(0);
            a.clone().mask_where(
                negative.clone(),
                b * (a.mask_fill(negative.bool_not(), 0).exp() - 1),
            )
        }
        BinaryOp::Clip => {
            let raised = a.mask_where(u.lower(-v.clone()), -b.clone());
            raised.clone().mask_where(raised.greater(v), b)
        }
        other => panic!("{other:?} needs a newer burn-kindling"),
    }
}

/// How many tensors of the result's size [`evaluate`] and its operands hold at once.
pub(super) fn peak_tensors(op: BinaryOp) -> usize {
    use BinaryOp::*;
    match op {
        Add | Sub | Mul | Div | ReverseSub | ReverseDiv | SquaredDiff | Axpy { .. } => 4,
        FloorMod | FMod | Remainder | ReverseMod | LogPoisson { .. } => 12,
        _ => 7,
    }
}

fn meets<const D: usize>(x: Tensor<D>, condition: Condition) -> Tensor<D, Bool> {
    match condition {
        Condition::Eq(value) => x.equal_elem(value),
        Condition::Ne(value) => x.equal_elem(value).bool_not(),
        Condition::Lt(value) => x.lower_elem(value),
        Condition::Le(value) => x.lower_equal_elem(value),
        Condition::Gt(value) => x.greater_elem(value),
        Condition::Ge(value) => x.greater_equal_elem(value),
        Condition::AbsEq(value) => meets(x.abs(), Condition::Eq(value)),
        Condition::AbsNe(value) => meets(x.abs(), Condition::Ne(value)),
        Condition::AbsLt(value) => meets(x.abs(), Condition::Lt(value)),
        Condition::AbsLe(value) => meets(x.abs(), Condition::Le(value)),
        Condition::AbsGt(value) => meets(x.abs(), Condition::Gt(value)),
        Condition::AbsGe(value) => meets(x.abs(), Condition::Ge(value)),
        Condition::Within { value, epsilon } => meets(x - value, Condition::AbsLe(epsilon)),
        Condition::Outside { value, epsilon } => meets(x - value, Condition::AbsGt(epsilon)),
        Condition::Nan => x.is_nan(),
        Condition::Infinite => x.is_inf(),
        other => panic!("{other:?} needs a newer burn-kindling"),
    }
}

/// Zeros that depend on `x`, so that it gets a gradient of zeros rather than none.
fn tracked_zeros<const D: usize>(x: &Tensor<D>) -> Tensor<D> {
    x.clone()
        .mask_fill(Tensor::<D, Bool>::full(x.shape(), true, &x.device()), 0)
}

/// `a^b`, whose slopes at zero are their limits and not `0 * inf`.
fn power<const D: usize>(a: Tensor<D>, b: Tensor<D>) -> Tensor<D> {
    let (u, v) = (a.clone().detach(), b.clone().detach());
    let flat_in_b = u
        .clone()
        .equal_elem(0)
        .bool_and(v.clone().greater_equal_elem(0));
    a.mask_where(v.clone().equal_elem(0), u)
        .powf(b.mask_where(flat_in_b, v))
}

/// `a` less a whole number of `b`.
fn remainder<const D: usize>(op: BinaryOp, a: Tensor<D>, b: Tensor<D>) -> Tensor<D> {
    let (u, v) = (a.clone().detach(), b.clone().detach());
    let (size, zeros) = (v.clone().abs(), u.zeros_like());
    let small = u.clone().abs().lower(size.clone());
    let left = u
        .clone()
        .abs()
        .remainder(size.clone())
        .mask_where(small, u.clone().abs());
    let rest = left.clone() * u.clone().sign();
    let count = ((u.clone() - rest.clone()) / v.clone()).round();
    let direction = u.sign() * v.clone().sign();
    let more = match op {
        BinaryOp::FloorMod => zeros
            .clone()
            .mask_fill((rest.clone().sign() * v.clone().sign()).lower_elem(0), -1),
        BinaryOp::Remainder => {
            let odd = count.clone().abs().remainder_scalar(2).equal_elem(1);
            let nearer = (left.clone() * 2)
                .greater(size.clone())
                .bool_or((left * 2).equal(size).bool_and(odd));
            zeros.clone().mask_where(nearer, direction)
        }
        _ => zeros.clone(),
    };
    let value = rest - (more.clone() * v).mask_fill(more.clone().equal_elem(0), 0);
    // The exact value, plus a change that is zero but has the slopes 1 and `-count`.
    let finite = |x: Tensor<D>| x.clone().mask_fill(x.is_finite().bool_not(), 0);
    let change = finite(a) - finite(b) * finite(count + more);
    value + (change.clone() - change.detach())
}

fn relative_error<const D: usize>(a: Tensor<D>, b: Tensor<D>) -> Tensor<D> {
    let size = a.clone().abs() + b.clone().abs();
    (a - b).abs() / size.clone().mask_fill(size.equal_elem(0), 1)
}
