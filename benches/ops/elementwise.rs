//! Scale and bias, and a pairwise op.

use anyhow::Result;
use burn::tensor::Tensor;
use burn_kindling::BinaryOp;
use kindling_kernels::elementwise::{self as kernels, Formula};

use super::case::{Case, Layout};
use super::contest::{Arena, Contest};
use super::report::Pass;

const SCALAR: f64 = 1.5;

pub fn scale_bias(arena: &mut Arena, case: &Case) -> Result<Vec<Pass>> {
    let shape: [usize; 4] = case.shape[..].try_into()?;
    // Given all four dims, because a contest's inputs have one rank.
    let per_channel = [1, shape[1], 1, 1];
    let inputs = [
        arena.random_in(shape, case.layout),
        arena.random(per_channel),
        arena.random(per_channel),
    ];
    let kept = [0, 1].map(|input| arena.handle(inputs[input].clone()));
    let flatten = |parameter: Tensor<4>| parameter.reshape::<1, _>([-1]);
    let flat = arena.settled([1, 2].map(|input| flatten(inputs[input].clone())));
    let tensor_bytes = case.elements() * arena.dtype.size();
    let contest = Contest {
        inputs,
        kindling: Box::new(|[x, scale, bias]| {
            // Like stock's, the parameters come in the shape that the op takes, unless gradients
            // must flow back to the inputs.
            let [scale, bias] = if x.is_require_grad() {
                [scale, bias].map(flatten)
            } else {
                flat.clone()
            };
            burn_kindling::scale_bias(x, scale, bias, 1)
        }),
        stock: vec![("obvious", Box::new(|[x, scale, bias]| x * scale + bias))],
        bytes: [2 * tensor_bytes, 3 * tensor_bytes],
    };
    let (formula, wanted) = (
        Formula::new(BinaryOp::Mul),
        [&shape[..], &per_channel, &per_channel].map(Some),
    );
    arena.run(contest, |on, grad| {
        kernels::backward(
            on,
            &formula,
            kept.each_ref().map(Some),
            wanted,
            grad.clone(),
        )
    })
}

pub fn pairwise_scalar(arena: &mut Arena, case: &Case) -> Result<Vec<Pass>> {
    let [rows, columns] = case.shape[..].try_into()?;
    let y: Tensor<2> = match case.layout {
        Some(Layout::Transposed) => arena.settled(arena.random([columns, rows]).transpose()),
        Some(Layout::Row) => arena.random([1, columns]),
        _ => arena.random([rows, columns]),
    };
    let y_shape = y.dims();
    let y_elements = y.shape().num_elements();
    let contest = Contest {
        // A full-sized `y` shares its gradient with `x`.
        bytes: [y_elements, y_elements % case.elements()]
            .map(|of_y| (2 * case.elements() + of_y) * arena.dtype.size()),
        inputs: [arena.random([rows, columns]), y],
        kindling: Box::new(|[x, y]| {
            burn_kindling::pairwise_scalar(x, y, BinaryOp::Add, BinaryOp::Mul, SCALAR)
        }),
        stock: vec![("obvious", Box::new(|[x, y]| (x + y) * SCALAR))],
    };
    let mut formula = Formula::new(BinaryOp::Add);
    formula.then = Some((BinaryOp::Mul, SCALAR));
    let wanted = [Some(&case.shape[..]), Some(&y_shape), None];
    arena.run(contest, |on, grad| {
        kernels::backward(on, &formula, [None; 2], wanted, grad.clone())
    })
}
