//! Linear maps of rows, of their windows, and of each segment by a matrix of its own.

mod backend;
#[cfg(feature = "_cube")]
pub(crate) mod cube;
mod fixed_rows;
mod fork;
mod precision;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::{DType, Tensor};
use kindling_kernels::linear::MOST_FUSED_PIECES;
use kindling_kernels::ragged::seq2col_shape;

use crate::Segments;
use crate::check::{other_result, parameter, require, runs_kernels_for, runs_ragged_kernels};
use crate::maxout::named_maxout;
use crate::stock::{alike, in_full_precision, widen};
use backend::{Form, LinearOps, Rows};
use fixed_rows::has_fixed_rows;
pub(crate) use fixed_rows::with_fixed_rows;
pub(crate) use fork::{Fork, Input};
pub use precision::{MatmulPrecision, matmul_precision, set_matmul_precision};

/// Multiplies each row of `x` by the matrix `weight`, and adds `bias`.
///
/// `x` has shape `[..., inputs]`, `weight` has shape `[inputs, outputs]`, `bias` has shape
/// `[outputs]`, and the result has shape `[..., outputs]` and the type of `x`. The parameters may
/// stay f32 beside an f16 or bf16 `x`, and then get f32 gradients. f32 may be multiplied as TF32,
/// unless [`set_matmul_precision`] says otherwise.
///
/// # Panics
///
/// Panics if the shapes, types or devices do not match, or if the result is [too
/// large](crate#limits).
///
/// # Examples
///
/// ```
/// use burn::tensor::Tensor;
///
/// # let device = burn::tensor::Device::flex();
/// let x = Tensor::<2>::from_floats([[1.0, 2.0]], &device);
/// let weight = Tensor::from_floats([[10.0], [100.0]], &device);
/// let bias = Tensor::from_floats([0.5], &device);
/// assert_eq!(burn_kindling::linear(x, weight, Some(bias)).into_scalar::<f32>(), 210.5);
/// ```
#[track_caller]
pub fn linear<const D: usize>(
    x: Tensor<D>,
    weight: Tensor<2>,
    bias: Option<Tensor<1>>,
) -> Tensor<D> {
    named_linear("linear", x, weight, bias)
}

/// [`linear`] with no bias.
///
/// # Panics
///
/// Panics in the same cases as [`linear`].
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
    named_linear("tall_linear", x, weight, None)
}

/// Multiplies the rows of each segment by a matrix of its own, as a mixture of experts does.
///
/// `x` has shape `[rows, inputs]`, `weights` has shape `[segments, inputs, outputs]`, and the result
/// has shape `[rows, outputs]`. It takes one launch however many segments there are. The matrix of
/// an empty segment gets a gradient of zeros. Types are as for [`linear`].
///
/// # Panics
///
/// Panics if `segments` does not cover the rows of `x`, if `weights` does not have a matrix of the
/// right shape for each segment, or if the types or devices do not match. It also panics if the
/// result is [too large](crate#limits).
///
/// # Examples
///
/// ```
/// use burn::tensor::Tensor;
/// use burn_kindling::{Segments, segment_linear};
///
/// # let device = burn::tensor::Device::flex();
/// let segments = Segments::from_lengths(&[2, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[1.0], [2.0], [3.0]], &device);
/// let weights = Tensor::from_floats([[[10.0]], [[100.0]]], &device);
/// let y = segment_linear(x, weights, &segments);
/// assert_eq!(y.into_data().try_to_vec::<f32>().unwrap(), [10.0, 20.0, 300.0]);
/// ```
#[track_caller]
pub fn segment_linear(x: Tensor<2>, weights: Tensor<3>, segments: &Segments) -> Tensor<2> {
    named_segment_linear("segment_linear", x, weights, segments)
}

