//! Matrix products on the [tile interface](super::tile), for a left factor of very many rows.
//!
//! A [`Projection`] multiplies each of those rows by a matrix. A [`Contraction`] sums over them, as
//! a weight's gradient does. Either can take windows of rows in place of the rows, or treat each
//! segment apart. Tiles are chosen by rule from the other sizes, so a new number of rows compiles
//! nothing. No size may be 0, and callers check shapes and types.

mod contraction;
mod epilogue;
mod left;
mod pipeline;
mod projection;
mod repack;
mod split_k;
mod tiling;

pub(crate) use contraction::Contraction;
pub(crate) use left::{Left, Windows};
pub(crate) use projection::{Maxout, Projection};
pub(crate) use repack::prepare_right;

/// The most pieces of a maxout that every kind of tile can hold side by side.
pub const MOST_FUSED_PIECES: usize = 4;
