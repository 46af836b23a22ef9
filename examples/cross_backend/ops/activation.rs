//! Mish and maxout, alone and before a layer norm.

use anyhow::Result;
use burn::tensor::{Device, Tensor, activation};
use burn_kindling::{Activation, NormOptions};
use kindling_catalogue::Array;
use kindling_catalogue::activation::oracle;
use kindling_catalogue::norm::oracle as norm;

use super::arrays::{incoming_gradient, random, values_plus_indices};
use super::trial::{Comparison, Trial};

const ROWS: usize = 160;
const WIDTH: usize = 64;
const PIECES: usize = 2;

pub fn mish(device: &Device) -> Result<Comparison> {
    mish_trial(f64::INFINITY).compare::<2, 2>(
        device,
        |[x]| burn_kindling::mish(x),
        |[x]| activation::mish(x),
    )
}

pub fn mish_with_threshold(device: &Device) -> Result<Comparison> {
    const THRESHOLD: f64 = 1.0;
    mish_trial(THRESHOLD).compare::<2, 2>(
        device,
        |[x]| burn_kindling::mish_with_threshold(x, THRESHOLD),
        |[x]| activation::mish(x.clone()).mask_where(x.clone().greater_equal_elem(THRESHOLD), x),
    )
}

pub fn maxout(device: &Device) -> Result<Comparison> {
    maxout_trial(|(maxima, _)| maxima).compare(
        device,
        |[x]| burn_kindling::maxout(x, PIECES),
        |[x]| {
            let [first, second] = pieces(x);
            first.max_pair(second)
        },
    )
}

pub fn maxout_with_indices(device: &Device) -> Result<Comparison> {
    maxout_trial(values_plus_indices).compare(
        device,
        |[x]| {
            let (maxima, winners) = burn_kindling::maxout_with_indices(x, PIECES);
            maxima + winners.float()
        },
        |[x]| {
            let [first, second] = pieces(x);
            let second_wins = second.clone().greater(first.clone());
            first.mask_where(second_wins.clone(), second) + second_wins.float()
        },
    )
}

pub fn activation_norm(device: &Device) -> Result<Comparison> {
    let inputs =
        [(ROWS, 0), (1, 1), (1, 2), (1, 3)].map(|(rows, seed)| random(&[rows, WIDTH], seed));
    let grad = incoming_gradient(&[ROWS, WIDTH]);
    let (value, grads) = norm::activation_norm(inputs.each_ref(), None, &grad);
    let trial = Trial {
        input_grads: grads.map(|flat| Array::new(&[flat.data.len() / WIDTH, WIDTH], flat.data)),
        inputs,
        value,
        grad,
    };
    trial.compare::<2, 2>(
        device,
        |[x, bias, gamma, beta]| {
            let [bias, gamma, beta] = [bias, gamma, beta].map(|row| row.squeeze_dim(0));
            let options = NormOptions::new(Activation::Mish);
            burn_kindling::activation_norm(x, bias, gamma, beta, None, options)
        },
        |[x, bias, gamma, beta]| {
            let activated = activation::mish(x + bias);
            let centred = activated.clone() - activated.mean_dim(1);
            centred.clone() / (centred.square().mean_dim(1) + 1e-5).sqrt() * gamma + beta
        },
    )
}

fn mish_trial(threshold: f64) -> Trial<1> {
    let x = random(&[ROWS, WIDTH], 0);
    let grad = incoming_gradient(&x.shape);
    Trial {
        value: oracle::mish(&x, threshold),
        input_grads: [oracle::mish_backward(&x, threshold, &grad)],
        inputs: [x],
        grad,
    }
}

fn maxout_trial(value_of: fn((Array, Array)) -> Array) -> Trial<1> {
    let x = random(&[ROWS, WIDTH], 0);
    let grad = incoming_gradient(&[ROWS, WIDTH / PIECES]);
    Trial {
        value: value_of(oracle::maxout(&x, PIECES)),
        input_grads: [oracle::maxout_backward(&x, PIECES, &grad)],
        inputs: [x],
        grad,
    }
}

fn pieces(x: Tensor<2>) -> [Tensor<2>; PIECES] {
    let groups = x.reshape([ROWS, WIDTH / PIECES, PIECES]);
    std::array::from_fn(|piece| groups.clone().narrow(2, piece, 1).squeeze_dim(2))
}
