//! Trading a kernel's registers for more resident cubes.

use cubecl::ir::DeviceProperties;
use cubecl::prelude::*;

use super::ptx;
use crate::launch::ptx_architecture;

/// Whether [`leave_registers_for`] has any effect on a kernel that sums in the type `sums`. One that
/// sums in f64 needs twice as many registers, and is left alone.
pub(crate) fn limits_registers(device: &DeviceProperties, sums: ElemType) -> bool {
    ptx_architecture(device).is_some() && sums.size() < 8
}

/// Asks NVIDIA's compiler to use so few registers that a multiprocessor holds `cubes` cubes.
#[cube]
pub(crate) fn leave_registers_for<A: Float>(#[comptime] cubes: usize) {
    let (device, sums) = (comptime::device_properties(), elem_type_of::<A>());
    if comptime!(limits_registers(&device, sums)) {
        ptx::limit_registers(cubes);
    }
}
