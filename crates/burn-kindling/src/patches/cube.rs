use burn::backend::tensor::FloatTensor;
use burn_cubecl::CubeBackend;
use kindling_kernels::patches::{self as kernels, Geometry};

use super::backend::PatchOps;
use crate::backend::cube::{LaunchContext, handle};

impl PatchOps for CubeBackend {
    fn im2col(x: FloatTensor<Self>, geometry: Geometry, pad_value: f64) -> FloatTensor<Self> {
        LaunchContext::of("im2col", &x)
            .run(|on| kernels::im2col(on, &handle(x), &geometry, pad_value))
    }

    fn col2im(columns: FloatTensor<Self>, geometry: Geometry) -> FloatTensor<Self> {
        LaunchContext::of("col2im", &columns)
            .run(|on| kernels::col2im(on, &handle(columns), &geometry))
    }
}
