//! How attention divides its work.

/// The slots that one step on tensor cores may stream, in order of preference.
pub const STEPS: [usize; 5] = [128, 64, 48, 32, 16];
/// Below this step, a cube of half the units with more registers for each does better.
pub const SHORTEST_FULL_STEP: usize = 32;
/// The registers that a unit needs besides its sums and scores.
pub const OTHER_REGISTERS: usize = 32;
/// The rows and columns of the scores that one unit of a plain tile holds.
pub const PLAIN_SIDE: usize = 4;
/// The same on a software device, which takes longer to compile a kernel than to run it.
pub const SOFTWARE_SIDE: usize = 2;
/// More streamed stages than this hide no more latency.
pub const MOST_STAGES: usize = 3;
/// The gradients of `k` and `v` take a launch each where their dims add up to more than this,
/// because one unit cannot hold the sums of both.
pub const WIDEST_JOINT_SUMS: usize = 256;

/// Sequences share their steps while they average at most this many.
pub const SHARED_STEPS: usize = 2;
/// A cube that loads ahead takes several jobs, up to about this many steps, so that it loads one
/// while it stores another. With more, the device could not even out jobs of different lengths.
pub const STEPS_PER_CUBE: usize = 16;
/// It does so only while that leaves each multiprocessor this many cubes.
pub const WAVES: usize = 4;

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

/// The most units that share the dot product of one head.
pub const UNITS_PER_HEAD: usize = 16;
