mod table;

use burn::tensor::Tensor;
use kindling_kernels::elementwise::Formula;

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
            result + degenerate(other, shape)
        });
    }
    let then = formula.then.map(|(then, _)| table::peak_tensors(then));
    let tensors = table::peak_tensors(formula.op) + then.unwrap_or(0);
    check_scratch(
        name,
        &[(tensors * working_size(x.dtype()), shape.iter().product())],
    );
    let broadcast = |operand: Tensor<P>| {
        let mut lined_up = [1; D];
        lined_up[formula.dim..formula.dim + P].copy_from_slice(&operand.dims());
        widen(operand).reshape(lined_up).expand(shape)
    };
    in_full_precision(x, |x| {
        let x = x.expand(shape);
        let y = y.map_or_else(|| x.full_like(formula.constant), broadcast);
        let mut result = table::evaluate(formula.op, x, y);
        if let Some((then, scalar)) = formula.then {
            result = table::evaluate(then, result.clone(), result.full_like(scalar));
        }
        z.into_iter()
            .fold(result, |result, z| result + broadcast(z))
    })
}
