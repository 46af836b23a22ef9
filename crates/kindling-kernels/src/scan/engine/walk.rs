//! Which tiles a cube takes, and how it learns what came before each.
//!
//! In a relay a cube owns one *leg* of a few tiles. It totals them, trades totals with the other
//! cubes, finishes the last tile from its registers, and revisits the others, which are still in
//! the cache. A trade takes longer than a load, so it has to be spread over that much data.
//!
//! If a post that it needs is late, a cube does not wait on: it *adopts* the earlier leg that owes
//! it, posts it itself, and works its way back to its own. Every wait that it gives up ends in a
//! new post, so a cube finishes even if no other ever runs.

use cubecl::prelude::*;

use super::Width;
use super::board::Board;
use super::plan::{Carry, Shape};
use super::tile::{Geometry, Tile};
use crate::collective::{Combiner, Stored, Summary, Team, scan_cube};
use crate::launch::{Prefetch, Strided};

/// All fields but the summaries are the same in every unit of the cube.
/// Tiles and legs are numbered here in the order of the scan.
#[derive(CubeType)]
pub(crate) struct Walk<O: Combiner> {
    pub chain: usize,
    pub active: bool,
    /// Whether the last [`Self::prefix`] was complete, and for a tile that this cube writes.
    pub delivers: bool,
    /// Everything before the current tile or, until a leg has been traded, all of that in the leg.
    pub carried: Summary<O>,
    /// The current tile's total.
    total: Summary<O>,
    /// Everything before the current leg.
    entry: Summary<O>,
    current: usize,
    tiles: usize,
    leg_tiles: usize,
    leg: usize,
    own_leg: usize,
    next_leg: usize,
    /// How many of the legs before the current one bear on it.
    past: usize,
    revisiting: bool,
    #[cube(comptime)]
    shape: Shape,
    #[cube(comptime)]
    reverse: bool,
}

#[cube]
impl<O: Combiner> Walk<O> {
    pub fn new(
        geometry: &Geometry,
        board: &ComptimeOption<Board>,
        #[comptime] reverse: bool,
    ) -> Walk<O> {
        let mut chain = CUBE_POS;
        let mut leg = 0usize;
        #[comptime]
        if let ComptimeOption::Some(board) = board {
            // Chains vary fastest, so cubes that run together read neighbouring memory.
            let (dealt_leg, dealt_chain) = geometry
                .by_chains
                .div_mod(board.deal(geometry.chains * board.legs));
            chain = dealt_chain;
            leg = dealt_leg;
        }
        let (shape, current) = (comptime!(geometry.shape), leg * geometry.leg_tiles);
        let active = (chain < geometry.chains) & (current < geometry.tiles);
        Walk::<O> {
            chain,
            active,
            delivers: true,
            carried: Summary::<O>::identity(comptime!(shape.lanes())),
            total: Summary::<O>::identity(comptime!(shape.lanes())),
            entry: Summary::<O>::identity(comptime!(shape.lanes())),
            current,
            tiles: geometry.tiles,
            leg_tiles: geometry.leg_tiles,
            leg,
            own_leg: leg,
            next_leg: leg,
            past: leg,
            revisiting: false,
            shape,
            reverse,
        }
    }

    /// The current tile's number in memory order.
    pub fn index(&self) -> usize {
        if comptime!(self.reverse) {
            self.tiles - 1 - self.current
        } else {
            self.current
        }
    }

    /// The current tile. Start its loads, then call [`Self::mark`].
    pub fn tile(&self, geometry: &Geometry) -> Tile {
        geometry.tile(self.chain, self.index())
    }

    /// Looks up the restarts in and before `tile`. That waits on memory, so it follows the loads.
    pub fn mark(&mut self, geometry: &Geometry, tile: &mut Tile) {
        if comptime!(self.shape.carry == Carry::Relayed) {
            self.past = geometry.legs_since_restart(self.leg, comptime!(self.reverse));
        }
        geometry.mark(tile);
    }

    /// Everything before this unit's run, given the run's summary. Every unit must call it.
    pub fn prefix(&mut self, run: &Summary<O>, board: &ComptimeOption<Board>) -> Summary<O> {
        let (mut before, total) =
            scan_cube::<O>(run, comptime!(self.shape.team), comptime!(self.reverse));
        self.total.set(&total);
        #[comptime]
        if let ComptimeOption::Some(board) = board {
            self.delivers = self.revisiting;
            if self.ends_leg() {
                let leg_total = self.carried.then(&total);
                self.trade(board, &leg_total);
                let joined = self.entry.then(&self.carried);
                self.carried.set(&joined);
            }
        }
        if comptime!(self.shape.carry != Carry::None) {
            let joined = self.carried.then(&before);
            before.set(&joined);
        }
        before
    }

