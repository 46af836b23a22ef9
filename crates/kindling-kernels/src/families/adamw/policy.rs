//! How the multi-tensor step divides its work.

/// The most parameters in one launch. A kernel has a branch for each, so it takes longer to compile
/// with more, and this many fit well within CUDA's 4 KB of arguments.
pub const TENSORS_PER_LAUNCH: usize = 24;
/// Parameters share a buffer of moments up to this many elements: 64 MiB in f32, which is half of
/// the largest buffer that WebGPU promises.
pub const BUCKET_ELEMENTS: usize = 1 << 24;
/// The elements that a unit loads at once. Loads are scalar, so that one kernel serves every length
/// and alignment, and four from each of four tensors keep as many bytes in flight as vectors would.
pub const ITEMS: usize = 4;
/// How many times a unit does so in the update. Finding its tensor among the slots takes more
/// instructions than one round does.
pub const UPDATE_ROUNDS: usize = 4;
/// How many times a unit does so for the norm, which leaves the one cube that adds the partial sums
/// few enough of them.
pub const NORM_ROUNDS: usize = 8;
