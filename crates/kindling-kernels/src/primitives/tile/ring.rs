//! Passing tiles from the units that load them to those that multiply them.
//!
//! A kernel's loop is written once, and each [`Role`] takes its part of it:
//!
//! ```text
//! let slot = ring.slot(turn);
//! if role.loads      { slot.acquire(); load the tiles of slot.stage; slot.commit(); }
//! if role.mends      { slot.wait_to_mend(); mend them; slot.commit_mended(); }
//! if role.multiplies { slot.wait(); multiply them; slot.release(); }
//! ```
//!
//! With NVIDIA's tiles, loaders run several stages ahead, which is known as warp specialization.
//! With the others, the same units load and multiply in turn, and every one must reach every call.
//! Only a kernel that asked for [menders](super::mending) has any.

use cubecl::prelude::*;

use super::ptx;
use super::tiles::{Tiles, WARP};
use crate::launch::TileKind;
use crate::primitives::policy::tile::{
    BULK_REGISTERS, MANUAL_REGISTERS, MENDING_REGISTERS, NVIDIA_UNITS, PORTABLE_REGISTERS,
};

const BARRIER_BYTES: u32 = 8;
/// The registers of one of NVIDIA's multiprocessors, and the most that one unit can have.
const REGISTER_FILE: usize = 1 << 16;
const MOST_REGISTERS: usize = 255;

/// The part that a unit takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Role {
    pub loads: bool,
    pub mends: bool,
    pub multiplies: bool,
}

/// Runs `body` in each unit's role. No [`sync_cube`] may follow where units have different ones.
pub(crate) fn in_roles(_tiles: Tiles, _body: impl FnMut(Role)) {
    cubecl::unexpanded!()
}

/// `#[cube]` cannot take a closure, so this is what it would make of [`in_roles`].
pub(crate) mod in_roles {
    use cubecl::frontend::branch::{if_else_expand, if_expand};

    use super::*;

    pub fn expand(scope: &Scope, tiles: Tiles, mut body: impl FnMut(&Scope, Role)) {
        let role = |loads: bool, multiplies: bool| Role {
            loads,
            mends: !loads && !multiplies,
            multiplies,
        };
        if !tiles.loads_ahead() {
            return body(scope, role(true, true));
        }
        // `setmaxnreg` takes effect only in the two arms of one branch.
        if_else_expand(scope, is_loader::expand(scope, tiles), |scope| {
            if_expand(scope, start_loading::expand(scope, tiles), |scope| {
                body(scope, role(true, false));
                stop_loading::expand(scope);
            });
            if tiles.menders > 0 {
                if_expand(scope, is_mender::expand(scope, tiles), |scope| {
                    body(scope, role(false, false));
                });
            }
        })
        .or_else(scope, |scope| {
            start_multiplying::expand(scope, tiles);
            body(scope, role(false, true));
            stop_multiplying::expand(scope, tiles);
        });
    }
}

/// The registers of a loader and of a multiplier, where the first must give up some to the second.
fn registers(tiles: Tiles) -> Option<[usize; 2]> {
    let split = match tiles.loaders {
        1 if tiles.menders > 0 => MENDING_REGISTERS,
        1 => BULK_REGISTERS,
        _ => MANUAL_REGISTERS,
    };
    let split = tiles.loader_registers.map_or(split, |of_loader| {
        let left = REGISTER_FILE - of_loader * (tiles.cube_units() - tiles.units);
        [of_loader, left / tiles.units / 8 * 8]
    });
    (tiles.kind == TileKind::Wgmma && tiles.units >= NVIDIA_UNITS).then_some(split)
}

impl Tiles {
    /// The registers that a multiplier can count on.
    pub fn registers(self) -> usize {
        match registers(self) {
            Some([_, of_multiplier]) => of_multiplier,
            None if self.loads_ahead() => self.registers_at_launch(),
            None => PORTABLE_REGISTERS,
        }
    }

    /// The registers of every unit before any move, in a cube that has a multiprocessor to itself.
    pub fn registers_at_launch(self) -> usize {
        (REGISTER_FILE / self.cube_units() / 8 * 8).min(MOST_REGISTERS)
    }
}

