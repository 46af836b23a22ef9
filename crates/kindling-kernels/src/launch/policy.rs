//! The device as launches assume it to be, and their default geometry.

use cubecl::ir::PciVendor;

/// The widest access that a GPU makes in one instruction.
pub const VECTOR_BYTES: usize = 16;
pub const MAX_VECTOR_WIDTH: usize = 8;
pub const DEFAULT_UNITS: usize = 256;
/// What one multiprocessor keeps resident.
pub const UNITS_PER_MULTIPROCESSOR: usize = 2048;
/// What the cache loads for one element.
pub const PREFETCH_BYTES: usize = 64;

/// wgpu tells a card's vendor, but not its size. Each figure is near that of the vendor's largest
/// cards, because too many cubes only queue, whereas too few leave multiprocessors idle.
pub(super) fn estimated_multiprocessors(vendor: Option<PciVendor>, is_software: bool) -> usize {
    match vendor {
        _ if is_software => 16,
        Some(PciVendor::Nvidia) => 132,
        Some(PciVendor::Amd) => 96,
        Some(PciVendor::Intel) => 32,
        Some(PciVendor::Arm | PciVendor::Qualcomm) => 16,
        // Apple's GPUs, and browsers, which name no vendor.
        _ => 64,
    }
}

/// The largest [`TripCount`](super::TripCount) that a kernel is compiled for. A norm's loops of this
/// many trips compile in about two seconds.
pub(super) const MOST_CONSTANT_TRIPS: usize = 64;
