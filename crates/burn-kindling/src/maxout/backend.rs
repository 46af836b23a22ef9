use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{Backend, DType, Shape, TensorMetadata, backend_extension};
use kindling_kernels::maxout as kernels;

use crate::backend::autodiff::{Node, narrowest_index};
use crate::backend::burn;
use crate::check::require;

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait MaxoutOps: Backend {
    #[fusion(dtype = x, shape = narrowed(x, *pieces))]
    fn maxout(x: FloatTensor<Self>, pieces: usize) -> FloatTensor<Self>;

    #[fusion(meta = |x, pieces, index| {
        let shape = narrowed(&x.shape, *pieces);
        (TensorSpec::new(shape.clone(), x.dtype), TensorSpec::new(shape, *index))
    })]
    fn maxout_with_indices(
        x: FloatTensor<Self>,
        pieces: usize,
        index: DType,
    ) -> (FloatTensor<Self>, IntTensor<Self>);
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait MaxoutGradOps: Backend {
    #[fusion(dtype = grad, shape = Shape::from(require("maxout", kernels::input_shape(grad, *pieces))))]
    fn maxout_backward(
        winners: IntTensor<Self>,
        grad: FloatTensor<Self>,
        pieces: usize,
    ) -> FloatTensor<Self>;
}

fn narrowed(shape: &Shape, pieces: usize) -> Shape {
    require("maxout", kernels::output_shape(shape, pieces)).into()
}

impl<B: MaxoutOps + MaxoutGradOps, C: CheckpointStrategy> MaxoutOps for Autodiff<B, C> {
    fn maxout(x: FloatTensor<Self>, pieces: usize) -> FloatTensor<Self> {
        if x.is_tracked() {
            let index = narrowest_index::<B>(&x.device(), pieces);
            Self::maxout_with_indices(x, pieces, index).0
        } else {
            Node::<B, C, 1>::new([x]).constant(|[x]| B::maxout(x, pieces))
        }
    }

    fn maxout_with_indices(
        x: FloatTensor<Self>,
        pieces: usize,
        index: DType,
    ) -> (FloatTensor<Self>, IntTensor<Self>) {
        Node::<B, C, 1>::new([x]).retained_with(
            |[x]| B::maxout_with_indices(x, pieces, index),
            move |pass| [Some(B::maxout_backward(pass.saved, pass.grad, pieces))],
        )
    }
}