/// This unit's warp. The broadcast shows the compiler that a warp agrees on it.
#[cube]
pub(super) fn warp() -> usize {
    plane_broadcast(UNIT_POS / WARP as u32, 0u32) as usize
}

#[cube]
fn is_loader(#[comptime] tiles: Tiles) -> bool {
    ptx::one_cube_per_multiprocessor();
    warp() >= comptime!(tiles.units / WARP)
}

#[cube]
fn is_mender(#[comptime] tiles: Tiles) -> bool {
    warp() > comptime!(tiles.units / WARP)
}

/// Whether this unit of the loaders' warpgroup is one of those that load.
#[cube]
fn start_loading(#[comptime] tiles: Tiles) -> bool {
    if comptime!(registers(tiles).is_some()) {
        ptx::set_registers("dec", comptime!(registers(tiles).unwrap_or_default()[0]));
    }
    (UNIT_POS as usize) < comptime!(tiles.units + tiles.loaders)
}

#[cube]
fn start_multiplying(#[comptime] tiles: Tiles) {
    if comptime!(registers(tiles).is_some()) {
        ptx::set_registers("inc", comptime!(registers(tiles).unwrap_or_default()[1]));
    }
}

/// A unit must outlive the copies that it started.
#[cube]
fn stop_loading() {
    ptx::wait_for_async_copies();
}

#[cube]
pub(super) fn stop_multiplying(#[comptime] tiles: Tiles) {
    if comptime!(tiles.kind == TileKind::Wgmma) {
        ptx::wait_for_bulk_stores();
    }
}

/// The barriers of one stage.
fn barriers_of_a_stage(tiles: Tiles) -> u32 {
    2 + u32::from(tiles.menders > 0)
}

/// For each of some stages, a barrier that tells when it is full and one for when it is empty. With
/// menders, a third tells when it is mended.
#[derive(CubeType)]
pub(crate) struct Ring {
    barriers: u32,
    #[cube(comptime)]
    tiles: Tiles,
    #[cube(comptime)]
    stages: usize,
}

#[cube]
impl Ring {
    /// Every unit of the cube must call it, before [`in_roles`].
    pub fn new(#[comptime] tiles: Tiles, #[comptime] stages: usize) -> Ring {
        let mut barriers = 0u32;
        if comptime!(tiles.loads_ahead()) {
            let each = comptime!(barriers_of_a_stage(tiles));
            let words = Shared::<[u64]>::new_slice(comptime!(each as usize * stages));
            barriers = ptx::shared_address::<u64>(words.as_slice());
            if UNIT_POS < comptime!(stages as u32) {
                let full = barriers + UNIT_POS * comptime!(each * BARRIER_BYTES);
                ptx::barrier_init(full, comptime!(tiles.loaders as u32).runtime());
                let releasing = comptime!((tiles.units / units_per_arrival(tiles)) as u32);
                ptx::barrier_init(full + BARRIER_BYTES, releasing.runtime());
                if comptime!(tiles.menders > 0) {
                    let mending = comptime!((tiles.menders / units_per_arrival(tiles)) as u32);
                    ptx::barrier_init(full + 2 * BARRIER_BYTES, mending.runtime());
                }
                fence_async_proxy(tiles);
            }
            sync_cube();
        }
        Ring {
            barriers,
            tiles,
            stages,
        }
    }

    /// All roles number their uses of the ring from 0, and `turn` is one of those.
    pub fn slot(&self, turn: u32) -> Slot {
        let stages = comptime!(self.stages as u32);
        let bytes = comptime!(barriers_of_a_stage(self.tiles) * BARRIER_BYTES);
        Slot {
            stage: (turn % stages) as usize,
            full: self.barriers + turn % stages * bytes,
            parity: turn / stages % 2,
            tiles: comptime!(self.tiles),
        }
    }
}

/// One use of a stage.
#[derive(CubeType)]
pub(crate) struct Slot {
    pub stage: usize,
    pub(super) full: u32,
    parity: u32,
    #[cube(comptime)]
    pub(super) tiles: Tiles,
}

