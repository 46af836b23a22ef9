//! Scans, all along the rows of one shape.

use anyhow::Result;
use burn::tensor::{Device, Tensor};
use burn_kindling::{ScanOp, ScanOptions};
use kindling_catalogue::Array;
use kindling_catalogue::scan::oracle::{self as oracle, Course, Op};

use super::arrays::{incoming_gradient, random};
use super::trial::{Comparison, Trial};

const STEPS: usize = 64;
const SHAPE: [usize; 2] = [160, STEPS];
const DIM: usize = 1;

pub fn cumsum(device: &Device) -> Result<Comparison> {
    trial(Op::Sum, &forward()).compare::<2, 2>(
        device,
        |[x]| burn_kindling::cumsum(x, DIM),
        |[x]| x.cumsum(DIM),
    )
}

pub fn cumprod(device: &Device) -> Result<Comparison> {
    trial(Op::Prod, &forward()).compare::<2, 2>(
        device,
        |[x]| burn_kindling::cumprod(x, DIM),
        |[x]| x.cumprod(DIM),
    )
}

pub fn cummax(device: &Device) -> Result<Comparison> {
    trial(Op::Max, &forward()).compare::<2, 2>(
        device,
        |[x]| burn_kindling::cummax(x, DIM),
        |[x]| x.cummax(DIM),
    )
}

pub fn cummin(device: &Device) -> Result<Comparison> {
    trial(Op::Min, &forward()).compare::<2, 2>(
        device,
        |[x]| burn_kindling::cummin(x, DIM),
        |[x]| x.cummin(DIM),
    )
}

pub fn logcumsumexp(device: &Device) -> Result<Comparison> {
    trial(Op::LogSumExp, &forward()).compare::<2, 2>(
        device,
        |[x]| burn_kindling::logcumsumexp(x, DIM),
        |[x]| x.exp().cumsum(DIM).log(),
    )
}

/// A sum from the end.
pub fn scan(device: &Device) -> Result<Comparison> {
    let backward = Course {
        reverse: true,
        ..forward()
    };
    trial(Op::Sum, &backward).compare::<2, 2>(
        device,
        |[x]| burn_kindling::scan(x, ScanOp::Sum, ScanOptions::dim(DIM).with_reverse(true)),
        |[x]| x.flip([DIM]).cumsum(DIM).flip([DIM]),
    )
}

pub fn linear_recurrence(device: &Device) -> Result<Comparison> {
    let (gates, inputs) = (random(&SHAPE, 0).map(|x| x / 2.0), random(&SHAPE, 1));
    let initial = Array::full(&forward().initial_shape(&SHAPE), 0.0);
    let grad = incoming_gradient(&SHAPE);
    let (value, [of_gates, of_inputs, _]) =
        oracle::recurrence([&gates, &inputs, &initial], &forward(), &grad);
    let trial = Trial {
        inputs: [gates, inputs],
        value,
        grad,
        input_grads: [of_gates, of_inputs],
    };
    trial.compare(
        device,
        |[gates, x]| burn_kindling::linear_recurrence(gates, x, None, ScanOptions::dim(DIM)),
        stock_recurrence,
    )
}

pub fn gated_recurrence(device: &Device) -> Result<Comparison> {
    let (logits, inputs) = (random(&SHAPE, 0), random(&SHAPE, 1));
    let initial = Array::full(&forward().initial_shape(&SHAPE), 0.0);
    let grad = incoming_gradient(&SHAPE);
    let (value, [of_logits, of_inputs, _]) =
        oracle::gated_recurrence([&logits, &inputs, &initial], &forward(), &grad);
    let trial = Trial {
        inputs: [logits, inputs],
        value,
        grad,
        input_grads: [of_logits, of_inputs],
    };
    trial.compare(
        device,
        |[logits, x]| burn_kindling::gated_recurrence(logits, x, None, ScanOptions::dim(DIM)),
        |[logits, x]| {
            let replaced = burn::tensor::activation::sigmoid(logits);
            stock_recurrence([1.0 - replaced.clone(), replaced * x])
        },
    )
}

fn forward() -> Course {
    Course {
        dims: vec![DIM],
        ..Course::default()
    }
}

fn trial(op: Op, course: &Course) -> Trial<1> {
    let x = match op {
        // Near 1, so that the products neither vanish nor explode.
        Op::Prod => random(&SHAPE, 0).map(|x| f64::from(1.0 + x as f32 / 16.0)),
        _ => random(&SHAPE, 0),
    };
    let grad = incoming_gradient(&SHAPE);
    let (value, x_grad) = oracle::scan(&x, op, course, &grad);
    Trial {
        inputs: [x],
        value,
        grad,
        input_grads: [x_grad],
    }
}

/// Each round doubles the number of steps that a state has taken in.
fn stock_recurrence([mut gates, mut states]: [Tensor<2>; 2]) -> Tensor<2> {
    for round in 0..STEPS.ilog2() {
        let lag = 1 << round;
        let delayed = |x: Tensor<2>| x.narrow(DIM, 0, STEPS - lag).pad([(0, 0), (lag, 0)], 0.0);
        states = gates.clone() * delayed(states.clone()) + states;
        gates = delayed(gates.clone()) * gates;
    }
    states
}
