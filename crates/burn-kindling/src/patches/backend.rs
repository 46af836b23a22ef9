use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, Shape, backend_extension};
#[cfg(feature = "_cube")]
use burn_cubecl::CubeBackend;
use kindling_kernels::patches::{self as kernels, Geometry};

use crate::backend::autodiff::Node;
use crate::backend::burn;
#[cfg(feature = "_cube")]
use crate::backend::cube::{Site, handle};
use crate::check::require;

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait PatchOps: Backend {
    #[fusion(dtype = x, shape = Shape::new(require("im2col", geometry.columns_shape(x))))]
    fn im2col(x: FloatTensor<Self>, geometry: Geometry, pad_value: f64) -> FloatTensor<Self>;

    #[fusion(dtype = columns, shape = Shape::new(require("col2im", geometry.images_shape(columns))))]
    fn col2im(columns: FloatTensor<Self>, geometry: Geometry) -> FloatTensor<Self>;
}

#[cfg(feature = "_cube")]
impl PatchOps for CubeBackend {
    fn im2col(x: FloatTensor<Self>, geometry: Geometry, pad_value: f64) -> FloatTensor<Self> {
        Site::of("im2col", &x).run(|on| kernels::im2col(on, &handle(x), &geometry, pad_value))
    }

    fn col2im(columns: FloatTensor<Self>, geometry: Geometry) -> FloatTensor<Self> {
        Site::of("col2im", &columns).run(|on| kernels::col2im(on, &handle(columns), &geometry))
    }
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
        let (images, ()) = Node::<B, C, 1>::new([columns]).retained(
            |[columns]| (B::col2im(columns, geometry), ()),
            move |pass| [Some(B::im2col(pass.grad, geometry, 0.0))],
        );
        images
    }
}
