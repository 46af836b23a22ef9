//! The tuning of sorts.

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
/// A shortlist has a block for each result, and one more. So this many results fit a tile in blocks
/// of two.
pub const LEAST_NARROWING: usize = 4;
/// Radix passes take a shortlist from a line with this many elements for each result. The blocks and
/// the shortlist together are then a quarter of the line.
pub const LEAST_RADIX_NARROWING: usize = 64;
/// One unit finds a block's least key, so a longer one would leave too many idle. It divides
/// [`BANKS`].
pub const LONGEST_BLOCK: usize = 32;
/// With more results than this from a line, radix passes within a cube are faster than merges.
pub const LONGEST_MERGE: usize = 2048;
/// The elements that a unit of the backward pass passes through shared memory.
pub const UNSORTED_ITEMS: usize = 16;
/// The backward pass partitions a line that is longer than the square of a radix tile, over this. On
/// CUDA that is 32 MB of f32, which is about what the cache holds.
pub const PARTITIONED_SHARE: usize = 2;
