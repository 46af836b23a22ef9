//! What every op, layer and constructor refuses at the call: types that the device lacks, and sizes
//! that cannot work.

mod dims;
mod layers;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod memory;
mod sizes;
mod types;

use burn::tensor::{DType, Device, Int, Tensor};
use burn_kindling::*;

pub use sizes::assert_too_large;

/// A view of one element, which takes no memory whatever its shape.
fn view<const D: usize>(shape: [usize; D], dtype: DType, device: &Device) -> Tensor<D> {
    let one = burn::tensor::TensorData::new(vec![1f32], [1; D]).convert_dtype(dtype);
    Tensor::<D>::from_data(one, (device, dtype)).expand(shape)
}

/// Well-formed arguments of any size for every op, as one segment of `rows` rows.
struct Batch {
    x: Tensor<2>,
    segments: Segments,
}

type Op = (&'static str, fn(&Batch));

impl Batch {
    const WIDTH: usize = 16;

    fn new(rows: usize, dtype: DType, device: &Device) -> Self {
        Self {
            x: view([rows, Self::WIDTH], dtype, device),
            segments: Segments::single(rows, device),
        }
    }

    fn x(&self) -> Tensor<2> {
        self.x.clone()
    }

    /// A tensor of another shape, which is tracked if `x` is.
    fn like<const D: usize>(&self, shape: [usize; D]) -> Tensor<D> {
        view(shape, self.x.dtype(), &self.x.device()).set_require_grad(self.x.is_require_grad())
    }

    fn row(&self) -> Tensor<1> {
        self.like([Self::WIDTH])
    }

    /// As large as `x`, with one head.
    fn heads(&self) -> Tensor<3> {
        self.like([self.rows(), 1, Self::WIDTH])
    }

    fn rows(&self) -> usize {
        self.segments.rows()
    }

    /// With one state for each channel.
    fn selective(&self) -> SelectiveInput {
        let (a, b) = (self.like([Self::WIDTH, 1]), self.like([self.rows(), 1]));
        SelectiveInput::new(self.x(), self.x(), a, b.clone(), b)
    }

    /// Queries or keys of one element, for one head.
    fn keys(&self) -> Tensor<3> {
        self.like([self.rows(), 1, 1])
    }

    /// A number for each row of one head.
    fn gate(&self) -> Tensor<2> {
        self.like([self.rows(), 1])
    }

    /// One look-up of a table that has one row, as wide as all of `x`.
    fn lookup(&self) -> (Tensor<2>, Ids) {
        let ids = Ids::from_slice(&[0], 1, &self.x.device()).unwrap();
        (self.like([1, self.rows() * Self::WIDTH]), ids)
    }
}

macro_rules! ops {
    ($batch:ident: $($op:ident($($argument:expr),*);)+) => {
        &[$((stringify!($op), |$batch| drop($op($($argument),*)))),+]
    };
}

/// The ops whose results are about as large as the batch.
const GROWING: &[Op] = ops! { b:
    cumsum(b.x(), 0);
    cumprod(b.x(), 0);
    cummax(b.x(), 0);
    cummin(b.x(), 1);
    logcumsumexp(b.x(), 0);
    scan(b.x(), ScanOp::Sum, ScanOptions::flat().with_reverse(true).with_exclusive(true));
    linear_recurrence(b.x(), b.x(), None, ScanOptions::dim(0));
    gated_recurrence(b.x(), b.x(), Some(b.like([1, Batch::WIDTH])), ScanOptions::dim(0));
    linear_recurrence_with_state(b.x(), b.x(), None, ScanOptions::dim(0));
    scan_with([b.x()], &CustomScanOp::new([0.0], |[a], [b]| [a + b]), ScanOptions::dim(0));
    causal_conv1d(CausalConvInput::new(b.x(), b.like([Batch::WIDTH, 2])), &b.segments);
    selective_scan(b.selective(), &b.segments);
    ssd(SsdInput::new(b.heads(), b.gate(), b.like([1]), b.keys(), b.keys()), &b.segments);
    gated_delta_rule(DeltaInput::new(b.keys(), b.keys(), b.heads(), b.gate(), b.gate()), &b.segments);
    seq2col(b.x(), &b.segments, 1);
    segment_softmax(b.x(), &b.segments);
    segment_broadcast(b.like([1, Batch::WIDTH]), &b.segments);
    pad(b.x(), &b.segments, PadOptions::new());
    unpad(b.like([1, b.rows(), Batch::WIDTH]), &b.segments);
    maxout(b.x(), 2);
    maxout_with_indices(b.x(), 1);
    mish(b.x());
    mish_with_threshold(b.x(), 1.0);
    sort(b.x(), SortOptions::dim(1));
    top_k(b.x(), Batch::WIDTH, 1);
    im2col(b.like([1, 1, b.rows(), Batch::WIDTH]), PatchOptions::new([1, 2]));
    col2im(b.like([1, 1, b.rows() * Batch::WIDTH]), [b.rows(), Batch::WIDTH], PatchOptions::new([1, 1]));
    im2col1d(b.like([1, b.rows(), Batch::WIDTH]), PatchOptions::new([2]));
    im2col3d(b.like([1, 1, 1, b.rows(), Batch::WIDTH]), PatchOptions::new([1, 1, 2]));
    scale_bias(b.x(), b.row(), b.row(), 1);
    scale(b.x(), b.row(), 1);
    bias(b.x(), b.row(), 1);
    affine(b.x(), 2.0, 1.0);
    pairwise(b.like([b.rows(), 1]), b.like([1, Batch::WIDTH]), BinaryOp::Pow);
    pairwise_scalar(b.x(), b.x(), BinaryOp::Remainder, BinaryOp::Max, 0.0);
    embedding_bag(b.lookup().0, &b.lookup().1, 1, BagMode::Max);
    weighted_embedding_bag(b.lookup().0, &b.lookup().1, b.like([1]), 1, BagMode::Sum);
    activation_norm(b.x(), b.row(), b.row(), b.row(), Some(b.x()), NormOptions::new(Activation::Mish));
    gelu(b.x());
    swiglu(b.x(), b.x());
    rms_norm(b.x(), b.row(), 1e-5);
    add_layer_norm(b.x(), b.x(), b.row(), Some(b.row()), 1e-5);
    rotary(b.like([b.rows(), 1, Batch::WIDTH]), &b.segments, RotaryOptions::new(100.0));
    attention(b.heads(), b.heads(), b.heads(), &b.segments, AttentionOptions::new().with_window(0, 0));
    tall_linear(b.x(), b.like([Batch::WIDTH; 2]));
    window_linear(b.x(), b.like([3 * Batch::WIDTH, 1]), &b.segments, 1);
};

/// The ops that give one row. Kernels read a view where it lies, but stock ops copy it.
const POOLING: &[Op] = ops! { b:
    segment_sum(b.x(), &b.segments);
    segment_mean(b.x(), &b.segments);
    segment_max(b.x(), &b.segments);
    segment_min(b.x(), &b.segments);
    segment_max_with_indices(b.x(), &b.segments);
    segment_min_with_indices(b.x(), &b.segments);
    segment_first(b.x(), &b.segments);
    segment_last(b.x(), &b.segments);
    linear_cross_entropy(b.x(), b.like([Batch::WIDTH; 2]), Tensor::<1, Int>::zeros([1], &b.x.device()).expand([b.rows()]), LossOptions::new());
    cross_entropy(b.x(), Tensor::<1, Int>::zeros([1], &b.x.device()).expand([b.rows()]), LossOptions::new());
};
