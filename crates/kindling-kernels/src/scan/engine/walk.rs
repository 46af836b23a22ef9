//! Which tiles a cube takes, and how it learns what came before each.
//!
//! In a relay a cube owns one tile. If a total that it needs is late, it does not wait on: it
//! *adopts* the earlier tile that owes it, posts that total itself, and returns to its own. Every
//! adoption that completes posts something new, so a cube finishes even if no other ever runs.

use cubecl::prelude::*;

use super::board::Board;
use super::plan::{Carry, Shape};
use super::tile::{Geometry, Tile};
use crate::collective::{Combiner, Summary, Team, scan_cube};

/// All fields but `carried` are the same in every unit of the cube.
#[derive(CubeType)]
pub(crate) struct Walk<O: Combiner> {
    pub chain: usize,
    /// Tiles are numbered here in the order of the scan.
    current: usize,
    own: usize,
    tiles: usize,
    /// Whether the last [`Self::prefix`] was for this cube's own tile, and complete.
    pub delivers: bool,
    pub active: bool,
    /// Everything before the current tile.
    pub carried: Summary<O>,
    /// The current tile's total.
    total: Summary<O>,
    /// Where to go next, if not `current + 1`.
    next: usize,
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
        let mut own = 0usize;
        let mut active = chain < geometry.chains;
        #[comptime]
        if let ComptimeOption::Some(board) = board {
            // Chains vary fastest, so cubes that run together read neighbouring memory.
            let (tile, dealt) = geometry
                .by_chains
                .div_mod(board.deal(geometry.chains * geometry.tiles));
            chain = dealt;
            own = tile;
            active = tile < geometry.tiles;
        }
        let shape = comptime!(geometry.shape);
        Walk::<O> {
            chain,
            current: own,
            own,
            tiles: geometry.tiles,
            delivers: true,
            active,
            carried: Summary::<O>::identity(comptime!(shape.lanes())),
            total: Summary::<O>::identity(comptime!(shape.lanes())),
            next: own,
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

    pub fn tile(&self, geometry: &Geometry) -> Tile {
        geometry.tile(self.chain, self.index())
    }

    /// Everything before this unit's run, given the run's summary. Every unit must call it.
    pub fn prefix(&mut self, run: &Summary<O>, board: &ComptimeOption<Board>) -> Summary<O> {
        let (mut before, total) =
            scan_cube::<O>(run, comptime!(self.shape.team), comptime!(self.reverse));
        self.total.set(&total);
        #[comptime]
        if let ComptimeOption::Some(board) = board {
            self.look_back(board);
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
                let joined = self.carried.then(&self.total);
                self.carried.set(&joined);
                self.current += 1;
                self.active = self.current < self.tiles;
            }
            Carry::Relayed => {
                self.current = self.next;
                self.active = !self.delivers;
            }
        }
    }

    /// Climbs the board's tree from the current tile, posting what it owes and reading its prefix.
    fn look_back(&mut self, board: &Board) {
        let (team, lanes) = (comptime!(self.shape.team), comptime!(self.shape.lanes()));
        let radix = comptime!(team.levels());
        let level = UNIT_POS as usize / comptime!(team.columns);
        self.carried.set(&Summary::<O>::identity(lanes));
        self.next = self.own;

        let mut node = self.current;
        let mut tier_start = 0usize;
        let mut tier_nodes = self.tiles;
        let mut tiles_under = 1usize;
        let mut owes = true;
        let mut late = false;
        while ((node > 0) | owes) & !late {
            if owes & (level == 0) {
                board.post::<O>(self.chain, tier_start + node, &self.total, team);
            }
            let earlier_siblings = node % radix;
            let eldest = node - earlier_siblings;
            if earlier_siblings > 0 {
                let mut sibling = Summary::<O>::identity(lanes);
                if level < earlier_siblings {
                    let came = board.poll::<O>(
                        self.chain,
                        tier_start + eldest + level,
                        &mut sibling,
                        team,
                    );
                    sibling.flags |= select(came, 0, (radix - level) as u32 * 2);
                }
                let (_, siblings) = scan_cube::<O>(&sibling, team, false);
                let lateness = largest_of_columns(siblings.flags / 2, team) as usize;
                late = lateness > 0;
                self.next = select(
                    late,
                    (eldest + radix - lateness + 1) * tiles_under - 1,
                    self.own,
                );
                let (carried, total) = (siblings.then(&self.carried), siblings.then(&self.total));
                self.carried.set(&carried);
                self.total.set(&total);
            }
            owes &= earlier_siblings == radix - 1;
            node /= radix;
            tier_start += tier_nodes;
            tier_nodes /= radix;
            tiles_under *= radix;
        }
        self.delivers = !late & (self.current == self.own);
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
