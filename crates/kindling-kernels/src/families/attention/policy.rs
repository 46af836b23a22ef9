//! How attention divides its work.

/// The slots that one step on tensor cores may stream, in order of preference.
pub const STEPS: [usize; 7] = [128, 96, 80, 64, 48, 32, 16];
/// Below this step, a cube of half the units with more registers for each does better.
pub const SHORTEST_FULL_STEP: usize = 32;
/// Overlapping steps takes registers, and is not worth a step shorter than this.
pub const SHORTEST_OVERLAPPED_STEP: usize = 64;
/// The registers that a unit needs besides its sums and scores.
pub const OTHER_REGISTERS: usize = 32;
/// With narrow heads the softmax takes longer than the products, and two warpgroups cannot keep the
/// tensor cores busy. So the forward pass has three, where each has the registers for a full step.
pub const CROWDED_UNITS: usize = 384;
/// What a loader keeps in a crowded cube, and in one that holds the sums of two results. It spills
/// a little, which costs less than a shorter step would.
pub const FEW_LOADER_REGISTERS: usize = 56;
/// The rows and columns of the scores that one unit of a plain tile holds.
pub const PLAIN_SIDE: usize = 4;
/// The same on a software device, which takes longer to compile a kernel than to run it.
pub const SOFTWARE_SIDE: usize = 2;
/// The owned and the streamed stages of a cube that loads ahead, in order of preference.
pub const STAGES: [[usize; 2]; 5] = [[2, 4], [2, 3], [2, 2], [1, 3], [1, 2]];
/// The gradients of `k` and `v` take a launch each where their dims add up to more than this,
/// because one unit cannot hold the sums of both.
pub const WIDEST_JOINT_SUMS: usize = 256;

/// Sequences share their steps while they average at most this many.
pub const SHARED_STEPS: usize = 2;
/// The tiles that one head goes through before the next starts. That many cubes then stream the
/// same rows, and the rows of the few heads in progress fit the cache.
pub const BAND: usize = 16;

/// Sequences that average at most this many slots of queries take the shortest tile.
pub const FEW_SLOTS: usize = 16;
/// The slots that a job is taken to have when keys are split.
pub const USUAL_SLOTS: usize = 128;
/// Keys are split until each multiprocessor has this many jobs.
pub const SPLIT_WAVES: usize = 2;
/// A split of fewer keys writes more than it saves.
pub const SHORTEST_SPLIT: usize = 256;
/// One unit merges all the splits of an element.
pub const MOST_SPLITS: usize = 64;
/// The device writes and sums the partial gradients of this many slots while a job streams one. By
/// the rates of an H100 it is nearer 50, but a split also repeats the start of every short run.
pub const PARTIALS_IN_A_SLOT: usize = 16;

/// The vectors of each tensor that a unit has in flight for the dot product of a head.
pub const DOT_LOADS: usize = 4;
