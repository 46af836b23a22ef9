use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{Backend, backend_extension};
#[cfg(feature = "_cube")]
use burn_cubecl::CubeBackend;
use kindling_kernels::ragged::{self as kernels, SegmentCounts};

use crate::backend::autodiff::Node;
use crate::backend::burn;
#[cfg(feature = "_cube")]
use crate::backend::cube::{Site, device_segments, handle};

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait SoftmaxOps: Backend {
    #[fusion(dtype = x, shape = x)]
    fn segment_softmax(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
    ) -> FloatTensor<Self>;
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
trait SoftmaxGradOps: Backend {
    #[fusion(dtype = x, shape = x)]
    fn segment_softmax_backward(
        x: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
    ) -> FloatTensor<Self>;
}

#[cfg(feature = "_cube")]
impl SoftmaxOps for CubeBackend {
    fn segment_softmax(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
    ) -> FloatTensor<Self> {
        let segments = device_segments(table, counts);
        Site::of("segment_softmax", &x).run(|on| kernels::softmax(on, &handle(x), &segments))
    }
}

#[cfg(feature = "_cube")]
impl SoftmaxGradOps for CubeBackend {
    fn segment_softmax_backward(
        x: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
    ) -> FloatTensor<Self> {
        let segments = device_segments(table, counts);
        Site::of("segment_softmax", &x)
            .run(|on| kernels::softmax_backward(on, &handle(x), &handle(grad), &segments))
    }
}

impl<B: SoftmaxOps + SoftmaxGradOps, C: CheckpointStrategy> SoftmaxOps for Autodiff<B, C> {
    fn segment_softmax(
        x: FloatTensor<Self>,
        table: IntTensor<Self>,
        counts: SegmentCounts,
    ) -> FloatTensor<Self> {
        let kept = table.clone();
        Node::<B, C, 1>::new([x]).keeping([true]).recomputable(
            move |[x]| B::segment_softmax(x, table.clone(), counts),
            move |pass| {
                let [x] = pass.inputs;
                [x.map(|x| B::segment_softmax_backward(x, pass.grad, kept, counts))]
            },
        )
    }
}
