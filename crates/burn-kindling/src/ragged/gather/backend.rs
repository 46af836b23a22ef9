use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::{BoolTensor, FloatTensor};
use burn::backend::{Backend, DType, Shape, TensorMetadata, backend_extension};
use kindling_kernels::ragged::End;

use crate::backend::autodiff::Node;
use crate::backend::bounds::Bounds;
use crate::backend::burn;

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait GatherOps: Backend {
    #[fusion(dtype = x, shape = Shape::new([bounds.counts.segments(), x[1]]))]
    fn segment_end(
        x: FloatTensor<Self>,
        #[extension_type] bounds: Bounds<Self>,
        end: End,
    ) -> FloatTensor<Self>;

    #[fusion(dtype = x, shape = Shape::new([bounds.counts.segments(), *length, x[1]]))]
    fn pad_segments(
        x: FloatTensor<Self>,
        #[extension_type] bounds: Bounds<Self>,
        length: usize,
        value: f64,
    ) -> FloatTensor<Self>;

    #[fusion(dtype = x, shape = Shape::new([bounds.counts.rows(), x[2]]))]
    fn unpad_segments(
        x: FloatTensor<Self>,
        #[extension_type] bounds: Bounds<Self>,
    ) -> FloatTensor<Self>;
}

/// Ops that autodiff never records.
#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait UntrackedOps: Backend {
    #[fusion(dtype = grad, shape = Shape::new([bounds.counts.rows(), grad[1]]))]
    fn segment_end_backward(
        grad: FloatTensor<Self>,
        #[extension_type] bounds: Bounds<Self>,
        end: End,
    ) -> FloatTensor<Self>;

    #[fusion(meta = |bounds, length, dtype| TensorSpec::new(Shape::new([bounds.counts.segments(), *length]), *dtype))]
    fn padding_mask(
        #[extension_type] bounds: Bounds<Self>,
        length: usize,
        dtype: DType,
    ) -> BoolTensor<Self>;
}

impl<B: GatherOps + UntrackedOps, C: CheckpointStrategy> GatherOps for Autodiff<B, C> {
    fn segment_end(x: FloatTensor<Self>, bounds: Bounds<Self>, end: End) -> FloatTensor<Self> {
        let (bounds, kept) = bounds.for_both_passes();
        // Recomputing this would hold the whole input to save a row of each segment.
        Node::<B, C, 1>::new([x]).retained(
            |[x]| B::segment_end(x, bounds, end),
            move |pass| [Some(B::segment_end_backward(pass.grad, kept, end))],
        )
    }

    fn pad_segments(
        x: FloatTensor<Self>,
        bounds: Bounds<Self>,
        length: usize,
        value: f64,
    ) -> FloatTensor<Self> {
        let (bounds, kept) = bounds.for_both_passes();
        Node::<B, C, 1>::new([x]).recomputable(
            move |[x]| B::pad_segments(x, bounds.clone(), length, value),
            move |pass| [Some(B::unpad_segments(pass.grad, kept))],
        )
    }

    fn unpad_segments(x: FloatTensor<Self>, bounds: Bounds<Self>) -> FloatTensor<Self> {
        let ((bounds, kept), length) = (bounds.for_both_passes(), x.shape()[1]);
        Node::<B, C, 1>::new([x]).retained(
            |[x]| B::unpad_segments(x, bounds),
            move |pass| [Some(B::pad_segments(pass.grad, kept, length, 0.0))],
        )
    }
}
