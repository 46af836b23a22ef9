//! `activation_norm` on rows whose mean is far larger than their spread. Any rounding of that mean
//! is divided by a tiny deviation.

use burn::tensor::DType;
use burn_kindling::{Activation, NormOptions};
use kindling_catalogue::norm::oracle;
use kindling_kernels::norm::{self as kernels, NormInputs, NormSpec};

use super::apply;
use crate::harness::*;
use crate::kernels::fixture::{Fixture, Force, Layout};

const ROWS: usize = 6;
const MAXOUT: Activation = Activation::Maxout { pieces: 2 };

/// Rows that each hold one value from 1,000 to 2,000, with every bit of an f32 in use.
fn constant_rows(width: usize) -> Array {
    let value = |row: usize| f64::from(1000.1 + 166.61 * row as f32);
    Array::from_fn(&[ROWS, width], |i| value(i / width))
}

/// The same rows, with each element a few of an f32's last places higher.
fn flat_rows(width: usize) -> Array {
    let rows = constant_rows(width);
    let last_place = 2f64.powi(-13);
    Array::from_fn(&rows.shape, |i| {
        rows.data[i] + (i * i % 23) as f64 * last_place
    })
}

/// A bias of zeros, then gamma and beta, as single rows.
fn parameters(width: usize, activation: Activation) -> [Array; 3] {
    let bias = Array::full(&[1, width * activation.pieces()], 0.0);
    [bias, random(&[1, width], 1), random(&[1, width], 2)]
}

fn in_every_row(row: &Array) -> Array {
    let width = row.data.len();
    Array::from_fn(&[ROWS, width], |i| row.data[i % width])
}

/// The result, and the gradients of `x` and of gamma.
fn run(setting: &Setting, x: &Array, activation: Activation, grad: &Array) -> [Array; 3] {
    let [bias, gamma, beta] = parameters(grad.shape[1], activation);
    let op = |tensors| apply(tensors, None, NormOptions::new(activation));
    let (value, [of_x, _, of_gamma, _]) =
        setting.differentiate(false, [x, &bias, &gamma, &beta], grad, op);
    [value, of_x, of_gamma]
}

#[test]
fn constant_rows_give_exactly_beta_and_no_gradient_to_gamma() {
    for setting in in_all_floats() {
        for activation in [MAXOUT, Activation::Mish] {
            let x = constant_rows(768 * activation.pieces());
            // Small enough that a half holds the gradient of `x`.
            let grad = random(&[ROWS, 768], 3).map(|value| value / 64.0);
            let [value, _, of_gamma] = run(&setting, &x, activation, &grad);
            let [_, gamma, beta] = parameters(768, activation);
            let context = format!("{setting:?}, {activation:?}");
            assert_exact(&value, &in_every_row(&beta), &context);
            assert_exact(&of_gamma, &gamma.map(|_| 0.0), &context);
        }
    }
}

#[test]
fn nearly_constant_rows_agree_with_the_oracle() {
    for setting in in_f32() {
        for (activation, pieces) in [(MAXOUT, Some(2)), (Activation::Mish, None)] {
            let (x, grad) = (
                flat_rows(768 * activation.pieces()),
                random(&[ROWS, 768], 3),
            );
            let [bias, gamma, beta] = parameters(768, activation);
            let (value, [of_x, _, of_gamma, _]) =
                oracle::activation_norm([&x, &bias, &gamma, &beta], pieces, &grad);
            let expected = [value, of_x, Array::new(&gamma.shape, of_gamma.data)];
            let found = run(&setting, &x, activation, &grad);
            for (number, (found, expected)) in found.iter().zip(&expected).enumerate() {
                let context = format!("{setting:?}, {activation:?}, result {number}");
                assert_close(found, expected, DType::F32, &context);
            }
        }
    }
}

/// A row takes one unit, part of a plane, several planes, and more than registers hold.
#[test]
fn constant_rows_of_any_width_give_exactly_beta() {
    for force in [Force::Nothing, Force::OtherCollectives] {
        let Some(fixture) = Fixture::new(DType::F32, Layout::Dense, force) else {
            continue;
        };
        for width in [1, 12, 768, 1031] {
            let (x, _) = fixture.input(&constant_rows(width));
            let [(bias, _), (gamma, _), (beta, host_beta)] =
                parameters(width, Activation::Mish).map(|row| fixture.input(&vector(&row.data)));
            let inputs = NormInputs {
                bias: &bias,
                gamma: &gamma,
                seed: None,
            };
            let spec = NormSpec::new(Activation::Mish);
            let found =
                kernels::forward(&fixture.launcher(), &x, inputs, &beta, None, &spec).unwrap();
            let context = format!("{fixture:?}, width {width}");
            assert_exact(&fixture.read(&found), &in_every_row(&host_beta), &context);
        }
    }
}
