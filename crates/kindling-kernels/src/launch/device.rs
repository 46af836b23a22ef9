//! What launches need to know of a device, where CubeCL does not say it outright.

use cubecl::ir::{DeviceProperties, PciVendor};

use super::policy::estimated_multiprocessors;

/// The most that one kernel may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Limits {
    /// A power of two.
    pub units: usize,
    /// The buffers of tensors. The one that holds a kernel's scalars is not counted.
    pub bindings: usize,
    pub shared_bytes: usize,
}

/// WebGPU's default limits, which every kernel can keep to. Of its eight storage buffers, CubeCL
/// takes one for the scalars.
pub(super) const LEAST_LIMITS: Limits = Limits {
    units: 256,
    bindings: 7,
    shared_bytes: 16 << 10,
};

impl Limits {
    pub fn of(device: &DeviceProperties) -> Self {
        let hardware = &device.hardware;
        let units = hardware.max_units_per_cube.min(hardware.max_cube_dim.0);
        let mut limits = Self {
            units: 1 << units.ilog2(),
            bindings: hardware.max_bindings as usize,
            shared_bytes: hardware.max_shared_memory_size,
        };
        // For a wgpu device that an application opened itself, CubeCL gives the adapter's cube size
        // and not the device's. One that has the default shared memory has the default of that too.
        if limits.shared_bytes <= LEAST_LIMITS.shared_bytes {
            limits.units = limits.units.min(LEAST_LIMITS.units);
        }
        limits
    }

    /// The lower of each limit.
    pub fn within(self, other: Self) -> Self {
        Self {
            units: self.units.min(other.units),
            bindings: self.bindings.min(other.bindings),
            shared_bytes: self.shared_bytes.min(other.shared_bytes),
        }
    }
}

/// Whether CPU threads stand in for a GPU's units.
pub(super) fn is_software(device: &DeviceProperties) -> bool {
    device.identity.physical.is_none()
}

/// The turns of all a unit's loops together, after which the device silently ends each loop. Only
/// lavapipe has such a limit.
pub(crate) fn most_turns(device: &DeviceProperties) -> Option<usize> {
    (device.identity.name.starts_with("llvmpipe")).then_some(65_535)
}

pub(super) fn multiprocessors(device: &DeviceProperties) -> usize {
    match device.hardware.num_streaming_multiprocessors {
        Some(count) => count as usize,
        None => estimated_multiprocessors(vendor(device), is_software(device)),
    }
}

/// Whether the device's compiler may assume that no value is NaN, as Metal's does by default. No
/// NVIDIA card runs Metal, and a browser does not say what runs beneath it.
pub(crate) fn may_assume_no_nan(device: &DeviceProperties) -> bool {
    vendor(device) != Some(PciVendor::Nvidia)
}

/// The compute capability, such as 90, if kernels here can hold PTX. CubeCL's features cannot tell,
/// since its LLVM compiler withdraws those that it has no code for.
pub(crate) fn ptx_architecture(device: &DeviceProperties) -> Option<u32> {
    let number = device.identity.fingerprint.strip_prefix("ptx_sm")?;
    number.parse().ok().filter(|_| cfg!(feature = "cuda"))
}

fn vendor(device: &DeviceProperties) -> Option<PciVendor> {
    device.identity.physical.as_ref()?.vendor
}
