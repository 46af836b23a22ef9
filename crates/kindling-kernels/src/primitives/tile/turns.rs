//! Warpgroups that take turns at the tensor cores, which is known as ping-pong.
//!
//! Left alone, they would all multiply at once, and then all leave the tensor cores idle while they
//! work on their sums.

use cubecl::prelude::*;

use super::ptx;
use super::ring::{Role, warp};
use super::tiles::{Tiles, WARP, WARPGROUP};
use crate::launch::TileKind;

/// The barriers before this one are the cube's, the multipliers' and the menders'.
const FIRST_BARRIER: u32 = 3;

/// The right to start products. With other kinds of tile, or one warpgroup, it is always held.
#[derive(CubeType)]
pub(crate) struct Turns {
    warpgroup: u32,
    #[cube(comptime)]
    count: u32,
}

#[cube]
impl Turns {
    /// Every multiplier must call it, take and pass as often as the others, and then finish.
    pub fn new(#[comptime] tiles: Tiles, #[comptime] role: Role) -> Turns {
        let applies = comptime!(tiles.kind == TileKind::Wgmma && role.multiplies);
        let count = comptime!(if applies {
            (tiles.units / WARPGROUP) as u32
        } else {
            1
        });
        let mut warpgroup = 0u32;
        if comptime!(count > 1) {
            warpgroup = (warp() / comptime!(WARPGROUP / WARP)) as u32;
            if warpgroup == comptime!(count - 1) {
                ptx::arrive_at_pair(FIRST_BARRIER.runtime());
            }
        }
        Turns { warpgroup, count }
    }

    pub fn take(&self) {
        if comptime!(self.count > 1) {
            ptx::sync_pair(self.warpgroup + FIRST_BARRIER);
        }
    }

    pub fn pass(&self) {
        if comptime!(self.count > 1) {
            ptx::arrive_at_pair((self.warpgroup + 1) % comptime!(self.count) + FIRST_BARRIER);
        }
    }

    /// Takes the turn that was passed last, so that no barrier is left half open.
    pub fn finish(&self) {
        if comptime!(self.count > 1) {
            if self.warpgroup == 0 {
                self.take();
            }
        }
    }
}
