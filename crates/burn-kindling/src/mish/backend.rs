use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::{Backend, backend_extension, tensor::FloatTensor};

use crate::backend::autodiff::Node;
use crate::backend::burn;

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait MishOps: Backend {
    #[fusion(dtype = x, shape = x)]
    fn kindling_mish(x: FloatTensor<Self>, threshold: f64) -> FloatTensor<Self>;
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait MishGradOps: Backend {
    #[fusion(dtype = x, shape = x)]
    fn mish_backward(
        x: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        threshold: f64,
    ) -> FloatTensor<Self>;
}

impl<B: MishOps + MishGradOps, C: CheckpointStrategy> MishOps for Autodiff<B, C> {
    fn kindling_mish(x: FloatTensor<Self>, threshold: f64) -> FloatTensor<Self> {
        Node::<B, C, 1>::new([x]).keeping([true]).recomputable(
            move |[x]| B::kindling_mish(x, threshold),
            move |pass| {
                let [x] = pass.inputs;
                [x.map(|x| B::mish_backward(x, pass.grad, threshold))]
            },
        )
    }
}
