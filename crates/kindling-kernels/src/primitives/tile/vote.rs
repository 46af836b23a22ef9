//! Telling the whole cube what a multiplier has found.

use cubecl::prelude::*;

use super::ring::{Ring, Role, stop_multiplying};
use super::tiles::Tiles;

/// A flag that any multiplier may raise, and that all units then read once, in whichever role.
#[derive(CubeType)]
pub(crate) struct Vote {
    flag: Shared<[Atomic<u32>]>,
    ring: Ring,
    #[cube(comptime)]
    tiles: Tiles,
}

#[cube]
impl Vote {
    /// Every unit of the cube must call it, before [`in_roles`](super::in_roles()).
    pub fn new(#[comptime] tiles: Tiles) -> Vote {
        let flag = Shared::<[Atomic<u32>]>::new_slice(1usize);
        if UNIT_POS == 0 {
            flag[0].store(0u32);
        }
        sync_cube();
        Vote {
            flag,
            ring: Ring::new(tiles, 1usize),
            tiles,
        }
    }

    pub fn raise(&self) {
        self.flag[0].fetch_or(1u32);
    }

    /// Whether the flag was raised. If so, earlier stores have landed, and may be written over.
    pub fn outcome(&self, #[comptime] role: Role) -> bool {
        if comptime!(self.tiles.loads_ahead()) {
            // The loaders learn that all multipliers are done, and pass that on.
            let (first, second) = (self.ring.slot(0u32), self.ring.slot(1u32));
            if comptime!(role.loads) {
                second.acquire();
                first.commit();
            } else {
                stop_multiplying(comptime!(self.tiles));
                first.release();
                first.wait();
            }
            self.flag[0].load() != 0
        } else {
            workgroup_uniform_load_atomic(&self.flag[0]) != 0
        }
    }
}
