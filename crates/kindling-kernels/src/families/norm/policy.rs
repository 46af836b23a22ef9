//! The tuning of the fused norm.

/// Backward keeps several sums for each element that a unit holds, so both of these are small.
pub const WIDEST_VECTOR: usize = 4;
pub const ITEMS_IN_REGISTERS: usize = 4;
/// A device without planes pays for every unit at every barrier.
pub const UNITS_WITHOUT_PLANES: usize = 32;
/// The backward pass's cubes: about as many as a multiprocessor keeps resident. Each one more is
/// more sums to finish.
pub const CUBES_PER_MULTIPROCESSOR: usize = 4;
