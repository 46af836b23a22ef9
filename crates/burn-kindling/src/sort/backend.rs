use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{Backend, DType, Shape, TensorMetadata, backend_extension};
use kindling_kernels::sort::SortSpec;

use crate::backend::autodiff::Node;
use crate::backend::bounds::{MaybeBounds, MaybeBoundsMetadata};
use crate::backend::burn;

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait SortOps: Backend {
    #[fusion(meta = results)]
    fn sort_floats(
        x: FloatTensor<Self>,
        #[extension_type] segments: MaybeBounds<Self>,
        spec: SortSpec,
        index: DType,
    ) -> (FloatTensor<Self>, IntTensor<Self>);

    #[fusion(meta = results)]
    fn sort_ints(
        x: IntTensor<Self>,
        #[extension_type] segments: MaybeBounds<Self>,
        spec: SortSpec,
        index: DType,
    ) -> (IntTensor<Self>, IntTensor<Self>);
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait SortGradOps: Backend {
    #[fusion(dtype = grad, shape = resized(grad, *dim, *len))]
    fn sort_backward(
        indices: IntTensor<Self>,
        grad: FloatTensor<Self>,
        #[extension_type] segments: MaybeBounds<Self>,
        dim: usize,
        len: usize,
    ) -> FloatTensor<Self>;
}

fn results(
    x: &TensorSpec,
    _: &MaybeBoundsMetadata,
    spec: &SortSpec,
    index: &DType,
) -> (TensorSpec, TensorSpec) {
    let shape = resized(&x.shape, spec.dim, spec.keep.unwrap_or(x.shape[spec.dim]));
    (
        TensorSpec::new(shape.clone(), x.dtype),
        TensorSpec::new(shape, *index),
    )
}

fn resized(shape: &Shape, dim: usize, size: usize) -> Shape {
    let mut shape = shape.clone();
    shape[dim] = size;
    shape
}

impl<B: SortOps + SortGradOps, C: CheckpointStrategy> SortOps for Autodiff<B, C> {
    fn sort_floats(
        x: FloatTensor<Self>,
        segments: MaybeBounds<Self>,
        spec: SortSpec,
        index: DType,
    ) -> (FloatTensor<Self>, IntTensor<Self>) {
        let (segments, len) = (segments.inner(), x.shape()[spec.dim]);
        let kept = segments.clone();
        Node::<B, C, 1>::new([x]).retained_with(
            |[x]| B::sort_floats(x, segments, spec, index),
            move |pass| {
                [Some(B::sort_backward(
                    pass.saved, pass.grad, kept, spec.dim, len,
                ))]
            },
        )
    }

    fn sort_ints(
        x: IntTensor<Self>,
        segments: MaybeBounds<Self>,
        spec: SortSpec,
        index: DType,
    ) -> (IntTensor<Self>, IntTensor<Self>) {
        B::sort_ints(x, segments.inner(), spec, index)
    }
}
