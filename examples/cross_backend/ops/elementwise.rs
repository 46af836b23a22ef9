//! Scale, bias and the pairwise ops.

use std::array;

use anyhow::Result;
use burn::tensor::{Device, Tensor};
use burn_kindling::BinaryOp;
use kindling_catalogue::Array;
use kindling_catalogue::elementwise::oracle::formula;

use super::arrays::{incoming_gradient, random};
use super::trial::{Comparison, Trial};

const FULL: [usize; 2] = [160, 64];
/// Has two dims, because a trial's inputs have one rank.
const PER_COLUMN: [usize; 2] = [1, FULL[1]];

pub fn scale_bias(device: &Device) -> Result<Comparison> {
    trial([FULL, PER_COLUMN, PER_COLUMN], BinaryOp::Mul, None).compare(
        device,
        |[x, scale, bias]| burn_kindling::scale_bias(x, vector(scale), vector(bias), 1),
        |[x, scale, bias]| x * scale + bias,
    )
}

pub fn scale(device: &Device) -> Result<Comparison> {
    trial([FULL, PER_COLUMN], BinaryOp::Mul, None).compare(
        device,
        |[x, scale]| burn_kindling::scale(x, vector(scale), 1),
        |[x, scale]| x * scale,
    )
}

pub fn bias(device: &Device) -> Result<Comparison> {
    trial([FULL, PER_COLUMN], BinaryOp::Add, None).compare(
        device,
        |[x, bias]| burn_kindling::bias(x, vector(bias), 1),
        |[x, bias]| x + bias,
    )
}

pub fn affine(device: &Device) -> Result<Comparison> {
    let (alpha, beta) = (1.5, -0.25);
    let then = Some((BinaryOp::Add, beta));
    trial([FULL], BinaryOp::Axpy { alpha }, then).compare::<2, 2>(
        device,
        |[x]| burn_kindling::affine(x, alpha, beta),
        |[x]| x * alpha + beta,
    )
}

pub fn pairwise(device: &Device) -> Result<Comparison> {
    trial([FULL, FULL], BinaryOp::SquaredDiff, None).compare::<2, 2>(
        device,
        |[x, y]| burn_kindling::pairwise(x, y, BinaryOp::SquaredDiff),
        |[x, y]| (x - y).square(),
    )
}

pub fn pairwise_scalar(device: &Device) -> Result<Comparison> {
    let scalar = 1.5;
    trial([FULL, FULL], BinaryOp::Add, Some((BinaryOp::Mul, scalar))).compare::<2, 2>(
        device,
        |[x, y]| burn_kindling::pairwise_scalar(x, y, BinaryOp::Add, BinaryOp::Mul, scalar),
        |[x, y]| (x + y) * scalar,
    )
}

/// `then(op(x, y), scalar) + z`, where the first `N` operands have `shapes` and the rest are zero.
fn trial<const N: usize>(
    shapes: [[usize; 2]; N],
    op: BinaryOp,
    then: Option<(BinaryOp, f64)>,
) -> Trial<N> {
    let inputs: [Array; N] = array::from_fn(|n| random(&shapes[n], n as u64));
    let (zero, grad) = (Array::full(&[1, 1], 0.0), incoming_gradient(&FULL));
    let operands = array::from_fn(|n| inputs.get(n).unwrap_or(&zero));
    let (value, operand_grads) = formula(operands, op, then, &grad);
    Trial {
        inputs,
        value,
        grad,
        input_grads: array::from_fn(|n| operand_grads[n].clone()),
    }
}

fn vector(row: Tensor<2>) -> Tensor<1> {
    row.squeeze_dim(0)
}
