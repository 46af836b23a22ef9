//! Bias, activation and layer norm.

use crate::Array;
use crate::activation::oracle::{maxout, maxout_backward, mish, mish_backward};

const EPSILON: f64 = 1e-5;
const MISH_THRESHOLD: f64 = 20.0;

/// `layer_norm(activation(x + bias))`, and the gradients of its four inputs.
/// The activation is maxout of `pieces`, or else mish.
pub fn activation_norm(
    [x, bias, gamma, beta]: [&Array; 4],
    pieces: Option<usize>,
    grad: &Array,
) -> (Array, [Array; 4]) {
    let width = gamma.data.len();
    let each = |f: &dyn Fn(usize) -> f64| Array::from_fn(&grad.shape, f);
    let row_means = |values: &Array| {
        let rows = values.data.chunks(width.max(1));
        let means: Vec<f64> = rows
            .map(|row| row.iter().sum::<f64>() / width as f64)
            .collect();
        each(&|i| means[i / width])
    };
    let column_sums = |values: &Array| {
        let columns = values.shape[1];
        Array::from_fn(&[columns], |column| {
            values.data.iter().skip(column).step_by(columns).sum()
        })
    };

    let biased = Array::from_fn(&x.shape, |i| x.data[i] + bias.data[i % x.shape[1]]);
    let activated = match pieces {
        Some(pieces) => maxout(&biased, pieces).0,
        None => mish(&biased, MISH_THRESHOLD),
    };
    let mean = row_means(&activated);
    let centred = each(&|i| activated.data[i] - mean.data[i]);
    let deviation = row_means(&centred.map(|c| c * c)).map(|variance| (variance + EPSILON).sqrt());
    let standard = each(&|i| centred.data[i] / deviation.data[i]);
    let value = each(&|i| standard.data[i] * gamma.data[i % width] + beta.data[i % width]);

    let flow = each(&|i| grad.data[i] * gamma.data[i % width]);
    let (shift, stretch) = (
        row_means(&flow),
        row_means(&each(&|i| flow.data[i] * standard.data[i])),
    );
    let of_activated = each(&|i| {
        (flow.data[i] - shift.data[i] - standard.data[i] * stretch.data[i]) / deviation.data[i]
    });
    let of_x = match pieces {
        Some(pieces) => maxout_backward(&biased, pieces, &of_activated),
        None => mish_backward(&biased, MISH_THRESHOLD, &of_activated),
    };
    let (of_bias, of_gamma) = (
        column_sums(&of_x),
        column_sums(&each(&|i| grad.data[i] * standard.data[i])),
    );
    (value, [of_x, of_bias, of_gamma, column_sums(grad)])
}
