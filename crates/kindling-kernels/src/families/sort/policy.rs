//! The tuning of sorts. These values come from counting instructions, and not from timing.

/// The elements that a unit sorts in registers, and then merges in each round. The network for them
/// grows with their square, and a merge's search costs less for each the more there are.
pub const ITEMS: usize = 8;
/// A cube takes several short lines, and a small one waits less at its barriers.
pub const SMALLEST_CUBE: usize = 128;
/// With [`ITEMS`], this holds a line of 4,096 in 33 KB.
pub const LARGEST_CUBE: usize = 512;
/// One spare slot after every this many keeps the units' runs in different banks.
pub const BANKS: usize = 32;
/// In a cube every segment is padded to the longest. Past this many slots for each element, radix
/// passes are less work.
pub const MOST_PADDING: usize = 8;
/// A long line is narrowed by tiles only if each launch shortens it this many times.
pub const LEAST_NARROWING: usize = 4;
