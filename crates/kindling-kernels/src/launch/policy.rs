//! The device as launches assume it to be, and their default geometry.

/// The widest access that a GPU makes in one instruction.
pub const VECTOR_BYTES: usize = 16;
pub const MAX_VECTOR_WIDTH: usize = 8;
pub const DEFAULT_UNITS: usize = 256;
/// What one multiprocessor keeps resident.
pub const UNITS_PER_MULTIPROCESSOR: usize = 2048;
/// Stands in where a runtime does not report its multiprocessors.
pub const ASSUMED_MULTIPROCESSORS: usize = 16;
/// What the cache loads for one element.
pub const PREFETCH_BYTES: usize = 64;
