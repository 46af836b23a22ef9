//! The tuning of `im2col` and `col2im`.

/// The most elements that a unit holds in registers. Wider windows are walked by a loop.
pub const MOST_HELD: usize = 128;
/// Where channels are innermost in memory, neighbouring units of `im2col` take this many
/// neighbouring ones. With more, each writes too short a piece of its row.
pub const COALESCED_CHANNELS: usize = 8;
/// Where taps are innermost in memory, neighbouring units of `col2im` take this much of
/// neighbouring channels: a sector.
pub const COALESCED_BYTES: usize = 32;
/// The units in a cube of `col2im` that gathers such halves. Several rows of the image need each
/// sector, and a larger cube holds more of them.
pub const GATHERING_UNITS: usize = 512;
/// Up to this many taps in all, and with no rows to skip, a unit of `col2im` has every load in
/// flight together.
pub const UNROLLED_TAPS: usize = 9;
