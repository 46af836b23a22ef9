use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::{BoolTensor, FloatTensor, IntTensor};
use burn::backend::{Backend, DType, Shape, TensorMetadata, backend_extension};
use kindling_kernels::ragged::{RowCopy, SegmentCounts};

use crate::backend::autodiff::Node;
use crate::backend::bounds::Bounds;
use crate::backend::burn;
use crate::check::require;

fn copied(shape: &[usize], counts: &SegmentCounts, copy: &RowCopy) -> Shape {
    Shape::from(require("copying rows", copy.shape(shape, counts)))
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait GatherOps: Backend {
    #[fusion(dtype = x, shape = copied(x, &bounds.counts, copy))]
    fn copy_float_rows(
        x: FloatTensor<Self>,
        #[extension_type] bounds: Bounds<Self>,
        copy: RowCopy,
    ) -> FloatTensor<Self>;
}

/// Ops that autodiff never records.
#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait UntrackedOps: Backend {
    #[fusion(dtype = x, shape = copied(x, &bounds.counts, copy))]
    fn copy_int_rows(
        x: IntTensor<Self>,
        #[extension_type] bounds: Bounds<Self>,
        copy: RowCopy,
    ) -> IntTensor<Self>;

    #[fusion(dtype = x, shape = copied(x, &bounds.counts, copy))]
    fn copy_bool_rows(
        x: BoolTensor<Self>,
        #[extension_type] bounds: Bounds<Self>,
        copy: RowCopy,
    ) -> BoolTensor<Self>;

    #[fusion(meta = |bounds, length, dtype| TensorSpec::new(Shape::new([bounds.counts.segments(), *length]), *dtype))]
    fn padding_mask(
        #[extension_type] bounds: Bounds<Self>,
        length: usize,
        dtype: DType,
    ) -> BoolTensor<Self>;
}

impl<B: GatherOps, C: CheckpointStrategy> GatherOps for Autodiff<B, C> {
    fn copy_float_rows(
        x: FloatTensor<Self>,
        bounds: Bounds<Self>,
        copy: RowCopy,
    ) -> FloatTensor<Self> {
        let adjoint = copy
            .adjoint(&x.shape())
            .expect("floats have a broadcast of their own");
        let ((bounds, kept), node) = (bounds.for_both_passes(), Node::<B, C, 1>::new([x]));
        let forward = move |[x]: [FloatTensor<B>; 1]| B::copy_float_rows(x, bounds.clone(), copy);
        let backward = move |grad| [Some(B::copy_float_rows(grad, kept, adjoint))];
        // Recomputing any other would hold a large input to save a small result.
        if matches!(copy, RowCopy::Pad { .. }) {
            node.recomputable(forward, move |pass| backward(pass.grad))
        } else {
            node.retained(forward, move |pass| backward(pass.grad))
        }
    }
}
