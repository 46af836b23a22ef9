//! The tuning of embedding bags.

/// The most ids that one unit pools alone.
pub const SMALL_BAG: usize = 128;
/// The independent loads that a unit issues before it uses any.
pub const LOADS: usize = 4;
/// The most units that share one weight's dot product. Their vectors make up a cache line.
pub const DOT_UNITS: usize = 8;
