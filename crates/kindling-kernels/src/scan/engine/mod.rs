//! The scan engine.
//!
//! Every tensor is walked as `[outer, len, inner]`, in its own memory order, with the scanned dims
//! as `len`. The work is cut into *chains*, which are independent, and each chain into *tiles*,
//! which a cube holds in registers. A unit holds a *run* of consecutive steps of its tile.
//!
//! - *Along* the memory (`inner` is 1), a chain is one row or several. Runs lie end to end and
//!   restart where a row does, so rows of any length load as whole vectors.
//! - *Across* it, a chain is a few columns of vectors, and each lane of a vector is a sequence.
//!
//! A tile is scanned in three steps: each unit folds its run; the cube scans those summaries and
//! adds what came before the tile ([`walk`]); each unit replays its run from its own prefix.

mod board;
mod plan;
pub(super) mod run;
mod tile;
mod tiling;
mod walk;

pub(super) use board::{Board, BoardBuffer, Word};
pub(super) use plan::{Carry, FEW_CHAINS, Plan};
pub(super) use tile::{Geometry, Tile};
pub(super) use tiling::Budget;
pub(super) use walk::Walk;

// The engine's types and its vector width are named once, rather than passed as generics through
// every function. Each kernel binds them at its launch.
cubecl::define_size!(pub(super) Width);

pub(super) type Market = crate::collective::Market<crate::collective::Stored, Width>;
