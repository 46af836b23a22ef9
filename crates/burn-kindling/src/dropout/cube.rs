use burn::backend::tensor::FloatTensor;
use burn_cubecl::CubeBackend;
use kindling_kernels::dropout as kernels;

use super::backend::DropoutOps;
use crate::backend::cube::{LaunchContext, handle};

impl DropoutOps for CubeBackend {
    fn kindling_dropout(
        x: FloatTensor<Self>,
        seed: FloatTensor<Self>,
        probability: f64,
    ) -> FloatTensor<Self> {
        LaunchContext::of("dropout", &x)
            .run(|on| kernels::dropout(on, handle(x), &handle(seed), probability))
    }
}
