//! The ragged ops as methods, for tensors of any rank and kind.

use burn::tensor::{Int, Tensor, kind::Basic};
use kindling_kernels::ragged::{End, Reach, RowCopy, SoftmaxForm};

use super::gather::{copy_rows, named_pad, named_unpad};
use super::ranks::{as_kind, as_matrix, with_shape};
use super::softmax::softmax_form;
use super::{
    PadOptions, Pooling, Segments, named_broadcast, named_pool, named_windows, pool_with_indices,
};

/// The ragged ops that only copy rows, for float, `Int` and `Bool` tensors of any rank.
///
/// The first dim is that of the rows, or of the segments, and the other dims keep their sizes. In
/// all else each method is the function that it links to, and panics in the same cases. A view
/// whose other dims cannot be merged into one is copied first.
///
/// ```
/// # use burn::tensor::{Int, Tensor};
/// use burn_kindling::{PadOptions, RaggedExt, Segments};
///
/// # let device = burn::tensor::Device::flex();
/// let segments = Segments::from_lengths(&[2, 1], &device)?;
/// let tokens = Tensor::<1, Int>::from_ints([7, 8, 9], &device);
/// let last = tokens.clone().segment_last(&segments);
/// last.to_data().assert_eq(&[8, 9].into(), false);
/// last.segment_broadcast(&segments).to_data().assert_eq(&[8, 8, 9].into(), false);
///
/// let batch: Tensor<2, Int> = tokens.pad_segments(&segments, PadOptions::new().with_value(-1.0));
/// batch.to_data().assert_eq(&[[7, 8], [9, -1]].into(), false);
/// batch.unpad_segments::<1>(&segments).to_data().assert_eq(&[7, 8, 9].into(), false);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait RaggedExt<K: Basic>: Sized + sealed::Sealed {
    /// [`segment_first`](super::segment_first). An empty segment gives 0 or `false`.
    fn segment_first(self, segments: &Segments) -> Self;

    /// [`segment_last`](super::segment_last). An empty segment gives 0 or `false`.
    fn segment_last(self, segments: &Segments) -> Self;

    /// [`segment_broadcast`](super::segment_broadcast).
    fn segment_broadcast(self, segments: &Segments) -> Self;

    /// [`pad`](super::pad), so `R` is one more than the tensor's rank. It also panics if the
    /// tensor's type cannot hold the padding's value, which for `Bool` is 0 or 1.
    fn pad_segments<const R: usize>(self, segments: &Segments, options: PadOptions)
    -> Tensor<R, K>;

    /// [`unpad`](super::unpad), so `R` is one less than the tensor's rank.
    fn unpad_segments<const R: usize>(self, segments: &Segments) -> Tensor<R, K>;

    /// [`unpad_truncated`](super::unpad_truncated), so `R` is one less than the tensor's rank.
    fn unpad_truncated<const R: usize>(self, segments: &Segments) -> Tensor<R, K>;
}

/// The ragged ops that compute, for float tensors of any rank.
///
/// The first dim is that of the rows, and each position in the other dims is a column of its own. In
/// all else each method is the function that it links to, and panics in the same cases. A view
/// whose other dims cannot be merged into one is copied first.
///
/// ```
/// # use burn::tensor::Tensor;
/// use burn_kindling::{RaggedFloatExt, Segments};
///
/// # let device = burn::tensor::Device::flex();
/// let segments = Segments::from_lengths(&[2, 1], &device)?;
/// let scores = Tensor::<1>::from_floats([3.0, 3.0, 9.0], &device);
/// scores.segment_softmax(&segments).to_data().assert_eq(&[0.5, 0.5, 1.0].into(), false);
///
/// let heads = Tensor::<3>::ones([3, 2, 1], &device);
/// heads.segment_sum(&segments).to_data().assert_eq(&[[[2], [2]], [[1], [1]]].into(), false);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait RaggedFloatExt<const D: usize>: Sized + sealed::Sealed {
    /// [`segment_sum`](super::segment_sum).
    fn segment_sum(self, segments: &Segments) -> Self;

    /// [`segment_mean`](super::segment_mean).
    fn segment_mean(self, segments: &Segments) -> Self;

    /// [`segment_max`](super::segment_max).
    fn segment_max(self, segments: &Segments) -> Self;

    /// [`segment_min`](super::segment_min).
    fn segment_min(self, segments: &Segments) -> Self;

    /// [`segment_max_with_indices`](super::segment_max_with_indices).
    fn segment_max_with_indices(self, segments: &Segments) -> (Self, Tensor<D, Int>);

    /// [`segment_min_with_indices`](super::segment_min_with_indices).
    fn segment_min_with_indices(self, segments: &Segments) -> (Self, Tensor<D, Int>);

    /// [`segment_softmax`](super::segment_softmax).
    fn segment_softmax(self, segments: &Segments) -> Self;

    /// [`segment_log_softmax`](super::segment_log_softmax).
    fn segment_log_softmax(self, segments: &Segments) -> Self;

    /// [`segment_logsumexp`](super::segment_logsumexp).
    fn segment_logsumexp(self, segments: &Segments) -> Self;

    /// [`seq2col_with_reach`](super::seq2col_with_reach), with the rows of each window along a new
    /// dim 1. So `R` is one more than the tensor's rank.
    fn segment_windows<const R: usize>(
        self,
        segments: &Segments,
        before: usize,
        after: usize,
    ) -> Tensor<R>;
}

