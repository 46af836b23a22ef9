use burn::backend::tensor::FloatTensor;
use burn_cubecl::CubeBackend;
use kindling_kernels::mish as kernels;

use super::backend::{MishGradOps, MishOps};
use crate::backend::cube::{LaunchContext, handle};

impl MishOps for CubeBackend {
    fn kindling_mish(x: FloatTensor<Self>, threshold: f64) -> FloatTensor<Self> {
        LaunchContext::of("mish", &x).run(|on| kernels::forward(on, handle(x), threshold))
    }
}

impl MishGradOps for CubeBackend {
    fn mish_backward(
        x: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        threshold: f64,
    ) -> FloatTensor<Self> {
        LaunchContext::of("mish", &x)
            .run(|on| kernels::backward(on, &handle(x), handle(grad), threshold))
    }
}
