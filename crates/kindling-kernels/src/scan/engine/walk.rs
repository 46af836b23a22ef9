//! Which tiles a cube takes, and how it learns what came before each.
//!
//! In a relay a cube owns one *leg* of a few tiles. It totals them, trades totals with the other
//! cubes, finishes the last tile from its registers, and revisits the others, which are still in
//! the cache. A trade takes longer than a load, so it has to be spread over that much data.
//!
//! If a total that it needs is late, a cube does not wait on: it *adopts* the earlier leg that owes
//! it, posts that total itself, and returns to its own. Every adoption that completes posts
//! something new, so a cube finishes even if no other ever runs.

use cubecl::prelude::*;

use super::board::Board;
use super::plan::{Carry, Shape};
use super::tile::{Geometry, Tile};
use crate::collective::{Combiner, Summary, Team, scan_cube};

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
        Walk::<O> {
            chain,
            active: (chain < geometry.chains) & (current < geometry.tiles),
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
            self.delivers = self.revisiting;
            if self.ends_leg() {
                let mut leg_total = self.carried.then(&total);
                self.trade(board, &mut leg_total);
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

    /// Climbs the board's tree from the current leg, posting what it owes and reading its entry.
    fn trade(&mut self, board: &Board, total: &mut Summary<O>) {
        let (team, lanes) = (
            comptime!(self.shape.team.with_flags()),
            comptime!(self.shape.lanes()),
        );
        let radix = comptime!(team.levels());
        let level = UNIT_POS as usize / comptime!(team.columns);
        self.entry.set(&Summary::<O>::identity(lanes));
        self.next_leg = self.own_leg;

        let mut node = self.leg;
        let mut tier_start = 0usize;
        let mut tier_nodes = board.legs;
        let mut legs_under = 1usize;
        let mut owes = true;
        let mut late = false;
        while ((node > 0) | owes) & !late {
            if owes & (level == 0) {
                board.post::<O>(self.chain, tier_start + node, &*total, team);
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
                self.next_leg = select(
                    late,
                    (eldest + radix - lateness + 1) * legs_under - 1,
                    self.own_leg,
                );
                let (entry, parent) = (siblings.then(&self.entry), siblings.then(&*total));
                self.entry.set(&entry);
                total.set(&parent);
            }
            owes &= earlier_siblings == radix - 1;
            node /= radix;
            tier_start += tier_nodes;
            tier_nodes /= radix;
            legs_under *= radix;
        }
        self.delivers = !late & (self.leg == self.own_leg);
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
