//! The tuning of the norms.

/// How much of a row each unit holds.
#[derive(Clone, Copy)]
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

/// The backward pass narrows its vectors no further than this to fit a row.
pub const FEWEST_LANES: usize = 4;
/// The backward pass has cubes of this many units, unless a row needs more, so that few registers go
/// unused.
pub const BACKWARD_UNITS: usize = 128;
/// The units that it launches for each multiprocessor where their registers cannot be limited. This
/// makes whole waves whether 256, 384 or 512 are resident. Each cube more is more sums to finish.
pub const BACKWARD_LOAD: usize = 1536;
/// The most that a unit keeps of the parameters' sums. With two copies of its share of the widest
/// row, it then stays within the 8 KB of private memory that WebGPU promises.
pub const MOST_SUM_BYTES: usize = 2 << 10;

/// The registers that a unit of the backward pass needs, as fitted to timings on Hopper. Too few
/// spill, and too many leave memory idle.
pub mod registers {
    pub const OF_MULTIPROCESSOR: usize = 1 << 16;
    /// A unit is given registers this many at a time.
    pub const GRANULE: usize = 8;
    /// What a unit needs whatever it holds.
    pub const OF_UNIT: usize = 32;
    /// The bytes for each element that it holds, besides its sums and two rows of its inputs.
    pub const WORKING_BYTES: usize = 8;
    /// The more that an element needs with maxout, and with any other activation.
    pub const PIECE_BYTES: usize = 4;
    pub const CURVE_BYTES: usize = 16;
}
