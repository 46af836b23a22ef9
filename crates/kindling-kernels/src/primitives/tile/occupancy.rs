//! Trading a kernel's registers for more resident cubes.

use cubecl::prelude::*;

use super::ptx;
use crate::launch::ptx_architecture;
use crate::primitives::math::is_double;
use crate::primitives::types::Acc;

/// Asks NVIDIA's compiler to use so few registers that a multiprocessor holds `cubes` cubes. A
/// kernel that sums in f64 needs twice as many, and is left alone.
#[cube]
pub(crate) fn leave_registers_for(#[comptime] cubes: usize) {
    let (device, double) = (comptime::device_properties(), is_double::<Acc>());
    if comptime!(ptx_architecture(&device).is_some() && !double) {
        ptx::limit_registers(cubes);
    }
}
