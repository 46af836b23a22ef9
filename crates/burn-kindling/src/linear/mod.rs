//! Burn's matmul, with a backward pass made for inputs of very many rows.

mod backend;
#[cfg(feature = "_cube")]
mod cube;

use burn::backend::Dispatch;
use burn::tensor::Tensor;
use kindling_kernels::ragged::seq2col_shape;

use crate::Segments;
use crate::check::{
    companion, element_count, other_result, require, runs_kernels_for, runs_ragged_kernels,
};
use crate::ragged::named_seq2col;
use crate::stock::{check_scratch, degenerate, working_size};
use backend::{LinearOps, Rows};

/// Multiplies each row of `x` by the matrix `weight`, with a backward pass made for very many rows.
///
/// `x` has shape `[..., inputs]`, `weight` has shape `[inputs, outputs]`, and the result has shape
/// `[..., outputs]`. The forward pass is Burn's matmul. Where the weight is too small to keep a GPU
/// busy, the backward pass computes its gradient by split-K: a batch of matmuls over blocks of
/// rows, which are then added up.
///
/// # Panics
///
/// Panics if `weight` does not have a row for each column of `x`, if the types or devices differ,
/// or if the result is [too large](crate#limits).
///
/// # Examples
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
    named_tall_linear("tall_linear", x, weight)
}

#[track_caller]
pub(crate) fn named_tall_linear<const D: usize>(
    op: &str,
    x: Tensor<D>,
    weight: Tensor<2>,
) -> Tensor<D> {
    let mut shape = x.dims();
    let (inputs, outputs) = (shape[D - 1], weight.dims()[1]);
    companion(op, "weight", &weight, &x, &[inputs, outputs]);
    shape[D - 1] = outputs;
    let accelerated = runs_kernels_for(op, &x, &shape);
    if !accelerated {
        let sizes = [&x.dims()[..], &weight.dims(), &shape].map(|shape| element_count(op, shape));
        check_scratch(op, &sizes.map(|count| (working_size(x.dtype()), count)));
    }
    let rows: usize = shape[..D - 1].iter().product();
    let project = |x, weight: Tensor<2>| Dispatch::project(x, weight.into_dispatch(), Rows::Plain);
    // `reshape` would read a 0 as "unchanged".
    match ([rows, inputs, outputs].contains(&0), accelerated) {
        (true, true) => Tensor::from_dispatch(project(x.into_dispatch(), weight)),
        (true, false) => degenerate(x, shape) + degenerate(weight, shape),
        (false, true) => {
            dense_operands(op, &x.dims(), &weight);
            let product = project(x.reshape([rows, inputs]).into_dispatch(), weight);
            Tensor::<2>::from_dispatch(product).reshape(shape)
        }
        (false, false) => x.reshape([rows, inputs]).matmul(weight).reshape(shape),
    }
}

/// Convolves the rows of each segment with `weight`, taking `window` neighbours on each side.
///
/// The result is that of [`seq2col`](crate::seq2col) followed by [`tall_linear`]. `x` has shape
/// `[rows, width]`, `weight` has shape `[(2 * window + 1) * width, outputs]`, and the result has
/// shape `[rows, outputs]`. The backward pass makes the windows again from `x`, so training does
/// not have to keep them.
///
/// # Panics
///
/// Panics if `segments` does not cover the rows of `x`, if `weight` has the wrong number of rows,
/// or if the types or devices differ. It also panics if the windows or the result are [too
/// large](crate#limits).
///
/// # Examples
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
/// assert_eq!(mixed.into_data().try_to_vec::<f32>().unwrap(), [12.0, 120.0, 30.0]);
/// ```
#[track_caller]
pub fn window_linear(
    x: Tensor<2>,
    weight: Tensor<2>,
    segments: &Segments,
    window: usize,
) -> Tensor<2> {
    named_window_linear("window_linear", x, weight, segments, window)
}

#[track_caller]
pub(crate) fn named_window_linear(
    op: &str,
    x: Tensor<2>,
    weight: Tensor<2>,
    segments: &Segments,
    window: usize,
) -> Tensor<2> {
    let [rows, inputs] = require(op, seq2col_shape(&x.dims(), &segments.counts(), window));
    let outputs = weight.dims()[1];
    companion(op, "weight", &weight, &x, &[inputs, outputs]);
    if !runs_ragged_kernels(op, &x, segments, &[rows, outputs]) {
        return named_tall_linear(op, named_seq2col(op, x, segments, window), weight);
    }
    if outputs > 0 {
        dense_operands(op, &[rows, inputs], &weight);
    }
    let (x, weight) = (x.into_dispatch(), weight.into_dispatch());
    let windows = Rows::Windows(segments.bounds(), window);
    Tensor::from_dispatch(Dispatch::project(x, weight, windows))
}

/// Checks that the device can hold both operands of a matmul, which may copy one that is a view.
#[track_caller]
fn dense_operands(op: &str, left: &[usize], weight: &Tensor<2>) {
    let device = weight.device();
    for shape in [left, &weight.dims()] {
        other_result(op, &device, weight.dtype(), shape);
    }
}