mod sealed {
    pub trait Sealed {}
}

impl<const D: usize, K: Basic> sealed::Sealed for Tensor<D, K> {}

impl<const D: usize, K: Basic> RaggedExt<K> for Tensor<D, K> {
    #[track_caller]
    fn segment_first(self, segments: &Segments) -> Self {
        end_rows("segment_first", self, segments, End::First)
    }

    #[track_caller]
    fn segment_last(self, segments: &Segments) -> Self {
        end_rows("segment_last", self, segments, End::Last)
    }

    #[track_caller]
    fn segment_broadcast(self, segments: &Segments) -> Self {
        const OP: &str = "segment_broadcast";
        let (shape, count) = (self.dims(), segments.len());
        assert!(
            shape[0] == count,
            "{OP}: `x` has shape {shape:?}, but a row for each of the {count} `segments` is needed"
        );
        let repeated: Tensor<2, K> = if self.dtype().is_float() {
            as_kind(named_broadcast(OP, as_kind(as_matrix(self)), segments))
        } else {
            copy_rows(OP, as_matrix(self), segments, RowCopy::Broadcast)
        };
        in_rows_of(repeated, shape)
    }

    #[track_caller]
    fn pad_segments<const R: usize>(
        self,
        segments: &Segments,
        options: PadOptions,
    ) -> Tensor<R, K> {
        const OP: &str = "pad_segments";
        const { assert!(R == D + 1, "padding adds one dim") };
        let (x, shape) = packed(OP, self, segments);
        let padded = named_pad(OP, x, segments, options);
        let [count, length, _] = padded.dims();
        with_shape(padded, joined(&[count, length], &shape[1..]))
    }

    #[track_caller]
    fn unpad_segments<const R: usize>(self, segments: &Segments) -> Tensor<R, K> {
        unpad("unpad_segments", self, segments, false)
    }

    #[track_caller]
    fn unpad_truncated<const R: usize>(self, segments: &Segments) -> Tensor<R, K> {
        unpad("unpad_truncated", self, segments, true)
    }
}

impl<const D: usize> RaggedFloatExt<D> for Tensor<D> {
    #[track_caller]
    fn segment_sum(self, segments: &Segments) -> Self {
        pool("segment_sum", self, segments, Pooling::Sum)
    }

    #[track_caller]
    fn segment_mean(self, segments: &Segments) -> Self {
        pool("segment_mean", self, segments, Pooling::Mean)
    }

    #[track_caller]
    fn segment_max(self, segments: &Segments) -> Self {
        pool("segment_max", self, segments, Pooling::Max)
    }

    #[track_caller]
    fn segment_min(self, segments: &Segments) -> Self {
        pool("segment_min", self, segments, Pooling::Min)
    }

    #[track_caller]
    fn segment_max_with_indices(self, segments: &Segments) -> (Self, Tensor<D, Int>) {
        winners("segment_max_with_indices", self, segments, Pooling::Max)
    }

