//! The tuning of split-K around a caller's own matmul.

/// The side of the tile that one cube of a matmul is taken to compute.
pub const MATMUL_TILE: usize = 128;
/// The tiles that keep a large GPU busy.
pub const TILES_WANTED: usize = 256;
/// A shorter split writes more than it saves.
pub const SHORTEST_SPLIT: usize = 256;
pub const MOST_SPLITS: usize = 64;