#[cube]
impl Slot {
    /// Waits until the stage may be written.
    pub fn acquire(&self) {
        self.wait_at(self.full + BARRIER_BYTES, self.parity ^ 1);
    }

    /// Hands the stage over, as of when the loads that were started have landed.
    pub fn commit(&self) {
        let tiles = comptime!(self.tiles);
        if comptime!(tiles.loaders > 1) {
            ptx::barrier_track_async_copies(self.full);
            fence_async_proxy(tiles);
        }
        if comptime!(tiles.loads_ahead()) {
            ptx::barrier_arrive(self.full);
        }
    }

    /// Waits until the stage's bulk copies have landed.
    pub fn wait_to_mend(&self) {
        self.wait_at(self.full, self.parity);
    }

    /// Hands the stage on to the multipliers.
    pub fn commit_mended(&self) {
        ptx::fence_async_proxy();
        arrive_as_warp(self.full + 2 * BARRIER_BYTES, comptime!(self.tiles));
    }

    /// Waits until the stage may be read.
    pub fn wait(&self) {
        let tiles = comptime!(self.tiles);
        if comptime!(tiles.kind.is_nvidia() && !tiles.loads_ahead()) {
            ptx::wait_for_async_copies();
            fence_async_proxy(tiles);
        }
        let mended = comptime!(u32::from(tiles.menders > 0) * 2 * BARRIER_BYTES);
        self.wait_at(self.full + mended, self.parity);
        // An asynchronous copy lands after its loader's fence.
        if comptime!(tiles.loaders > 1) {
            fence_async_proxy(tiles);
        }
    }

    /// Hands the stage back. Products must have finished with it, and any unit that read it itself
    /// must have called [`SharedTile::finish_reading`](super::SharedTile::finish_reading).
    pub fn release(&self) {
        if comptime!(self.tiles.loads_ahead()) {
            arrive_as_warp(self.full + BARRIER_BYTES, comptime!(self.tiles));
        }
    }

    /// This unit's number among those that load.
    pub fn loader(&self) -> usize {
        let tiles = comptime!(self.tiles);
        UNIT_POS as usize - comptime!(if tiles.loads_ahead() { tiles.units } else { 0 })
    }

    /// The same use, of a stage that bulk copies alone fill. Its `commit` and `wait` need no fence.
    pub fn in_bulk(&self) -> Slot {
        Slot {
            stage: self.stage,
            full: self.full,
            parity: self.parity,
            tiles: comptime!(self.tiles.loading_in_bulk(true)),
        }
    }

    /// As [`Self::commit`], where loaders only started copies. A fence would wait for those.
    pub fn commit_copies(&self) {
        ptx::barrier_track_async_copies(self.full);
        ptx::barrier_arrive(self.full);
    }

    fn wait_at(&self, barrier: u32, parity: u32) {
        if comptime!(self.tiles.loads_ahead()) {
            let suspends = comptime!(self.tiles.kind == TileKind::Wgmma);
            ptx::barrier_wait(barrier, parity, suspends);
        } else {
            sync_cube();
        }
    }
}

/// The units for which one arrival stands, at a barrier that multipliers or menders arrive at.
fn units_per_arrival(tiles: Tiles) -> usize {
    if tiles.is_traceable { 1 } else { WARP }
}

#[cube]
fn arrive_as_warp(barrier: u32, #[comptime] tiles: Tiles) {
    sync_plane();
    if UNIT_POS as usize % comptime!(units_per_arrival(tiles)) == 0 {
        ptx::barrier_arrive(barrier);
    }
}

/// A barrier of the multipliers alone, after which products see what they wrote to shared tiles.
#[cube]
pub(super) fn sync_multipliers(#[comptime] tiles: Tiles) {
    fence_async_proxy(tiles);
    if comptime!(tiles.loads_ahead()) {
        ptx::sync_units(comptime!(tiles.units as u32).runtime());
    } else {
        sync_cube();
    }
}

/// Orders ordinary writes to shared memory before `wgmma` and bulk copies read it.
#[cube]
pub(super) fn fence_async_proxy(#[comptime] tiles: Tiles) {
    if comptime!(tiles.kind == TileKind::Wgmma) {
        ptx::fence_async_proxy();
    }
}