    #[track_caller]
    fn segment_min_with_indices(self, segments: &Segments) -> (Self, Tensor<D, Int>) {
        winners("segment_min_with_indices", self, segments, Pooling::Min)
    }

    #[track_caller]
    fn segment_softmax(self, segments: &Segments) -> Self {
        softmax("segment_softmax", self, segments, SoftmaxForm::Weights)
    }

    #[track_caller]
    fn segment_log_softmax(self, segments: &Segments) -> Self {
        softmax("segment_log_softmax", self, segments, SoftmaxForm::Logs)
    }

    #[track_caller]
    fn segment_logsumexp(self, segments: &Segments) -> Self {
        softmax("segment_logsumexp", self, segments, SoftmaxForm::LogSum)
    }

    #[track_caller]
    fn segment_windows<const R: usize>(
        self,
        segments: &Segments,
        before: usize,
        after: usize,
    ) -> Tensor<R> {
        const OP: &str = "segment_windows";
        const { assert!(R == D + 1, "windows add one dim") };
        let ((x, shape), reach) = (packed(OP, self, segments), Reach { before, after });
        let windows = named_windows(OP, x, segments, reach);
        with_shape(windows, joined(&[shape[0], reach.slots()], &shape[1..]))
    }
}

/// `x` as a matrix, and the shape that it had. This refuses it in that shape.
#[track_caller]
fn packed<const D: usize, K: Basic>(
    op: &str,
    x: Tensor<D, K>,
    segments: &Segments,
) -> (Tensor<2, K>, [usize; D]) {
    let (shape, rows) = (x.dims(), segments.rows());
    assert!(
        shape[0] == rows,
        "{op}: `x` has shape {shape:?}, but the {rows} rows of `segments` are needed"
    );
    (as_matrix(x), shape)
}

/// `matrix`, with each row shaped like those of a tensor of `shape`.
fn in_rows_of<const D: usize, K: Basic>(
    matrix: Tensor<2, K>,
    mut shape: [usize; D],
) -> Tensor<D, K> {
    shape[0] = matrix.dims()[0];
    with_shape(matrix, shape)
}

fn joined<const R: usize>(outer: &[usize], inner: &[usize]) -> [usize; R] {
    let shape = [outer, inner].concat();
    std::array::from_fn(|dim| shape[dim])
}

#[track_caller]
fn end_rows<const D: usize, K: Basic>(
    op: &str,
    x: Tensor<D, K>,
    segments: &Segments,
    end: End,
) -> Tensor<D, K> {
    let (x, shape) = packed(op, x, segments);
    in_rows_of(copy_rows(op, x, segments, RowCopy::FromEnd(end)), shape)
}

#[track_caller]
fn unpad<const D: usize, const R: usize, K: Basic>(
    op: &str,
    x: Tensor<D, K>,
    segments: &Segments,
    truncated: bool,
) -> Tensor<R, K> {
    const { assert!(R + 1 == D && R > 0, "unpadding removes one dim") };
    let shape = x.shape();
    let batch = with_shape(x, [shape[0], shape[1], shape[2..].iter().product()]);
    let rows = named_unpad(op, batch, &shape, segments, truncated);
    with_shape(rows, joined(&[segments.rows()], &shape[2..]))
}

#[track_caller]
fn pool<const D: usize>(
    op: &str,
    x: Tensor<D>,
    segments: &Segments,
    pooling: Pooling,
) -> Tensor<D> {
    let (x, shape) = packed(op, x, segments);
    in_rows_of(named_pool(op, x, segments, pooling), shape)
}

#[track_caller]
fn winners<const D: usize>(
    op: &str,
    x: Tensor<D>,
    segments: &Segments,
    pooling: Pooling,
) -> (Tensor<D>, Tensor<D, Int>) {
    let (x, shape) = packed(op, x, segments);
    let (values, rows) = pool_with_indices(op, x, segments, pooling);
    (in_rows_of(values, shape), in_rows_of(rows, shape))
}

#[track_caller]
fn softmax<const D: usize>(
    op: &str,
    x: Tensor<D>,
    segments: &Segments,
    form: SoftmaxForm,
) -> Tensor<D> {
    let (x, shape) = packed(op, x, segments);
    in_rows_of(softmax_form(op, x, segments, form), shape)
}
