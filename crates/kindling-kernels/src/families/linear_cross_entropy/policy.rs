//! How many logits are held at once.

/// The logits of one chunk. Each chunk adds to the whole of the weight's gradient, so with smaller
/// ones that traffic outlasts the products. Larger ones gain little for their memory.
pub const CHUNK_BYTES: usize = 88 << 20;
/// A chunk's rows are a multiple of this. It fills whole tiles, and starts each chunk at an offset
/// that every runtime can bind.
pub const CHUNK_GRANULE: usize = 128;
