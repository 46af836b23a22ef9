//! The norms, alone and after a bias and an activation.

use burn_kindling::Activation;

use crate::Array;
use crate::activation::oracle::{activate, activate_backward};
use crate::linear::oracle::column_sums;

/// What every case adds to the variance.
pub const EPSILON: f64 = 1e-5;

/// `layer_norm(activation(x + bias))`, and the gradients of its four inputs.
/// The activation is maxout of `pieces`, or else mish.
pub fn activation_norm(
    inputs: [&Array; 4],
    pieces: Option<usize>,
    grad: &Array,
) -> (Array, [Array; 4]) {
    let activation = pieces.map_or(Activation::Mish, |pieces| Activation::Maxout { pieces });
    norm_after(activation, inputs, grad)
}

/// As [`activation_norm`], with any activation.
pub fn norm_after(
    activation: Activation,
    [x, bias, gamma, beta]: [&Array; 4],
    grad: &Array,
) -> (Array, [Array; 4]) {
    let biased = Array::from_fn(&x.shape, |i| x.data[i] + bias.data[i % x.shape[1]]);
    let activated = activate(&biased, activation);
    let (value, [of_activated, of_gamma, of_beta]) = norm([&activated, gamma, beta], true, grad);
    let of_x = activate_backward(&biased, activation, &of_activated);
    let of_bias = column_sums(&of_x);
    (value, [of_x, of_bias, of_gamma, of_beta])
}

/// The layer norm if it `centres`, or else the RMS norm, and the gradients of its three inputs.
pub fn norm([x, gamma, beta]: [&Array; 3], centres: bool, grad: &Array) -> (Array, [Array; 3]) {
    let width = gamma.data.len();
    let each = |f: &dyn Fn(usize) -> f64| Array::from_fn(&grad.shape, f);
    let row_means = |values: &Array| {
        let rows = values.data.chunks(width.max(1));
        let means: Vec<f64> = rows
            .map(|row| row.iter().sum::<f64>() / width as f64)
            .collect();
        each(&|i| means[i / width])
    };
    let centre = |values: &Array| match centres {
        true => row_means(values),
        false => each(&|_| 0.0),
    };

    let mean = centre(x);
    let centred = each(&|i| x.data[i] - mean.data[i]);
    let deviation = row_means(&centred.map(|c| c * c)).map(|variance| (variance + EPSILON).sqrt());
    let standard = each(&|i| centred.data[i] / deviation.data[i]);
    let value = each(&|i| standard.data[i] * gamma.data[i % width] + beta.data[i % width]);

    let flow = each(&|i| grad.data[i] * gamma.data[i % width]);
    let (shift, stretch) = (
        centre(&flow),
        row_means(&each(&|i| flow.data[i] * standard.data[i])),
    );
    let of_x = each(&|i| {
        (flow.data[i] - shift.data[i] - standard.data[i] * stretch.data[i]) / deviation.data[i]
    });
    let of_gamma = column_sums(&each(&|i| grad.data[i] * standard.data[i]));
    (value, [of_x, of_gamma, column_sums(grad)])
}
