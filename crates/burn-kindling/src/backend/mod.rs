//! What every family needs to reach Burn's backends.

pub(crate) mod autodiff;
pub(crate) mod bounds;
#[cfg(feature = "_cube")]
pub(crate) mod cube;
pub(crate) mod direct;
pub(crate) mod optional;
pub(crate) mod overwrite;
#[cfg(feature = "_cube")]
mod strides;
#[cfg(feature = "_cube")]
pub(crate) mod variadic;

use ::burn::backend::DispatchDevice;
use ::burn::tensor::Device;
use cubecl::client::Client;

/// Stands in for `burn` where `#[backend_extension]` expands.
///
/// An application can switch Fusion on without the feature that exports `burn::backend::fusion`;
/// Burn's defaults do. With this, our Fusion impls exist whichever features are on.
pub(crate) mod burn {
    pub(crate) mod backend {
        pub(crate) use ::burn::backend::*;
        pub(crate) use burn_fusion as fusion;
    }
}

/// Whether ops on `device` run Kindling's kernels, as they do on every CubeCL device, such as CUDA
/// or wgpu. On any other device, such as Flex, each op runs as plain loops or as Burn's own ops.
///
/// ```
/// assert!(!burn_kindling::is_accelerated(&burn::tensor::Device::flex()));
/// ```
pub fn is_accelerated(device: &Device) -> bool {
    match hardware(device) {
        #[cfg(feature = "_cube")]
        DispatchDevice::Cube(_) => true,
        #[allow(unreachable_patterns)]
        _ => false,
    }
}

/// How many of Kindling's kernels this process has launched, on all devices together.
///
/// Use it to confirm that your code reaches the kernels. Burn's Fusion puts launches off until
/// their results are needed, so read a result or sync the device before you ask.
///
/// ```
/// # let device = burn::tensor::Device::flex();
/// let before = burn_kindling::kernel_launches();
/// burn_kindling::mish(burn::tensor::Tensor::<1>::ones([4], &device)).into_data();
/// let ran_a_kernel = burn_kindling::kernel_launches() > before;
/// assert_eq!(ran_a_kernel, burn_kindling::is_accelerated(&device));
/// ```
pub fn kernel_launches() -> u64 {
    kindling_kernels::launches()
}

/// Whether Burn's Fusion merges stock ops on `device`.
pub(crate) fn is_fused(device: &Device) -> bool {
    match hardware(device) {
        #[cfg(feature = "_cube")]
        DispatchDevice::Cube(_) => cube::fuses(),
        #[allow(unreachable_patterns)]
        _ => false,
    }
}

/// The client of a CubeCL device.
pub(crate) fn cube_client(device: &Device) -> Option<Client> {
    match hardware(device) {
        #[cfg(feature = "_cube")]
        DispatchDevice::Cube(cube) => Some(cube.client()),
        #[allow(unreachable_patterns)]
        _ => None,
    }
}

/// What `device` is without autodiff. Every op asks, so this clones nothing.
fn hardware(device: &Device) -> &DispatchDevice {
    match device.as_dispatch() {
        DispatchDevice::Autodiff(inner) => inner,
        plain => plain,
    }
}
