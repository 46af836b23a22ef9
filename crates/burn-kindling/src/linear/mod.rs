//! Burn's matmul, with a backward pass made for inputs of very many rows.

mod backend;
#[cfg(feature = "_cube")]
mod cube;

use burn::backend::Dispatch;
use burn::tensor::Tensor;
use kindling_kernels::ragged::seq2col_shape;

use crate::check::{companion, require, runs_kernels, runs_ragged_kernels};
use crate::stock::degenerate;
use crate::{Segments, seq2col};
use backend::{LinearOps, Rows};

/// `x * weight`, from `[..., inputs]` and `[inputs, outputs]` to `[..., outputs]`.
///
/// The matmuls are Burn's. The weight's gradient sums over every row into a small result, which one
/// matmul does on a small part of a GPU; here it is a batch of matmuls over parts of the rows (split-K).
///
/// # Panics
///
/// If `weight` has another number of rows, type or device than `x` needs.
///
/// ```
/// use burn::tensor::Tensor;
///
/// # let device = burn::tensor::Device::flex();
/// let x = Tensor::<2>::from_floats([[1.0, 2.0]], &device);
/// let weight = Tensor::from_floats([[10.0], [100.0]], &device);
/// assert_eq!(burn_kindling::tall_linear(x, weight).into_scalar::<f32>(), 210.0);
/// ```
#[track_caller]
pub fn tall_linear<const D: usize>(x: Tensor<D>, weight: Tensor<2>) -> Tensor<D> {
    const OP: &str = "tall_linear";
    let mut shape = x.dims();
    let (inputs, outputs) = (shape[D - 1], weight.dims()[1]);
    companion(OP, "weight", &weight, &x, &[inputs, outputs]);
    shape[D - 1] = outputs;
    let rows: usize = shape[..D - 1].iter().product();
    let project = |x, weight: Tensor<2>| Dispatch::project(x, weight.into_dispatch(), Rows::Plain);
    let accelerated = runs_kernels(OP, &x, rows.saturating_mul(outputs));
    // `reshape` would read a 0 as "unchanged".
    match ([rows, inputs, outputs].contains(&0), accelerated) {
        (true, true) => Tensor::from_dispatch(project(x.into_dispatch(), weight)),
        (true, false) => degenerate(x, shape) + degenerate(weight, shape),
        (false, true) => {
            let product = project(x.reshape([rows, inputs]).into_dispatch(), weight);
            Tensor::<2>::from_dispatch(product).reshape(shape)
        }
        (false, false) => x.reshape([rows, inputs]).matmul(weight).reshape(shape),
    }
}

/// [`tall_linear`] of [`seq2col`]: a convolution that stays within each segment.
///
/// `weight` is `[(2 * window + 1) * width, outputs]`. Backward makes the windows again from `x`,
/// so training does not keep them.
///
/// # Panics
///
/// As [`seq2col`] and [`tall_linear`] do.
///
/// ```
/// use burn::tensor::Tensor;
/// use burn_kindling::{Segments, window_linear};
///
/// # let device = burn::tensor::Device::flex();
/// let segments = Segments::from_lengths(&[2, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[1.0], [2.0], [3.0]], &device);
/// let weight = Tensor::from_floats([[100.0], [10.0], [1.0]], &device);
/// let mixed = window_linear(x, weight, &segments, 1);
/// assert_eq!(mixed.into_data().to_vec::<f32>().unwrap(), [12.0, 120.0, 30.0]);
/// ```
#[track_caller]
pub fn window_linear(
    x: Tensor<2>,
    weight: Tensor<2>,
    segments: &Segments,
    window: usize,
) -> Tensor<2> {
    const OP: &str = "window_linear";
    let [rows, inputs] = require(OP, seq2col_shape(&x.dims(), &segments.counts(), window));
    let outputs = weight.dims()[1];
    companion(OP, "weight", &weight, &x, &[inputs, outputs]);
    let largest = rows.saturating_mul(inputs.max(outputs));
    if !runs_ragged_kernels(OP, &x, segments, largest) {
        return tall_linear(seq2col(x, segments, window), weight);
    }
    let (x, weight) = (x.into_dispatch(), weight.into_dispatch());
    let windows = Rows::Windows(segments.bounds(), window);
    Tensor::from_dispatch(Dispatch::project(x, weight, windows))
}
