use kindling_catalogue::elementwise::oracle;
use kindling_kernels::elementwise::{self as kernels, BinaryOp, Formula};

use super::rig::{Layout, Rig, in_every_variant};
use crate::harness::*;

in_every_variant!(scale_bias_kernels);
in_every_variant! { unlike_parameters: dense(F32, Dense, Nothing), }
in_every_variant!(pairwise_kernels);
in_every_variant! { large_transposed:
    dense(F32, Dense, Nothing),
    f16(F16, Dense, Nothing),
    small_cubes(F32, Padded, SmallCubes),
}
in_every_variant! { fewer_operands:
    dense(F32, Dense, Nothing),
    f16_padded(F16, Padded, Nothing),
    gapped(F32, Gapped, Nothing),
}

/// `x` and the gradient take the rig's layout, and `y` and `z` take `y_layout`.
fn agree(rig: &Rig, formula: Formula, [x, y]: [&[usize]; 2], y_layout: Layout, with_z: bool) {
    let (on, other) = (
        rig.launcher(),
        Rig {
            layout: y_layout,
            ..rig.clone()
        },
    );
    let what = format!("{x:?} with {y:?}");
    let (grad, host_grad) = rig.input(&random(&formula.output_shape(x, Some(y)).unwrap(), 4));
    let wanted = [Some(x), Some(y), with_z.then_some(y)];
    let (z, host_z) = other.input(&random(y, 3).map(|value| value * f64::from(with_z)));
    let ((x, host_x), (y, host_y)) = (rig.input(&random(x, 1)), other.input(&random(y, 2)));
    let (value, expected) = oracle::formula(
        [&host_x, &host_y, &host_z],
        formula.op,
        formula.then,
        &host_grad,
    );

    let grads = kernels::backward(&on, &formula, [Some(&x), Some(&y)], wanted, grad).unwrap();
    assert_eq!(
        grads.each_ref().map(Option::is_some),
        wanted.map(|shape| shape.is_some())
    );
    for (grad, expected) in grads.iter().flatten().zip(&expected) {
        rig.check(grad, expected, &format!("a gradient of {what}"));
    }
    rig.check(
        &kernels::forward(&on, &formula, x, Some(&y), with_z.then_some(&z)).unwrap(),
        &value,
        &what,
    );
}

fn scale_bias_kernels(rig: &Rig) {
    for shapes in [
        [&[21, 3, 40][..], &[1, 3, 1]],
        [&[9, 8, 7], &[1, 8, 1]],
        [&[300, 1, 24], &[1, 1, 24]],
    ] {
        agree(
            rig,
            Formula::new(BinaryOp::Mul),
            shapes,
            Layout::Dense,
            true,
        );
    }
}

/// A bias that is laid out unlike its scale cannot share that one's indexing.
fn unlike_parameters(rig: &Rig) {
    let gapped = Rig {
        layout: Layout::Gapped,
        ..rig.clone()
    };
    let (x, host_x) = rig.input(&random(&[9, 8, 7], 1));
    let (y, host_y) = rig.input(&random(&[1, 8, 1], 2));
    let (z, host_z) = gapped.input(&random(&[1, 8, 1], 3));
    let (expected, _) = oracle::formula([&host_x, &host_y, &host_z], BinaryOp::Mul, None, &host_x);
    let found = kernels::forward(
        &rig.launcher(),
        &Formula::new(BinaryOp::Mul),
        x,
        Some(&y),
        Some(&z),
    );
    rig.check(&found.unwrap(), &expected, "value");
}

fn pairwise_kernels(rig: &Rig) {
    let mut formula = Formula::new(BinaryOp::SquaredDiff);
    formula.then = Some((BinaryOp::Min, 3.0));
    agree(
        rig,
        formula,
        [&[40, 2, 72], &[40, 2, 72]],
        Layout::Transposed,
        false,
    );
    agree(rig, formula, [&[37, 1], &[1, 19]], Layout::Dense, false);
    agree(rig, formula, [&[50, 12], &[1, 1]], Layout::Dense, false);
}

/// Large enough for the largest cubes, the last of which are part empty both ways.
fn large_transposed(rig: &Rig) {
    let shapes = [&[520, 536][..]; 2];
    agree(
        rig,
        Formula::new(BinaryOp::Sub),
        shapes,
        Layout::Transposed,
        false,
    );
}

/// A constant in place of `y`, and a bias, whose backward pass reads no operand.
fn fewer_operands(rig: &Rig) {
    let (on, shape) = (rig.launcher(), [37, 29]);
    let (x, host_x) = rig.input(&random(&shape, 1));
    let (grad, host_grad) = rig.input(&random(&shape, 2));

    let mut affine = Formula::new(BinaryOp::Mul);
    (affine.constant, affine.then) = (2.5, Some((BinaryOp::Add, -1.0)));
    let value = kernels::forward(&on, &affine, x.clone(), None, None).unwrap();
    rig.check(&value, &host_x.map(|x| 2.5 * x - 1.0), "affine");
    let wanted = [Some(&shape[..]), None, None];
    let [of_x, ..] = kernels::backward(&on, &affine, [None; 2], wanted, grad.clone()).unwrap();
    let expected = host_grad.map(|grad| 2.5 * grad);
    rig.check(&of_x.unwrap(), &expected, "affine's gradient");

    let (add, zeros) = (Formula::new(BinaryOp::Add), Array::full(&[1, 29], 0.0));
    let (_, [_, expected, _]) =
        oracle::formula([&host_x, &zeros, &zeros], add.op, None, &host_grad);
    let wanted = [None, Some(&zeros.shape[..]), None];
    let [_, of_bias, _] = kernels::backward(&on, &add, [None; 2], wanted, grad).unwrap();
    rig.check(&of_bias.unwrap(), &expected, "a bias's gradient");
}
