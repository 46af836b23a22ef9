//! The tile interface: load a tile, multiply and accumulate, reduce or map its rows, store.
//!
//! A kernel that is written on it runs as any [`TileKind`]. Its operands have the type `Stored` and
//! its sums the type `Acc`, and its launch binds `Width` to [`Tiles::width`].
//!
//! | Type | What it is |
//! |---|---|
//! | [`Tiles`] | How a cube is divided into units that multiply and units that load |
//! | [`TileReader`], [`TileSource`] | A tensor to load tiles from, on the host and in a kernel |
//! | [`SharedTile`] | A factor in shared memory |
//! | [`Ring`] | The barriers that pass shared tiles from the loaders to the multipliers |
//! | [`Gaps`] | The rows of a tile that menders clear, after a bulk copy has brought it |
//! | [`Accumulator`] | A tile of sums in registers, of which each unit owns some rows and columns |
//! | [`RegisterTile`] | An accumulator as the left factor of a further product |
//! | [`Backlog`] | Results that wait in registers, to be stored while the next tile is multiplied |
//! | [`TileWriter`], [`TileTarget`] | A tensor to store tiles to |
//! | [`Outlet`] | A tensor to store register tiles to, as they are or transposed |
//! | [`Vote`] | A flag that the multipliers pass back to the whole cube |
//! | [`Broadcast`] | A few words that one loader passes to the whole cube |
//! | [`Turns`] | The order in which warpgroups start their products |
//!
//! [`TileKind`]: crate::launch::TileKind

mod accumulator;
mod backlog;
mod broadcast;
mod cooperative;
mod fragments;
mod matrices;
mod mending;
mod occupancy;
mod outlet;
mod ptx;
mod read_plan;
mod reader;
mod register;
mod ring;
mod rows;
mod shared;
mod source;
mod target;
mod tensor_cores;
#[cfg(all(test, feature = "cuda"))]
mod tests;
mod tiles;
mod turns;
mod vote;

pub(crate) use accumulator::{Accumulator, AccumulatorShape};
pub(crate) use backlog::Backlog;
pub(crate) use broadcast::Broadcast;
pub(crate) use matrices::{Block, Matrices, Place, Placement, PlacementExpand};
pub(crate) use mending::Gaps;
pub(crate) use occupancy::{leave_registers_for, limits_registers};
pub(crate) use outlet::{Outlet, OutletStaging};
pub(crate) use reader::{Access, TileReader};
pub(crate) use register::RegisterTile;
pub(crate) use ring::{Ring, Role, Slot, in_roles};
pub(crate) use rows::{RowReduce, exp2};
pub(crate) use shared::{SharedLayout, SharedTile};
pub(crate) use source::{TileSource, TileSourceLaunch};
pub(crate) use target::{Staging, TileTarget, TileWriter, Write};
pub(crate) use tiles::{LINE_BYTES, Tiles};
pub(crate) use turns::Turns;
pub(crate) use vote::Vote;

// Single instructions that other primitives build on.
pub(super) use ptx::{residency, special};
