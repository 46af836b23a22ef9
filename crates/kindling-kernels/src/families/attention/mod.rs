//! Attention within packed sequences, as FlashAttention computes it: a tile of scores at a time, none
//! of which reaches memory.
//!
//! A cube *owns* a tile of rows from one side, queries or keys, and *streams* past it the rows of the
//! other side that those see. The forward pass owns queries. The backward pass owns each side in
//! turn, so every gradient has one writer and needs no atomics.
//!
//! - The query heads that share a key head are interleaved as rows of one matrix, called *slots*. So
//!   their keys are read once. A key's slot is its row.
//! - Sequences, causal masks and windows all come down to one *span* of slots for each row. Only the
//!   tiles within a span are streamed.
//! - Tiles are cut from the packed rows, so short sequences share one. `schedule` tells how those are
//!   kept apart, and `dealer` how the tiles reach the cubes.

mod attended;
mod backward;
mod dealer;
mod dropout;
mod forward;
mod gradient;
mod heads;
mod inputs;
mod loop_limit;
mod mask;
mod merge;
mod options;
mod partials;
mod pipeline;
mod policy;
mod queue;
mod schedule;
mod scoring;
mod shapes;
mod softmax;
mod spans;
mod stats;
mod step_stats;
mod tiling;
mod weighing;

pub use attended::Attended;
pub use backward::backward;
pub use forward::forward;
pub use inputs::AttentionInputs;
pub use options::{AttentionOptions, WIDEST_HEAD};
