use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
#[cfg(feature = "_cube")]
use burn::backend::cubecl::dtype_to_elem_type;
use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{Backend, DType, Shape, TensorMetadata, backend_extension};
#[cfg(feature = "_cube")]
use burn_cubecl::CubeBackend;
use kindling_kernels::ragged::{self as kernels, Pooling, SegmentCounts};

use crate::backend::autodiff::{Node, narrowest_index};
use crate::backend::burn;
#[cfg(feature = "_cube")]
use crate::backend::cube::{Site, device_segments, handle};
use crate::check::require;

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(crate) trait RaggedOps: Backend {
    #[fusion(dtype = x, shape = Shape::new(require("seq2col", kernels::seq2col_shape(x, counts, *window))))]
    fn seq2col(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        window: usize,
    ) -> FloatTensor<Self>;

    #[fusion(dtype = x, shape = Shape::new([counts.segments(), x[1]]))]
    fn segment_pool(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        pooling: Pooling,
    ) -> FloatTensor<Self>;

    #[fusion(meta = |x, _table, counts, _pooling, index| {
        let shape = Shape::new([counts.segments(), x.shape[1]]);
        (TensorSpec::new(shape.clone(), x.dtype), TensorSpec::new(shape, *index))
    })]
    fn segment_winners(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        pooling: Pooling,
        index: DType,
    ) -> (FloatTensor<Self>, IntTensor<Self>);

    #[fusion(dtype = x, shape = Shape::new([counts.rows(), x[1]]))]
    fn segment_broadcast(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
    ) -> FloatTensor<Self>;
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(crate) trait RaggedGradOps: Backend {
    #[fusion(dtype = grad, shape = Shape::new([grad[0], grad[1] / (2 * window + 1)]))]
    fn seq2col_backward(
        grad: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        window: usize,
    ) -> FloatTensor<Self>;

    #[fusion(dtype = grad, shape = Shape::new([counts.rows(), grad[1]]))]
    fn segment_pool_backward(
        grad: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        pooling: Pooling,
    ) -> FloatTensor<Self>;

    #[fusion(dtype = grad, shape = Shape::new([counts.rows(), grad[1]]))]
    fn segment_winners_backward(
        grad: FloatTensor<Self>,
        rows: IntTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        pooling: Pooling,
    ) -> FloatTensor<Self>;
}

#[cfg(feature = "_cube")]
impl RaggedOps for CubeBackend {
    fn seq2col(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        window: usize,
    ) -> FloatTensor<Self> {
        let segments = device_segments(table, counts);
        Site::of("seq2col", &x).run(|on| kernels::seq2col(on, &handle(x), &segments, window))
    }

    fn segment_pool(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        pooling: Pooling,
    ) -> FloatTensor<Self> {
        let segments = device_segments(table, counts);
        Site::of("segment pooling", &x).run(|on| kernels::pool(on, &handle(x), &segments, pooling))
    }

    fn segment_winners(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        pooling: Pooling,
        index: DType,
    ) -> (FloatTensor<Self>, IntTensor<Self>) {
        let (site, segments) = (
            Site::of("segment pooling", &x),
            device_segments(table, counts),
        );
        let index = dtype_to_elem_type(index);
        let (winners, rows) =
            site.launch(|on| kernels::pool_with_indices(on, &handle(x), &segments, pooling, index));
        (site.tensor(winners), site.tensor(rows))
    }

    fn segment_broadcast(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
    ) -> FloatTensor<Self> {
        let segments = device_segments(table, counts);
        Site::of("segment_broadcast", &x).run(|on| kernels::broadcast(on, &handle(x), &segments))
    }
}

#[cfg(feature = "_cube")]
impl RaggedGradOps for CubeBackend {
    fn seq2col_backward(
        grad: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        window: usize,
    ) -> FloatTensor<Self> {
        let segments = device_segments(table, counts);
        Site::of("seq2col", &grad)
            .run(|on| kernels::seq2col_backward(on, &handle(grad), &segments, window))
    }

    fn segment_pool_backward(
        grad: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        pooling: Pooling,
    ) -> FloatTensor<Self> {
        let segments = device_segments(table, counts);
        Site::of("segment pooling", &grad)
            .run(|on| kernels::pool_backward(on, &handle(grad), None, &segments, pooling))
    }

    fn segment_winners_backward(
        grad: FloatTensor<Self>,
        rows: IntTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        pooling: Pooling,
    ) -> FloatTensor<Self> {
        let (rows, segments) = (handle(rows), device_segments(table, counts));
        Site::of("segment pooling", &grad)
            .run(|on| kernels::pool_backward(on, &handle(grad), Some(&rows), &segments, pooling))
    }
}

impl<B: RaggedOps + RaggedGradOps, C: CheckpointStrategy> RaggedOps for Autodiff<B, C> {
    fn seq2col(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        window: usize,
    ) -> FloatTensor<Self> {
        let kept = table.clone();
        Node::<B, C, 1>::new([x]).recomputable(
            move |[x]| B::seq2col(x, table.clone(), counts, window),
            move |pass| [Some(B::seq2col_backward(pass.grad, kept, counts, window))],
        )
    }

    fn segment_pool(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        pooling: Pooling,
    ) -> FloatTensor<Self> {
        if pooling.has_winner() && x.is_tracked() {
            let index = narrowest_index::<B>(&x.device(), counts.longest());
            return Self::segment_winners(x, table, counts, pooling, index).0;
        }
        let (pooled, _) = Node::<B, C, 1>::new([x]).retained(
            |[x]| (B::segment_pool(x, table.clone(), counts, pooling), table),
            move |pass| {
                [Some(B::segment_pool_backward(
                    pass.grad, pass.saved, counts, pooling,
                ))]
            },
        );
        pooled
    }

    fn segment_winners(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
        pooling: Pooling,
        index: DType,
    ) -> (FloatTensor<Self>, IntTensor<Self>) {
        let kept = table.clone();
        Node::<B, C, 1>::new([x]).retained(
            |[x]| B::segment_winners(x, table, counts, pooling, index),
            move |pass| {
                [Some(B::segment_winners_backward(
                    pass.grad, pass.saved, kept, counts, pooling,
                ))]
            },
        )
    }

    fn segment_broadcast(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
    ) -> FloatTensor<Self> {
        let kept = table.clone();
        Node::<B, C, 1>::new([x]).recomputable(
            move |[x]| B::segment_broadcast(x, table.clone(), counts),
            move |pass| [Some(B::segment_pool(pass.grad, kept, counts, Pooling::Sum))],
        )
    }
}
