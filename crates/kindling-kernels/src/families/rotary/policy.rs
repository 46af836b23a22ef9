//! The tuning of the rotary embedding.

/// The most heads that share a unit's sines and cosines. Those cost about four times as much as
/// turning one head, and each head is two more vectors in registers.
pub const HEADS_PER_UNIT: usize = 4;
