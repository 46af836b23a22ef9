use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::{Backend, backend_extension, tensor::FloatTensor};
#[cfg(feature = "_cube")]
use burn_cubecl::CubeBackend;
use kindling_kernels::mish as kernels;

use crate::backend::autodiff::Node;
use crate::backend::burn;
#[cfg(feature = "_cube")]
use crate::backend::cube::{Site, handle};

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait MishOps: Backend {
    #[fusion(dtype = x, shape = x)]
    fn kindling_mish(x: FloatTensor<Self>, threshold: f64) -> FloatTensor<Self>;
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
trait MishGradOps: Backend {
    #[fusion(dtype = x, shape = x)]
    fn mish_backward(
        x: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        threshold: f64,
    ) -> FloatTensor<Self>;
}

#[cfg(feature = "_cube")]
impl MishOps for CubeBackend {
    fn kindling_mish(x: FloatTensor<Self>, threshold: f64) -> FloatTensor<Self> {
        Site::of("mish", &x).run(|on| kernels::forward(on, handle(x), threshold))
    }
}

#[cfg(feature = "_cube")]
impl MishGradOps for CubeBackend {
    fn mish_backward(
        x: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        threshold: f64,
    ) -> FloatTensor<Self> {
        Site::of("mish", &x).run(|on| kernels::backward(on, &handle(x), handle(grad), threshold))
    }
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