/// Convolves the rows of each segment with `weight`, taking `window` neighbours on each side.
///
/// The result is that of [`seq2col`](crate::seq2col) followed by [`linear`]. `x` has shape
/// `[rows, width]`, `weight` has shape `[(2 * window + 1) * width, outputs]`, and the result has
/// shape `[rows, outputs]`. On a CubeCL device the windows never reach memory: the matmul
/// loads them straight from `x`, forward and backward.
///
/// # Panics
///
/// Panics if `segments` does not cover the rows of `x`, if `weight` has the wrong number of rows,
/// or if the types or devices differ. It also panics if the result is [too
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
    named_window_maxout("window_linear", x.into(), weight, None, segments, window, 1)
}

/// [`window_linear`], a bias and [`maxout`](crate::maxout()) as one op.
///
/// `weight` has shape `[(2 * window + 1) * width, outputs * pieces]`, `bias` has a value for each of
/// its columns, and the result has shape `[rows, outputs]`. On a CubeCL device, with up to four
/// pieces, the forward pass stores neither the windows nor the pieces.
///
/// # Panics
///
/// Panics in the same cases as [`window_linear`], if `bias` does not match `weight`, and if `pieces`
/// is 0 or does not divide the columns of `weight`.
///
/// # Examples
///
/// The larger of a row's two neighbours:
///
/// ```
/// use burn::tensor::Tensor;
/// use burn_kindling::{Segments, window_maxout};
///
/// # let device = burn::tensor::Device::flex();
/// let x = Tensor::<2>::from_floats([[5.0], [1.0], [3.0]], &device);
/// let weight = Tensor::from_floats([[1.0, 0.0], [0.0, 0.0], [0.0, 1.0]], &device);
/// let y = window_maxout(x, weight, None, &Segments::single(3, &device), 1, 2);
/// assert_eq!(y.into_data().try_to_vec::<f32>().unwrap(), [1.0, 5.0, 1.0]);
/// ```
#[track_caller]
pub fn window_maxout(
    x: Tensor<2>,
    weight: Tensor<2>,
    bias: Option<Tensor<1>>,
    segments: &Segments,
    window: usize,
    pieces: usize,
) -> Tensor<2> {
    named_window_maxout(
        "window_maxout",
        x.into(),
        weight,
        bias,
        segments,
        window,
        pieces,
    )
}

#[track_caller]
pub(crate) fn named_linear<const D: usize>(
    op: &str,
    x: Tensor<D>,
    weight: Tensor<2>,
    bias: Option<Tensor<1>>,
) -> Tensor<D> {
    named_linear_maxout(op, x.into(), weight, bias, 1)
}

/// [`linear`], and then a maxout if there are several `pieces`.
#[track_caller]
pub(crate) fn named_linear_maxout<const D: usize>(
    op: &str,
    input: Input<D>,
    weight: Tensor<2>,
    bias: Option<Tensor<1>>,
    pieces: usize,
) -> Tensor<D> {
    let x = &input.x;
    let mut shape = x.dims();
    shape[D - 1] = check_parameters(op, x, shape[D - 1], &weight, bias.as_ref(), pieces);
    if runs_kernels_for(op, x, &shape) {
        return project(op, input, weight, bias, Rows::Plain, pieces);
    }
    let dtype = x.dtype();
    maxout_of(op, stock::linear(op, input.x, weight, bias), pieces).cast(dtype)
}

#[track_caller]
pub(crate) fn named_window_maxout(
    op: &str,
    input: Input<2>,
    weight: Tensor<2>,
    bias: Option<Tensor<1>>,
    segments: &Segments,
    window: usize,
    pieces: usize,
) -> Tensor<2> {
    let x = &input.x;
    let [rows, inputs] = require(op, seq2col_shape(&x.dims(), &segments.counts(), window));
    let outputs = check_parameters(op, x, inputs, &weight, bias.as_ref(), pieces);
    if runs_ragged_kernels(op, x, segments, &[rows, outputs]) {
        let windows = Rows::Windows(segments.bounds(), window);
        return project(op, input, weight, bias, windows, pieces);
    }
    stock::window_maxout(op, input.x, weight, bias, segments, window, pieces)
}

