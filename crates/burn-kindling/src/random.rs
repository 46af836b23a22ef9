//! Where random ops get their seeds.

use burn::tensor::{DType, Device, Distribution, Tensor};

/// A fresh seed for one call of a random op: two f32 values on `device`, of which kernels use the
/// bits. The op keeps it for its backward pass.
pub(crate) fn seed(device: &Device) -> Tensor<1> {
    Tensor::random([2], Distribution::Default, (device, DType::F32))
}
