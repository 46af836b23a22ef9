use kindling_kernels::elementwise::{self as kernels, BinaryOp, Formula};
use kindling_oracle::elementwise as oracle;

use super::rig::{Layout, Rig, in_every_variant};
use crate::harness::*;

in_every_variant!(scale_bias_kernels);
in_every_variant!(pairwise_kernels);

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
