use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{Backend, DType, Shape, TensorMetadata, backend_extension};
use kindling_kernels::ragged::{Pooling, Reach};

use crate::backend::autodiff::{Node, narrowest_index};
use crate::backend::bounds::Bounds;
use crate::backend::burn;
use crate::check::require;

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(crate) trait RaggedOps: Backend {
    #[fusion(dtype = x, shape = Shape::new(require("seq2col", reach.shape(x, &bounds.counts))))]
    fn seq2col(
        x: FloatTensor<Self>,
        #[extension_type] bounds: Bounds<Self>,
        reach: Reach,
    ) -> FloatTensor<Self>;

    #[fusion(dtype = x, shape = Shape::new([bounds.counts.segments(), x[1]]))]
    fn segment_pool(
        x: FloatTensor<Self>,
        #[extension_type] bounds: Bounds<Self>,
        pooling: Pooling,
    ) -> FloatTensor<Self>;

    #[fusion(meta = |x, bounds, _pooling, index| {
        let shape = Shape::new([bounds.counts.segments(), x.shape[1]]);
        (TensorSpec::new(shape.clone(), x.dtype), TensorSpec::new(shape, *index))
    })]
    fn segment_winners(
        x: FloatTensor<Self>,
        #[extension_type] bounds: Bounds<Self>,
        pooling: Pooling,
        index: DType,
    ) -> (FloatTensor<Self>, IntTensor<Self>);

    #[fusion(dtype = x, shape = Shape::new([bounds.counts.rows(), x[1]]))]
    fn segment_broadcast(
        x: FloatTensor<Self>,
        #[extension_type] bounds: Bounds<Self>,
    ) -> FloatTensor<Self>;
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(crate) trait RaggedGradOps: Backend {
    #[fusion(dtype = grad, shape = Shape::new([grad[0], grad[1] / reach.slots()]))]
    fn seq2col_backward(
        grad: FloatTensor<Self>,
        #[extension_type] bounds: Bounds<Self>,
        reach: Reach,
    ) -> FloatTensor<Self>;

    #[fusion(dtype = grad, shape = Shape::new([bounds.counts.rows(), grad[1]]))]
    fn segment_pool_backward(
        grad: FloatTensor<Self>,
        #[extension_type] bounds: Bounds<Self>,
        pooling: Pooling,
    ) -> FloatTensor<Self>;

    #[fusion(dtype = grad, shape = Shape::new([bounds.counts.rows(), grad[1]]))]
    fn segment_winners_backward(
        grad: FloatTensor<Self>,
        rows: IntTensor<Self>,
        #[extension_type] bounds: Bounds<Self>,
        pooling: Pooling,
    ) -> FloatTensor<Self>;
}

impl<B: RaggedOps + RaggedGradOps, C: CheckpointStrategy> RaggedOps for Autodiff<B, C> {
    fn seq2col(x: FloatTensor<Self>, bounds: Bounds<Self>, reach: Reach) -> FloatTensor<Self> {
        let (bounds, kept) = bounds.for_both_passes();
        Node::<B, C, 1>::new([x]).recomputable(
            move |[x]| B::seq2col(x, bounds.clone(), reach),
            move |pass| [Some(B::seq2col_backward(pass.grad, kept, reach))],
        )
    }

    fn segment_pool(
        x: FloatTensor<Self>,
        bounds: Bounds<Self>,
        pooling: Pooling,
    ) -> FloatTensor<Self> {
        if pooling.has_winner() && x.is_tracked() {
            let index = narrowest_index::<B>(&x.device(), bounds.counts.longest());
            return Self::segment_winners(x, bounds, pooling, index).0;
        }
        let (bounds, kept) = bounds.for_both_passes();
        Node::<B, C, 1>::new([x]).retained(
            |[x]| B::segment_pool(x, bounds, pooling),
            move |pass| [Some(B::segment_pool_backward(pass.grad, kept, pooling))],
        )
    }

    fn segment_winners(
        x: FloatTensor<Self>,
        bounds: Bounds<Self>,
        pooling: Pooling,
        index: DType,
    ) -> (FloatTensor<Self>, IntTensor<Self>) {
        let (bounds, kept) = bounds.for_both_passes();
        Node::<B, C, 1>::new([x]).retained_with(
            |[x]| B::segment_winners(x, bounds, pooling, index),
            move |pass| {
                let grad = B::segment_winners_backward(pass.grad, pass.saved, kept, pooling);
                [Some(grad)]
            },
        )
    }

    fn segment_broadcast(x: FloatTensor<Self>, bounds: Bounds<Self>) -> FloatTensor<Self> {
        let (bounds, kept) = bounds.for_both_passes();
        Node::<B, C, 1>::new([x]).recomputable(
            move |[x]| B::segment_broadcast(x, bounds.clone()),
            move |pass| [Some(B::segment_pool(pass.grad, kept, Pooling::Sum))],
        )
    }
}
