//! The activations, by their textbook formulas.

use std::f64::consts::{FRAC_2_PI, SQRT_2, TAU};

use burn_kindling::Activation;

use crate::{Array, first_max};

/// The maxima, and the piece that each came from.
pub fn maxout(x: &Array, pieces: usize) -> (Array, Array) {
    let mut shape = x.shape.clone();
    *shape.last_mut().expect("at least one dim") /= pieces;
    let group = |i: usize| &x.data[i * pieces..][..pieces];
    let winner = |i: usize| first_max(group(i).iter().copied()).expect("at least one piece");
    (
        Array::from_fn(&shape, |i| group(i)[winner(i)]),
        Array::from_fn(&shape, |i| winner(i) as f64),
    )
}

/// The gradient of [`maxout`].
pub fn maxout_backward(x: &Array, pieces: usize, grad: &Array) -> Array {
    let (_, winners) = maxout(x, pieces);
    Array::from_fn(&x.shape, |i| {
        let won = winners.data[i / pieces] as usize == i % pieces;
        if won { grad.data[i / pieces] } else { 0.0 }
    })
}

/// Mish, by its textbook formula.
pub fn mish(x: &Array, threshold: f64) -> Array {
    x.map(|x| match x {
        f64::NEG_INFINITY => 0.0,
        _ if x >= threshold => x,
        _ => x * x.exp().ln_1p().tanh(),
    })
}

/// The gradient of [`mish`].
pub fn mish_backward(x: &Array, threshold: f64, grad: &Array) -> Array {
    let slopes = x.map(|x| match x {
        f64::NEG_INFINITY => 0.0,
        _ if x >= threshold => 1.0,
        _ => {
            let (gate, sigmoid) = (x.exp().ln_1p().tanh(), 1.0 / (1.0 + (-x).exp()));
            gate + x * sigmoid * (1.0 - gate * gate)
        }
    });
    Array::from_fn(&x.shape, |i| slopes.data[i] * grad.data[i])
}

/// Any activation, as `activation_norm` applies it.
pub fn activate(x: &Array, activation: Activation) -> Array {
    match activation {
        Activation::Maxout { pieces } => maxout(x, pieces).0,
        Activation::Mish => mish(x, MISH_THRESHOLD),
        _ => x.map(|x| curve(activation, x)[0]),
    }
}

/// The gradient of [`activate`].
pub fn activate_backward(x: &Array, activation: Activation, grad: &Array) -> Array {
    match activation {
        Activation::Maxout { pieces } => maxout_backward(x, pieces, grad),
        Activation::Mish => mish_backward(x, MISH_THRESHOLD, grad),
        _ => Array::from_fn(&x.shape, |i| curve(activation, x.data[i])[1] * grad.data[i]),
    }
}

const MISH_THRESHOLD: f64 = 20.0;

/// The value and the slope at a finite `x`.
fn curve(activation: Activation, x: f64) -> [f64; 2] {
    let hard = |reach: f64| {
        let rise = if x.abs() <= reach { 0.5 / reach } else { 0.0 };
        (((x + reach) / (2.0 * reach)).clamp(0.0, 1.0), rise)
    };
    let (gate, rise) = match activation {
        Activation::Gelu => (
            libm::erfc(-x / SQRT_2) / 2.0,
            (-x * x / 2.0).exp() / TAU.sqrt(),
        ),
        Activation::GeluTanh => {
            let inner = FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3));
            let inner_slope = FRAC_2_PI.sqrt() * (1.0 + 3.0 * 0.044715 * x * x);
            (
                (1.0 + inner.tanh()) / 2.0,
                inner_slope / inner.cosh().powi(2) / 2.0,
            )
        }
        Activation::Swish => (1.0 / (1.0 + (-x).exp()), 1.0 / (2.0 + 2.0 * x.cosh())),
        Activation::Dish => ((1.0 + x / x.hypot(1.0)) / 2.0, x.hypot(1.0).powi(-3) / 2.0),
        Activation::HardSwish => hard(2.5),
        Activation::HardSwishMobilenet => hard(3.0),
        Activation::ClippedLinear(line) => {
            let value = line.slope * x + line.offset;
            let inside = line.min < value && value < line.max;
            return [
                value.clamp(line.min, line.max),
                if inside { line.slope } else { 0.0 },
            ];
        }
        other => panic!("there is no oracle of {other:?}"),
    };
    [x * gate, gate + x * rise]
}
