//! Making wgpu's device look like other GPUs: one with WebGPU's default limits, or with planes of
//! another size. `cargo xtask test` has an option for each.

use std::env;
use std::sync::LazyLock;

use cubecl::future::block_on;
use cubecl::wgpu::{WgpuSetup, init_device, wgpu};

use super::cube_device;

const WEBGPU_LIMITS: &str = "KINDLING_WEBGPU_LIMITS";
const PLANE_SIZE: &str = "KINDLING_PLANE_SIZE";

/// A wgpu device with WebGPU's default limits, which refuses any kernel that passes them.
pub static LEAST_DEVICE: LazyLock<cubecl::Device> = LazyLock::new(|| {
    let instance = wgpu::Instance::default();
    let adapter = block_on(instance.request_adapter(&wgpu::RequestAdapterOptions {
        power_preference: wgpu::PowerPreference::HighPerformance,
        ..Default::default()
    }))
    .expect("wgpu has an adapter");
    let unwanted =
        wgpu::Features::all_experimental_mask() | wgpu::Features::MAPPABLE_PRIMARY_BUFFERS;
    let (device, queue) = block_on(adapter.request_device(&wgpu::DeviceDescriptor {
        // CubeCL takes a device's types from its adapter, so this one must have them all too.
        required_features: adapter.features() - unwanted,
        required_limits: wgpu::Limits::defaults(),
        ..Default::default()
    }))
    .expect("the adapter meets WebGPU's default limits");
    let setup = WgpuSetup {
        backend: adapter.get_info().backend,
        instance,
        adapter,
        device,
        queue,
    };
    cubecl::Device::Wgpu(init_device(setup, Default::default()))
});

/// Whether every test is to run on [`LEAST_DEVICE`].
pub(super) fn has_webgpu_limits() -> bool {
    env::var_os(WEBGPU_LIMITS).is_some()
}

/// The size of plane that the driver was asked for, if any. The kernel tests then use shuffles, even
/// on a device that does not advertise them.
pub fn chosen_plane_size() -> Option<u32> {
    let size = env::var(PLANE_SIZE).ok()?;
    Some(size.parse().expect("a plane's size is a number"))
}

#[test]
fn the_device_is_as_it_was_asked_to_be() {
    let hardware = |cube: &cubecl::Device| cube.client().properties().hardware.clone();
    let cube = cube_device();
    if has_webgpu_limits() {
        let least = Some(&*LEAST_DEVICE);
        assert_eq!(cube.as_ref(), least, "{WEBGPU_LIMITS} needs wgpu");
    }
    if let Some(cubecl::Device::Wgpu(_)) = cube {
        let least = hardware(&LEAST_DEVICE);
        assert_eq!(least.max_bindings, 7);
        assert_eq!(least.max_shared_memory_size, 16 << 10);
    }
    if let Some(size) = chosen_plane_size() {
        let has = hardware(&cube.expect("planes need a CubeCL device"));
        let sizes = [has.plane_size_min, has.plane_size_max];
        assert_eq!(sizes, [size; 2], "the driver has no such planes");
    }
}
