mod table;

use burn::tensor::Tensor;
use kindling_kernels::elementwise::{BinaryOp, Formula};

use super::linear;
use crate::stock::{check_scratch, degenerate, in_full_precision, widen, working_size};

/// `shape` is that of the result.
#[track_caller]
pub(super) fn apply<const D: usize, const P: usize>(
    name: &str,
    formula: &Formula,
    shape: [usize; D],
    x: Tensor<D>,
    y: Option<Tensor<P>>,
    z: Option<Tensor<P>>,
) -> Tensor<D> {
    if shape.contains(&0) {
        let others = y.into_iter().chain(z);
        return others.fold(degenerate(x, shape), |result, other| {
            let dtype = result.dtype();
            result + degenerate(other, shape).cast(dtype)
        });
    }
    let then = formula.then.map(|(then, _)| table::peak_tensors(then));
    let tensors = table::peak_tensors(formula.op) + then.unwrap_or(0);
    check_scratch(
        name,
        &[(tensors * working_size(x.dtype()), shape.iter().product())],
    );
    let lined_up = |operand: Tensor<P>| {
        let mut dims = [1; D];
        dims[formula.dim..formula.dim + P].copy_from_slice(&operand.dims());
        widen(operand).reshape(dims)
    };
    in_full_precision(x, |x| {
        let x = expanded(x, shape);
        let mut result = match y.map(lined_up) {
            // Burn's arithmetic broadcasts for itself.
            Some(y) if formula.op == BinaryOp::Mul => x * y,
            Some(y) => table::evaluate(formula.op, x, expanded(y, shape)),
            None => with_scalar(formula.op, x, formula.constant),
        };
        if let Some((then, scalar)) = formula.then {
            result = with_scalar(then, result, scalar);
        }
        z.into_iter().fold(result, |result, z| result + lined_up(z))
    })
}

/// Even an expansion that changes nothing is a call of Burn's, and a node of its graph.
fn expanded<const D: usize>(x: Tensor<D>, shape: [usize; D]) -> Tensor<D> {
    if x.dims() == shape {
        x
    } else {
        x.expand(shape)
    }
}

/// Only an op that has no scalar form in Burn needs a tensor full of the scalar.
fn with_scalar<const D: usize>(op: BinaryOp, x: Tensor<D>, scalar: f64) -> Tensor<D> {
    if linear::is_linear_with_scalar(op) {
        linear::with_scalar(op, x, scalar)
    } else {
        let scalars = x.full_like(scalar);
        table::evaluate(op, x, scalars)
    }
}
