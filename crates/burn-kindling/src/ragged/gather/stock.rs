//! The ops that copy whole rows, from stock ops.

use burn::tensor::{Bool, Tensor, TensorData};
use kindling_kernels::ragged::End;

use crate::ragged::Segments;
use crate::ragged::stock::check_select;
use crate::stock::{check_scratch, degenerate, indices};

#[track_caller]
pub(super) fn end_rows(op: &str, x: Tensor<2>, segments: &Segments, end: End) -> Tensor<2> {
    let shape = [segments.len(), x.dims()[1]];
    let sources = segments.spans().map(|mut span| match end {
        End::First => span.next(),
        End::Last => span.next_back(),
    });
    rows_or(op, x, sources, 0.0, shape)
}

#[track_caller]
pub(super) fn pad(
    op: &str,
    x: Tensor<2>,
    segments: &Segments,
    shape: [usize; 3],
    value: f64,
) -> Tensor<3> {
    let sources = segments
        .spans()
        .flat_map(|mut span| (0..shape[1]).map(move |_| span.next()));
    rows_or(op, x, sources, value, shape)
}

#[track_caller]
pub(super) fn unpad(op: &str, x: Tensor<3>, segments: &Segments) -> Tensor<2> {
    let [batch, length, width] = x.dims();
    if segments.rows() * width == 0 {
        return degenerate(x, [segments.rows(), width]);
    }
    check_select(op, &x, segments.rows());
    let sources = segments
        .positions()
        .map(|(id, position)| id * length + position);
    let sources = indices(sources, &x.device());
    x.reshape([batch * length, width]).select(0, sources)
}

#[track_caller]
pub(super) fn padding_mask(op: &str, segments: &Segments, length: usize) -> Tensor<2, Bool> {
    check_scratch(op, &[(3 * size_of::<bool>(), segments.len() * length)]);
    let lengths = segments.lengths().iter();
    let marks = lengths.flat_map(|&len| (0..length).map(move |position| position >= len));
    let data = TensorData::new(marks.collect(), [segments.len(), length]);
    Tensor::from_data(data, &segments.device())
}

/// The rows of `x` that `sources` names, and a row of `value` where it names none, as `shape`.
#[track_caller]
fn rows_or<const R: usize>(
    op: &str,
    x: Tensor<2>,
    sources: impl Iterator<Item = Option<usize>>,
    value: f64,
    shape: [usize; R],
) -> Tensor<R> {
    let ([rows, width], device) = (x.dims(), x.device());
    if rows * width == 0 {
        return degenerate(x, shape) + value;
    }
    check_select(op, &x, shape[..R - 1].iter().product());
    let sources = indices(sources.map(|source| source.unwrap_or(rows)), &device);
    let filler = Tensor::full([1, width], value, (&device, x.dtype()));
    Tensor::cat(vec![x, filler], 0)
        .select(0, sources)
        .reshape(shape)
}
