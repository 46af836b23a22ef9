//! Telling the whole cube what one loader has decided.

use cubecl::prelude::*;

use super::ring::{Ring, Role};
use super::tiles::Tiles;

/// With two, the loaders can be a message ahead of the multipliers.
const STAGES: usize = 2;

/// A series of messages from the first loader, for tiles that [load ahead](Tiles::loads_ahead).
#[derive(CubeType)]
pub(crate) struct Broadcast {
    ring: Ring,
    words: Shared<[usize]>,
    #[cube(comptime)]
    len: usize,
    #[cube(comptime)]
    tiles: Tiles,
}

#[cube]
impl Broadcast {
    /// For messages of `len` words. Every unit must call it, before [`in_roles`](super::in_roles()).
    pub fn new(#[comptime] tiles: Tiles, #[comptime] len: usize) -> Broadcast {
        // To this ring one unit is the loader, and all of them release its stages.
        let readers = comptime!({
            let mut readers = tiles.loading_in_bulk(true);
            readers.units = tiles.units + tiles.loaders;
            readers
        });
        Broadcast {
            ring: Ring::new(readers, STAGES),
            words: Shared::<[usize]>::new_slice(comptime!(STAGES * len)),
            len,
            tiles,
        }
    }

    pub fn is_sender(&self, #[comptime] role: Role) -> bool {
        if comptime!(role.loads) {
            UNIT_POS as usize == comptime!(self.tiles.units)
        } else {
            false.runtime()
        }
    }

    /// Messages are numbered from 0, and `turn` is one of those.
    pub fn send(&self, turn: u32, message: &Array<usize>) {
        let slot = self.ring.slot(turn);
        let mut words = self.words.clone();
        slot.acquire();
        #[unroll]
        for word in 0..comptime!(self.len) {
            words[slot.stage * comptime!(self.len) + word] = message[word];
        }
        slot.commit();
    }

    /// Every unit must call it, the sender too.
    pub fn receive(&self, turn: u32) -> Array<usize> {
        let slot = self.ring.slot(turn);
        let mut message = Array::<usize>::new(comptime!(self.len));
        sync_plane();
        slot.wait();
        #[unroll]
        for word in 0..comptime!(self.len) {
            message[word] = self.words[slot.stage * comptime!(self.len) + word];
        }
        slot.release();
        message
    }
}