#[track_caller]
pub(crate) fn named_segment_linear(
    op: &str,
    x: Tensor<2>,
    weights: Tensor<3>,
    segments: &Segments,
) -> Tensor<2> {
    let inputs = require(op, segments.counts().packed_width("x", &x.dims()));
    let outputs = weights.dims()[2];
    parameter(
        op,
        "weights",
        &weights,
        &x,
        &[segments.len(), inputs, outputs],
    );
    if runs_ragged_kernels(op, &x, segments, &[segments.rows(), outputs]) {
        let rows = Rows::Segments(segments.bounds());
        return project(op, x.into(), weights, None, rows, 1);
    }
    stock::segment_linear(op, x, weights, segments)
}

/// Checks that the parameters suit rows of `inputs`, and gives the columns of their product.
#[track_caller]
fn check_parameters<const D: usize>(
    op: &str,
    x: &Tensor<D>,
    inputs: usize,
    weight: &Tensor<2>,
    bias: Option<&Tensor<1>>,
    pieces: usize,
) -> usize {
    let outputs = weight.dims()[1];
    parameter(op, "weight", weight, x, &[inputs, outputs]);
    if let Some(bias) = bias {
        parameter(op, "bias", bias, x, &[outputs]);
    }
    assert!(pieces > 0, "{op}: `pieces` must be at least 1, not 0");
    assert!(
        outputs.is_multiple_of(pieces),
        "{op}: `weight` has {outputs} columns, which is not a multiple of `pieces` ({pieces})"
    );
    outputs
}

#[track_caller]
fn project<const D: usize, const W: usize>(
    op: &str,
    input: Input<D>,
    weight: Tensor<W>,
    bias: Option<Tensor<1>>,
    rows: Rows<Dispatch>,
    pieces: usize,
) -> Tensor<D> {
    let x = &input.x;
    // Pieces that were rounded to halves could tie, and the wrong one would get the gradient.
    let widens = pieces > MOST_FUSED_PIECES && x.dtype().size() == 2;
    let held_as = |dtype| if widens { DType::F32 } else { dtype };
    // Either factor may be a view that takes no memory until it is copied or differentiated.
    let device = x.device();
    other_result(op, &device, held_as(x.dtype()), &x.dims());
    other_result(op, &device, held_as(weight.dtype()), &weight.dims());
    if widens {
        let mut product = x.dims();
        product[D - 1] = weight.dims()[W - 1];
        other_result(op, &device, DType::F32, &product);
        let (weight, bias) = (widen(weight), bias.map(widen));
        let wide = |x: Tensor<D>| project(op, x.into(), weight, bias, rows, pieces);
        return in_full_precision(input.x, wide);
    }
    let (weight, bias) = alike(weight, bias);
    let fused = if pieces <= MOST_FUSED_PIECES {
        pieces
    } else {
        1
    };
    let form = Form {
        pieces: fused,
        precision: matmul_precision(),
        has_fixed_rows: has_fixed_rows(),
    };
    let (weight, bias) = (weight.into_dispatch(), bias.into());
    let y = match input.rest.filter(|_| input.x.is_autodiff()) {
        Some(rest) => {
            let [x, before] = [input.x, rest.clone()].map(Tensor::into_dispatch);
            let (y, after) = Dispatch::project_shared(x, before, weight, bias, rows, form);
            *rest = Tensor::from_dispatch(after);
            y
        }
        None => Dispatch::project(input.x.into_dispatch(), weight, bias, rows, form),
    };
    maxout_of(op, Tensor::from_dispatch(y), pieces / fused)
}

/// A maxout, or nothing if there is one piece.
#[track_caller]
pub(crate) fn maxout_of<const D: usize>(op: &str, x: Tensor<D>, pieces: usize) -> Tensor<D> {
    match pieces {
        1 => x,
        _ => named_maxout(op, x, pieces),
    }
}
