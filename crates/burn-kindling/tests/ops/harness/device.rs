//! The device under test.

use std::io::Write;
use std::sync::LazyLock;

use burn::tensor::{DType, Device};
use cubecl::device::WgpuDeviceKind;
use kindling_catalogue::Tier;

use super::limits::{LEAST_DEVICE, has_webgpu_limits};

static CUBE: LazyLock<Option<cubecl::Device>> = LazyLock::new(|| {
    let cuda = || cubecl::Device::cuda(0);
    let wgpu = || cubecl::Device::wgpu(WgpuDeviceKind::DefaultDevice);
    let cube = match std::env::var("BURN_DEVICE").as_deref() {
        Ok("wgpu") if has_webgpu_limits() => Some(LEAST_DEVICE.clone()),
        Ok("cuda") => Some(cuda().expect("BURN_DEVICE is cuda")),
        Ok("wgpu") => Some(wgpu().expect("BURN_DEVICE is wgpu")),
        Ok("cpu") => Some(cubecl::Device::cpu().expect("BURN_DEVICE is cpu")),
        Ok("flex") => None,
        Ok("" | "auto") | Err(_) => cuda().or_else(|_| wgpu()).ok(),
        Ok(other) => panic!("BURN_DEVICE is {other:?}; use cuda, wgpu, cpu or flex"),
    };
    match &cube {
        Some(cube) => announce(&format!("testing the kernels on {cube:?}")),
        None => announce("testing on Flex, through stock ops: NO KERNEL IS TESTED"),
    }
    cube
});

/// Prints past the test runner's capture, so that what is not tested is always seen.
pub fn announce(message: &str) {
    let line = format!("note: {message}\n");
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

pub fn cube_device() -> Option<cubecl::Device> {
    CUBE.clone()
}

/// As [`cube_device`], with a note that `what` is not tested if there is none.
pub fn cube_device_for(what: &str) -> Option<cubecl::Device> {
    if CUBE.is_none() {
        announce_once(format!(
            "there is no CubeCL device, so {what} is not tested"
        ));
    }
    cube_device()
}

pub fn device() -> Device {
    cube_device().map_or_else(Device::flex, Device::new)
}

/// The device under test, and Flex beside it, so that every run covers the stock path too.
/// `cargo xtask test` sets `KINDLING_FLEX_APART` when it gives Flex a run of its own.
pub fn devices() -> Vec<Device> {
    let Some(cube) = cube_device().map(Device::new) else {
        return vec![Device::flex()];
    };
    if std::env::var_os("KINDLING_FLEX_APART").is_some() {
        announce_once("the stock path is left to the run on Flex".to_owned());
        return vec![cube];
    }
    vec![cube, Device::flex()]
}

/// Those of `dtypes` that `device` has. The rest are announced, once each.
pub fn supported(device: &Device, dtypes: &[DType]) -> Vec<DType> {
    let (present, absent) = dtypes
        .iter()
        .partition::<Vec<_>, _>(|&&dtype| device.supports_dtype(dtype));
    for dtype in absent {
        announce_once(format!(
            "{device:?} has no {dtype:?}, so that type is not tested on it"
        ));
    }
    present
}

pub fn announce_once(message: String) {
    static SAID: std::sync::Mutex<Vec<String>> = std::sync::Mutex::new(Vec::new());
    let mut said = SAID.lock().unwrap();
    if !said.contains(&message) {
        announce(&message);
        said.push(message);
    }
}

#[test]
fn a_cube_device_runs_kernels_forward_and_backward() {
    // The count is of the whole process.
    super::alone(|| {
        let (device, on_cube) = (device().autodiff(), cube_device().is_some());
        assert_eq!(burn_kindling::is_accelerated(&device), on_cube);
        let x = burn::tensor::Tensor::<1>::ones([4], &device).require_grad();
        let grads = burn_kindling::mish(x.clone()).backward();
        x.grad(&grads).unwrap().into_data();
        assert_eq!(burn_kindling::kernel_launches(), 2 * u64::from(on_cube));
    });
}

/// CubeCL falls back to WGSL in silence, which would leave the feature untested.
#[cfg(feature = "vulkan")]
#[test]
fn the_vulkan_feature_compiles_to_spirv() {
    match cube_device() {
        Some(cube @ cubecl::Device::Wgpu(_)) => assert_eq!(cube.client().name(), "wgpu<spirv>"),
        _ => announce("the device is not wgpu's, so SPIR-V is not tested"),
    }
}

/// Whether the device is given a GPU's work. With `KINDLING_QUICK_TIER` set, none is.
pub fn is_gpu() -> bool {
    const QUICK_TIER: &str = "KINDLING_QUICK_TIER";
    if std::env::var_os(QUICK_TIER).is_some() {
        announce_once(format!("{QUICK_TIER} is set, so no device counts as a GPU"));
        return false;
    }
    cube_device().is_some_and(|cube| cube.client().properties().hardware.plane_size_max >= 32)
}

/// Whether the cases of `tier` run on `device`, with a note if not. The GPU tier is left out only
/// where a software device would have to compile it, and `KINDLING_ALL_CASES` is not set.
pub fn runs(tier: Tier, device: &Device) -> bool {
    const ALL_CASES: &str = "KINDLING_ALL_CASES";
    let slow = burn_kindling::is_accelerated(device) && !is_gpu();
    let left_out = tier == Tier::Gpu && slow && std::env::var_os(ALL_CASES).is_none();
    if left_out {
        announce_once(format!(
            "this device is not a GPU, so the GPU tier is left out; {ALL_CASES}=1 runs it"
        ));
    }
    !left_out
}

/// How often to repeat a run that looks for races: `wanted` times on a GPU. A software device has
/// few cubes in flight and takes seconds a run, so it gets three.
pub fn repeats(wanted: usize) -> usize {
    let on_gpu = is_gpu();
    if !on_gpu {
        announce_once(
            "this device is not a GPU, so tests for races repeat only three times".to_owned(),
        );
    }
    if on_gpu { wanted } else { 3 }
}
