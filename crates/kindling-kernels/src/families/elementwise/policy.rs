//! The tuning of the element-wise ops.

// Both passes with a transposed input.

/// A shorter dim leaves most of a cube idle, and the cache absorbs its strided reads anyway.
pub const SHORTEST_SIDE: usize = 16;
/// The units along each side of a cube.
pub const SIDE: usize = 16;
/// Memory serves longer runs faster, so a cube spans this many elements if the matrix is far larger.
pub const LONG_RUN: usize = 128;
/// The elements of a row that neighbouring units take, so that a plane moves whole sectors both ways.
pub const COALESCED_ELEMENTS: usize = 32;

// The backward pass.

/// The rows that a unit has in flight, of wider types and of halves.
pub const LOADS: [usize; 2] = [2, 4];
/// The rows that a unit sums, if it leaves one sum for each operand. It takes more if it leaves one
/// for each lane, so that the sums stay a small part of the traffic.
pub const ROWS_JOINED: usize = 32;
pub const ROWS_BY_LANE: usize = 64;
/// The sums that a unit can keep apart for each operand, and still have loads in flight.
pub const MOST_LANES: usize = 4;
/// To fill the device, a unit may take as few rows as this.
pub const FEWEST_ROWS: usize = 4;
