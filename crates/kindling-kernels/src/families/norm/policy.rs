//! The tuning of the norms.

/// How much of a row each unit holds.
pub struct Tuning {
    pub widest_vector: usize,
    /// A row is given enough units for each to hold no more elements than this, and no more vectors
    /// than `items`. More vectors than that are not kept in registers.
    pub elements: usize,
    pub items: usize,
    /// The largest cube, which only a row that needs all of it gets.
    pub units: usize,
}

/// With an activation, backward keeps many sums for each element that a unit holds.
pub const FUSED: Tuning = Tuning {
    widest_vector: 4,
    elements: 16,
    items: 4,
    units: 256,
};

/// A plain norm keeps only the row, so it can move halves 16 bytes at a time. A cube of 512 still
/// leaves each unit 128 registers.
pub const PLAIN_FORWARD: Tuning = Tuning {
    widest_vector: 8,
    elements: 32,
    items: 8,
    units: 512,
};

/// Backward keeps several numbers for each element. With 24 elements to a unit, a row of 768 still
/// fits one plane, which needs no barrier. With 8, a row of 576 takes a third longer.
pub const PLAIN_BACKWARD: Tuning = Tuning {
    elements: 24,
    items: 6,
    ..PLAIN_FORWARD
};

/// The units that the backward pass launches for each multiprocessor, which is about what its
/// registers allow. Each cube more is more sums to finish.
pub const BACKWARD_LOAD: usize = 1024;
/// Where it loads ahead, only 256, 384 or 512 units are resident. This makes whole waves of each.
pub const AHEAD_LOAD: usize = 1536;
/// Its cubes then have this many units, unless a row needs more, so that few registers go unused.
pub const AHEAD_UNITS: usize = 128;
