use kindling_catalogue::elementwise::oracle;
use kindling_kernels::elementwise::{self as kernels, BinaryOp, Formula};

use super::fixture::{Fixture, in_every_variant};
use crate::harness::*;

in_every_variant! { fewer_operands:
    dense(F32, Dense, Nothing),
    f16_padded(F16, Padded, Nothing),
    gapped(F32, Gapped, Nothing),
}

/// A constant in place of `y`, and a bias, whose backward pass reads no operand.
fn fewer_operands(fixture: &Fixture) {
    let (on, shape) = (fixture.launcher(), [37, 29]);
    let (x, host_x) = fixture.input(&random(&shape, 1));
    let (grad, host_grad) = fixture.input(&random(&shape, 2));

    let mut affine = Formula::new(BinaryOp::Mul);
    (affine.constant, affine.then) = (2.5, Some((BinaryOp::Add, -1.0)));
    let value = kernels::forward(&on, &affine, x.clone(), None, None).unwrap();
    fixture.check(&value, &host_x.map(|x| 2.5 * x - 1.0), "affine");
    let wanted = [Some(&shape[..]), None, None];
    let [of_x, ..] = kernels::backward(&on, &affine, [None; 2], wanted, grad.clone()).unwrap();
    let expected = host_grad.map(|grad| 2.5 * grad);
    fixture.check(&of_x.unwrap(), &expected, "affine's gradient");

    let (add, zeros) = (Formula::new(BinaryOp::Add), Array::full(&[1, 29], 0.0));
    let (_, [_, expected, _]) =
        oracle::formula([&host_x, &zeros, &zeros], add.op, None, &host_grad);
    let wanted = [None, Some(&zeros.shape[..]), None];
    let [_, of_bias, _] = kernels::backward(&on, &add, [None; 2], wanted, grad).unwrap();
    fixture.check(&of_bias.unwrap(), &expected, "a bias's gradient");
}
