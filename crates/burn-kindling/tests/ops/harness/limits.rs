//! Making wgpu's device look like other GPUs: one with WebGPU's default limits, or with planes of
//! another size. `cargo xtask test` has an option for each.

use std::env;

use cubecl::future::block_on;
use cubecl::wgpu::{AutoGraphicsApi, WgpuDevice, WgpuSetup, init_device, init_setup, wgpu};

use super::{announce, cube_device};

const WEBGPU_LIMITS: &str = "KINDLING_WEBGPU_LIMITS";
const PLANE_SIZE: &str = "KINDLING_PLANE_SIZE";

pub(super) fn has_webgpu_limits() -> bool {
    env::var_os(WEBGPU_LIMITS).is_some()
}

/// A second device on the default adapter, on which wgpu refuses any kernel that passes the limits.
pub(super) fn open_with_webgpu_limits() -> cubecl::Device {
    let usual = init_setup::<AutoGraphicsApi>(&WgpuDevice::default(), Default::default());
    let (device, queue) = block_on(usual.adapter.request_device(&wgpu::DeviceDescriptor {
        // CubeCL takes a device's types from its adapter, so this one must have them all too.
        required_features: usual.device.features() - wgpu::Features::all_experimental_mask(),
        required_limits: wgpu::Limits::defaults(),
        ..Default::default()
    }))
    .expect("the adapter meets WebGPU's default limits");
    announce("the device has WebGPU's default limits");
    let setup = WgpuSetup {
        device,
        queue,
        ..usual
    };
    cubecl::Device::Wgpu(init_device(setup, Default::default()))
}

/// The size of plane that the driver was asked for, if any. The kernel tests then use shuffles, even
/// on a device that does not advertise them.
pub fn chosen_plane_size() -> Option<u32> {
    let size = env::var(PLANE_SIZE).ok()?;
    Some(size.parse().expect("a plane's size is a number"))
}

#[test]
fn the_device_is_as_it_was_asked_to_be() {
    let client = cube_device().map(|cube| cube.client());
    let hardware = client.as_ref().map(|client| &client.properties().hardware);
    if has_webgpu_limits() {
        let limits = hardware.map(|has| (has.max_bindings, has.max_shared_memory_size));
        assert_eq!(limits, Some((7, 16 << 10)), "{WEBGPU_LIMITS} needs wgpu");
    }
    if let Some(size) = chosen_plane_size() {
        let sizes = hardware.map(|has| (has.plane_size_min, has.plane_size_max));
        assert_eq!(sizes, Some((size, size)), "the driver has no such planes");
    }
    // Kernels count on this much everywhere.
    if let Some(hardware) = hardware {
        assert!(hardware.max_bindings >= 7 && hardware.max_shared_memory_size >= 16 << 10);
    }
}
