use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{DType, cubecl::dtype_to_elem_type};
use burn_cubecl::CubeBackend;
use kindling_kernels::ragged::{self as kernels, Pooling, Reach};

use super::backend::{RaggedGradOps, RaggedOps};
use crate::backend::bounds::Bounds;
use crate::backend::cube::{LaunchContext, handle};

impl RaggedOps for CubeBackend {
    fn seq2col(x: FloatTensor<Self>, bounds: Bounds<Self>, reach: Reach) -> FloatTensor<Self> {
        let segments = bounds.segments();
        LaunchContext::of("seq2col", &x)
            .run(|on| kernels::windows(on, &handle(x), &segments, reach))
    }

    fn segment_pool(
        x: FloatTensor<Self>,
        bounds: Bounds<Self>,
        pooling: Pooling,
    ) -> FloatTensor<Self> {
        let segments = bounds.segments();
        LaunchContext::of("segment pooling", &x)
            .run(|on| kernels::pool(on, &handle(x), &segments, pooling))
    }

    fn segment_winners(
        x: FloatTensor<Self>,
        bounds: Bounds<Self>,
        pooling: Pooling,
        index: DType,
    ) -> (FloatTensor<Self>, IntTensor<Self>) {
        let (context, segments) = (LaunchContext::of("segment pooling", &x), bounds.segments());
        let index = dtype_to_elem_type(index);
        let (winners, rows) = context
            .launch(|on| kernels::pool_with_indices(on, &handle(x), &segments, pooling, index));
        (context.tensor(winners), context.tensor(rows))
    }

    fn segment_broadcast(x: FloatTensor<Self>, bounds: Bounds<Self>) -> FloatTensor<Self> {
        let segments = bounds.segments();
        LaunchContext::of("segment_broadcast", &x)
            .run(|on| kernels::broadcast(on, &handle(x), &segments))
    }
}

impl RaggedGradOps for CubeBackend {
    fn seq2col_backward(
        grad: FloatTensor<Self>,
        bounds: Bounds<Self>,
        reach: Reach,
    ) -> FloatTensor<Self> {
        let segments = bounds.segments();
        LaunchContext::of("seq2col", &grad)
            .run(|on| kernels::windows_backward(on, &handle(grad), &segments, reach))
    }

    fn segment_pool_backward(
        grad: FloatTensor<Self>,
        bounds: Bounds<Self>,
        pooling: Pooling,
    ) -> FloatTensor<Self> {
        let segments = bounds.segments();
        LaunchContext::of("segment pooling", &grad)
            .run(|on| kernels::pool_backward(on, &handle(grad), None, &segments, pooling))
    }

    fn segment_winners_backward(
        grad: FloatTensor<Self>,
        rows: IntTensor<Self>,
        bounds: Bounds<Self>,
        pooling: Pooling,
    ) -> FloatTensor<Self> {
        let (rows, segments) = (handle(rows), bounds.segments());
        LaunchContext::of("segment pooling", &grad)
            .run(|on| kernels::pool_backward(on, &handle(grad), Some(&rows), &segments, pooling))
    }
}
