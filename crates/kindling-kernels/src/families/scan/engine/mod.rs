//! The scan engine.
//!
//! Every tensor is walked as `[outer, len, inner]`, in its own memory order, with the scanned dims
//! as `len`. The work is cut into *chains*, which are independent, and each chain into *tiles*,
//! which a cube holds in registers. A unit holds a *run* of consecutive steps of its tile.
//!
//! - In an *innermost* scan (`inner` is 1), a chain is one row or several. Runs lie end to end and
//!   restart where a row does, so rows of any length load as whole vectors.
//! - In an *outer* scan, a chain is a few columns of vectors, and each lane of a vector is a
//!   sequence.
//!
//! A tile is scanned in three steps. Each unit folds its run to an aggregate. The cube scans those,
//! and adds what came before the tile, which comes from a running prefix, a halo or a decoupled
//! look-back ([`iterator`]). Each unit then replays its run from its own prefix.

mod geometry;
mod iterator;
mod plan;
pub(super) mod run;
mod tile;
mod tile_state;
mod tiling;

pub(super) use geometry::Geometry;
pub(super) use iterator::TileIterator;
pub(super) use plan::{Carry, Footprint, Plan, Shape};
pub(super) use tile::{Exchange, Fetched, Tile, no_vectors};
pub(super) use tile_state::{TileState, TileStateBuffer, Word};
