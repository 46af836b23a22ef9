//! The activations as loops on the host, by the kernels' formulas.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use burn::tensor::DType;
use kindling_kernels::activation::Pointwise;
use kindling_kernels::mish::SATURATION;

use crate::backend::direct::{Backward, Loops, Real, sigmoids};

/// `activation(x) * up`, where `up` may be absent.
pub(super) struct Activate(pub Pointwise);

impl Loops<2> for Activate {
    type Saved = ();

    fn forward<R: Real>(&self, [x, up]: [&[R]; 2], [y]: [&mut [R]; 1]) {
        evaluate(self.0, x, y, &mut []);
        multiply(y, up);
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, (), 2>, [of_x, of_up]: [&mut [R]; 2]) {
        let ([x, up], [grad]) = (pass.inputs, pass.grads);
        evaluate(self.0, x, of_up, of_x);
        multiply(of_x, grad);
        multiply(of_x, up);
        multiply(of_up, grad);
    }
}

fn multiply<R: Real>(values: &mut [R], factors: &[R]) {
    for (value, &factor) in values.iter_mut().zip(factors) {
        *value *= factor;
    }
}

/// Writes the `values` and the `slopes` at `x`. Either may be empty, and is then not computed.
pub(crate) fn evaluate<R: Real>(function: Pointwise, x: &[R], values: &mut [R], slopes: &mut [R]) {
    match function {
        Pointwise::Mish { threshold } => {
            let threshold = R::of(threshold.min(SATURATION));
            fill(x, values, slopes, |x| mish(x, threshold));
        }
        Pointwise::Gelu => fill(x, values, slopes, gelu),
        Pointwise::GeluTanh => fill(x, values, slopes, gelu_tanh),
        Pointwise::Swish => fill(x, values, slopes, swish),
        Pointwise::Dish => fill(x, values, slopes, dish),
        Pointwise::HardSwish { reach } => fill(x, values, slopes, |x| hard_swish(x, reach)),
        Pointwise::ClippedLinear(line) => {
            let numbers = [line.slope, line.offset, line.min, line.max].map(R::of);
            fill(x, values, slopes, |x| clipped_linear(x, numbers));
        }
    }
}

fn fill<R: Real>(x: &[R], values: &mut [R], slopes: &mut [R], curve: impl Fn(R) -> (R, R)) {
    if slopes.is_empty() {
        for (value, &x) in values.iter_mut().zip(x) {
            *value = curve(x).0;
        }
    } else if values.is_empty() {
        for (slope, &x) in slopes.iter_mut().zip(x) {
            *slope = curve(x).1;
        }
    } else {
        for ((value, slope), &x) in values.iter_mut().zip(slopes).zip(x) {
            (*value, *slope) = curve(x);
        }
    }
}

/// `factor * x`, except that a factor of 0 wins over an infinity.
fn times<R: Real>(factor: R, x: R) -> R {
    if factor.is_zero() { factor } else { factor * x }
}

fn gated<R: Real>(x: R, gate: R, gate_slope: R) -> (R, R) {
    (times(gate, x), gate + times(gate_slope, x))
}

/// `sigmoid(x)` and its slope.
fn sigmoid<R: Real>(x: R) -> (R, R) {
    let (value, rest) = sigmoids(x);
    (value, value * rest)
}

fn mish<R: Real>(x: R, threshold: R) -> (R, R) {
    if x >= threshold {
        return (x, R::one());
    }
    let (e, two) = (x.exp(), R::of(2.0));
    let n = e * (e + two);
    let inverse = (n + two).recip();
    gated(x, n * inverse, R::of(4.0) * (n - e) * inverse * inverse)
}

fn gelu<R: Real>(x: R) -> (R, R) {
    let scaled = -x.wide() * FRAC_1_SQRT_2;
    let twice = match R::DTYPE {
        DType::F64 => libm::erfc(scaled),
        _ => libm::erfcf(scaled as f32).into(),
    };
    let density = (R::of(-0.5) * x * x).exp() * R::of(TAU.sqrt().recip());
    gated(x, R::of(0.5 * twice), density)
}

fn gelu_tanh<R: Real>(x: R) -> (R, R) {
    let [scale, cubic] = Pointwise::GELU_TANH;
    let (linear, bend) = (R::of(2.0 * scale), R::of(2.0 * scale * cubic) * x * x);
    let (gate, slope) = sigmoid(x * (linear + bend));
    gated(x, gate, times(slope, linear + R::of(3.0) * bend))
}

pub(crate) fn swish<R: Real>(x: R) -> (R, R) {
    let (gate, slope) = sigmoid(x);
    gated(x, gate, slope)
}

fn dish<R: Real>(x: R) -> (R, R) {
    let inverse = (R::one() + x * x).sqrt().recip();
    let half_square = R::of(0.5) * inverse * inverse;
    let tail = half_square / (R::one() + times(inverse, x.abs()));
    let gate = if x < R::zero() { tail } else { R::one() - tail };
    gated(x, gate, half_square * inverse)
}

fn hard_swish<R: Real>(x: R, reach: f64) -> (R, R) {
    let (rise, reach) = (R::of(0.5 / reach), R::of(reach));
    let line = x * rise + R::of(0.5);
    let (value, gate) = match x {
        _ if x <= -reach => (R::zero(), R::zero()),
        _ if x >= reach => (x, R::one()),
        _ => (line * x, line),
    };
    let bend = if x.abs() > reach { R::zero() } else { rise * x };
    (value, gate + bend)
}

fn clipped_linear<R: Real>(x: R, [slope, offset, low, high]: [R; 4]) -> (R, R) {
    match slope * x + offset {
        line if line <= low => (low, R::zero()),
        line if line >= high => (high, R::zero()),
        line if line.is_nan() => (line, line),
        line => (line, slope),
    }
}
