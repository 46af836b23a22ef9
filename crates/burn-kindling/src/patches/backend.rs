use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, Shape, backend_extension};
use kindling_kernels::patches::Geometry;

use crate::backend::autodiff::Node;
use crate::backend::burn;
use crate::check::require;

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait PatchOps: Backend {
    #[fusion(dtype = x, shape = Shape::new(require("im2col", geometry.columns_shape(x))))]
    fn im2col(x: FloatTensor<Self>, geometry: Geometry, pad_value: f64) -> FloatTensor<Self>;

    #[fusion(dtype = columns, shape = Shape::from(require("col2im", geometry.folded_shape(columns))))]
    fn col2im(columns: FloatTensor<Self>, geometry: Geometry) -> FloatTensor<Self>;
}

impl<B: PatchOps, C: CheckpointStrategy> PatchOps for Autodiff<B, C> {
    fn im2col(x: FloatTensor<Self>, geometry: Geometry, pad_value: f64) -> FloatTensor<Self> {
        Node::<B, C, 1>::new([x]).recomputable(
            move |[x]| B::im2col(x, geometry, pad_value),
            move |pass| [Some(B::col2im(pass.grad, geometry))],
        )
    }

    fn col2im(columns: FloatTensor<Self>, geometry: Geometry) -> FloatTensor<Self> {
        // Recomputing it would keep its input, which is the larger.
        Node::<B, C, 1>::new([columns]).retained(
            |[columns]| B::col2im(columns, geometry),
            move |pass| [Some(B::im2col(pass.grad, geometry, 0.0))],
        )
    }
}
