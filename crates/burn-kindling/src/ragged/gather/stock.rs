//! The ops that copy whole rows, from stock ops.

use burn::tensor::{Bool, Tensor, TensorData};
use kindling_kernels::ragged::End;

use crate::ragged::Segments;
use crate::stock::{degenerate, indices};

pub(super) fn end_rows(x: Tensor<2>, segments: &Segments, end: End) -> Tensor<2> {
    let shape = [segments.len(), x.dims()[1]];
    let sources = segments.spans().map(|mut span| match end {
        End::First => span.next(),
        End::Last => span.next_back(),
    });
    rows_or(x, sources, 0.0, shape)
}

pub(super) fn pad(x: Tensor<2>, segments: &Segments, shape: [usize; 3], value: f64) -> Tensor<3> {
    let sources = segments
        .spans()
        .flat_map(|mut span| (0..shape[1]).map(move |_| span.next()));
    rows_or(x, sources, value, shape)
}

pub(super) fn unpad(x: Tensor<3>, segments: &Segments) -> Tensor<2> {
    let [batch, length, width] = x.dims();
    if segments.rows() * width == 0 {
        return degenerate(x, [segments.rows(), width]);
    }
    let sources = segments.places().map(|(id, place)| id * length + place);
    let sources = indices(sources, &x.device());
    x.reshape([batch * length, width]).select(0, sources)
}

pub(super) fn padding_mask(segments: &Segments, length: usize) -> Tensor<2, Bool> {
    let lengths = segments.lengths().iter();
    let marks = lengths.flat_map(|&len| (0..length).map(move |place| place >= len));
    let data = TensorData::new(marks.collect(), [segments.len(), length]);
    Tensor::from_data(data, &segments.device())
}

/// The rows of `x` that `sources` names, and a row of `value` where it names none, as `shape`.
fn rows_or<const R: usize>(
    x: Tensor<2>,
    sources: impl Iterator<Item = Option<usize>>,
    value: f64,
    shape: [usize; R],
) -> Tensor<R> {
    let ([rows, width], device) = (x.dims(), x.device());
    if rows * width == 0 {
        return degenerate(x, shape) + value;
    }
    let sources = indices(sources.map(|source| source.unwrap_or(rows)), &device);
    let filler = Tensor::full([1, width], value, (&device, x.dtype()));
    Tensor::cat(vec![x, filler], 0)
        .select(0, sources)
        .reshape(shape)
}
