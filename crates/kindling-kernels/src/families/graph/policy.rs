//! The tuning of the graph ops. Their reductions are tuned with the primitive that they share.

/// The edges whose rows a unit of `edge_dot` has in flight. Their sums are reduced as one vector.
pub(super) const DOT_EDGES: usize = 4;

/// The most units that share a dot product. Eight vectors fill a cache line, and a larger group
/// only lengthens the reduction.
pub(super) const DOT_UNITS: usize = 8;