    pub fn advance(&mut self) {
        match comptime!(self.shape.carry) {
            Carry::None => self.active = false,
            Carry::Running => {
                self.step_on();
                self.active = self.current < self.tiles;
            }
            Carry::Relayed => {
                if self.ends_leg() {
                    self.revisiting = self.delivers;
                    self.leg = self.next_leg;
                    self.current = self.leg * self.leg_tiles;
                    self.carried
                        .set(&Summary::<O>::identity(comptime!(self.shape.lanes())));
                    self.carried.set_if(self.revisiting, &self.entry);
                } else {
                    self.step_on();
                }
                self.active = !(self.revisiting & self.ends_leg());
            }
        }
    }

    fn step_on(&mut self) {
        let joined = self.carried.then(&self.total);
        self.carried.set(&joined);
        self.current += 1;
    }

    fn ends_leg(&self) -> bool {
        self.current + 1 == self.tiles.min((self.leg + 1) * self.leg_tiles)
    }

    /// Posts the current leg's `total`, reads its entry, and posts its prefix.
    fn trade(&mut self, board: &Board, total: &Summary<O>) {
        let (team, lanes) = (
            comptime!(self.shape.team.with_flags()),
            comptime!(self.shape.lanes()),
        );
        let posts = (UNIT_POS as usize) < comptime!(team.columns);
        if posts {
            board.post::<O>(self.chain, self.leg, total, team);
        }
        let own = self.leg == self.own_leg;
        let post = board.poll::<O>(self.chain, self.leg, self.past, lanes, team);
        let (_, entry) = scan_cube::<O>(&post, team, false);
        let lateness = largest_of_columns(entry.flags / 2, team) as usize;
        if posts & (lateness == 0) {
            let node = board.prefix_node(self.leg);
            board.post::<O>(self.chain, node, &entry.then(total), team);
        }
        // The prefix just posted is what the leg one window on starts from.
        let onward = (self.leg + comptime!(team.levels())).min(self.own_leg);
        self.next_leg = select(lateness > 0, self.leg - lateness, onward);
        self.delivers = own & (lateness == 0);
        self.entry.set(&entry);
    }

    /// Has the cache load `input` for the tile that some cube will take a little later, so that
    /// memory stays busy meanwhile. Pass `ahead` to [`Self::hold`].
    pub fn look_ahead(
        &self,
        geometry: &Geometry,
        tile: &Tile,
        input: &Strided<Stored, Width>,
        ahead: &mut Prefetch,
    ) {
        if comptime!(self.shape.prefetches) {
            tile.prefetch(input, geometry.look_ahead, comptime!(self.reverse), ahead);
        }
    }

    /// As [`Self::look_ahead`], for an input that may be absent.
    pub fn look_ahead_any(
        &self,
        geometry: &Geometry,
        tile: &Tile,
        input: &ComptimeOption<Strided<Stored, Width>>,
        ahead: &mut Prefetch,
    ) {
        #[comptime]
        if let ComptimeOption::Some(input) = input {
            self.look_ahead(geometry, tile, input, ahead);
        }
    }

    /// Keeps a prefetch from being optimised away. Call it last, as it waits for the loads.
    pub fn hold(&mut self, geometry: &Geometry, ahead: &Prefetch) {
        self.current += ahead.nothing(geometry.zero);
    }
}

/// The largest of a number that is the same throughout each column.
#[cube]
fn largest_of_columns(own: u32, #[comptime] team: Team) -> u32 {
    let mut largest = own;
    if comptime!(team.columns > 1) {
        // The scan just before this has a barrier, which keeps rounds apart.
        let mut numbers = Shared::<[u32]>::new_slice(comptime!(team.columns));
        if (UNIT_POS as usize) < comptime!(team.columns) {
            numbers[UNIT_POS as usize] = own;
        }
        sync_cube();
        #[unroll]
        for column in 0..comptime!(team.columns) {
            largest = largest.max(numbers[column]);
        }
    }
    largest
}
