//! The tuning of the graph ops. Their reductions are tuned with the primitive that they share.

/// The edges whose rows a unit of `edge_dot` has in flight. Their sums are reduced as one vector.
pub(super) const DOT_EDGES: usize = 4;

/// The rounds of those that a group takes, which find their ids and often their target in the cache.
pub(super) const DOT_ROUNDS: usize = 4;

/// The most units that share a dot product. Eight vectors fill a cache line, and a larger group
/// only lengthens the reduction.
pub(super) const DOT_UNITS: usize = 8;

/// The vectors of a head that each unit takes, which share the cost of its ids and its reduction.
pub(super) const DOT_VECTORS: usize = 2;

/// Fewer units than this would load only part of a sector at once.
pub(super) const DOT_SECTOR: usize = 2;

/// A cube keeps its place until its slowest gather is done, so it is small.
pub(super) const DOT_CUBE: usize = 128;
