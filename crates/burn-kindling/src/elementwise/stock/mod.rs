mod table;

use burn::tensor::Tensor;
use kindling_kernels::elementwise::Formula;

use crate::stock::{degenerate, in_full_precision, widen};

/// `shape` is that of the result.
pub(super) fn apply<const D: usize, const P: usize>(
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
    let spread = |operand: Tensor<P>| {
        let mut lined_up = [1; D];
        lined_up[formula.dim..formula.dim + P].copy_from_slice(&operand.dims());
        widen(operand).reshape(lined_up).expand(shape)
    };
    in_full_precision(x, |x| {
        let x = x.expand(shape);
        let y = y.map_or_else(|| x.full_like(formula.constant), spread);
        let mut result = table::evaluate(formula.op, x, y);
        if let Some((then, scalar)) = formula.then {
            result = table::evaluate(then, result.clone(), result.full_like(scalar));
        }
        z.into_iter().fold(result, |result, z| result + spread(z))
    })
}
