//! Which tiles a cube takes, and how it learns what came before each.
//!
//! In a decoupled look-back a cube owns one *partition* of a few tiles. It reduces them, publishes
//! their aggregate and looks back, finishes the last tile from its registers, and revisits the
//! others, which are still in the cache. A look-back takes longer than a load, so it has to be
//! spread over that much data.
//!
//! If a descriptor that it needs is late, a cube does not wait on. It *falls back*: it reduces the
//! earlier partition that owes the descriptor, publishes that itself, and works its way back to its
//! own. Every wait that it gives up ends in a new descriptor, so a cube finishes even if no other
//! ever runs.
//!
//! Where every sequence is much shorter than a partition, cubes need not hear from each other at all.
//! Each starts a few tiles before its partition, in its *halo*, and writes nothing for those.

use cubecl::prelude::*;

use super::geometry::Geometry;
use super::plan::{Carry, Shape};
use super::tile::Tile;
use super::tile_state::TileState;
use crate::launch::{Optional, OptionalExpand, Strided};
use crate::primitives::cache::Prefetch;
use crate::primitives::operator::ScanOperator;
use crate::primitives::scan::{Aggregate, ScanGroup, scan_cube};
use crate::primitives::types::{Stored, Width};

/// All fields but the aggregates and `slack` are the same in every unit of the cube.
/// Tiles and partitions are numbered here in the order of the scan.
#[derive(CubeType)]
pub(crate) struct TileIterator<O: ScanOperator> {
    pub chain: usize,
    pub active: bool,
    /// Whether the last [`Self::prefix`] was complete, and for a tile that this cube writes.
    pub writes: bool,
    /// Everything before the current tile or, until a partition has looked back, all of that in the
    /// partition.
    pub carried: Aggregate<O>,
    /// The current tile's aggregate.
    total: Aggregate<O>,
    /// Everything before the current partition.
    exclusive_prefix: Aggregate<O>,
    current: usize,
    tiles: usize,
    partition_tiles: usize,
    partition: usize,
    own_partition: usize,
    next_partition: usize,
    /// How many of the partitions before the current one bear on it.
    past: usize,
    /// Zero, though it seems to depend on what was prefetched.
    slack: usize,
    revisiting: bool,
    #[cube(comptime)]
    shape: Shape,
    #[cube(comptime)]
    reverse: bool,
}

#[cube]
impl<O: ScanOperator> TileIterator<O> {
    pub fn new(
        geometry: &Geometry,
        tile_state: &Optional<TileState>,
        #[comptime] reverse: bool,
    ) -> TileIterator<O> {
        let shape = comptime!(geometry.shape);
        let mut chain = CUBE_POS;
        let mut partition = 0usize;
        if comptime!(shape.carry.shares_chains()) {
            let place = #[comptime]
            match tile_state {
                Optional::Some(state) => state.claim(geometry.chains * state.partitions),
                Optional::None => CUBE_POS,
            };
            // Chains vary fastest, so cubes that run together read neighbouring memory.
            let (own_partition, own_chain) = geometry.by_chains.div_mod(place);
            chain = own_chain;
            partition = own_partition;
        }
        let mut current = partition * geometry.partition_tiles;
        let active = (chain < geometry.chains) & (current < geometry.tiles);
        if comptime!(shape.carry == Carry::Halo) {
            current -= geometry.halo_tiles.min(current);
        }
        TileIterator::<O> {
            chain,
            active,
            writes: true,
            carried: Aggregate::<O>::identity(comptime!(shape.lanes())),
            total: Aggregate::<O>::identity(comptime!(shape.lanes())),
            exclusive_prefix: Aggregate::<O>::identity(comptime!(shape.lanes())),
            current,
            tiles: geometry.tiles,
            partition_tiles: geometry.partition_tiles,
            partition,
            own_partition: partition,
            next_partition: partition,
            past: partition,
            slack: 0usize,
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

    /// The current tile. Start its loads, then call [`Self::load_flags`].
    pub fn tile(&self, geometry: &Geometry) -> Tile {
        geometry.tile(self.chain, self.index())
    }

    /// Whether it is time to load [`Self::next_tile`], once the current one has been arranged.
    pub fn loads_next(&self) -> bool {
        if comptime!(self.shape.double_buffered) {
            self.current + 1 < self.tiles
        } else {
            false.runtime()
        }
    }

    pub fn next_tile(&self, geometry: &Geometry) -> Tile {
        let index = if comptime!(self.reverse) {
            self.index() - 1
        } else {
            self.index() + 1
        };
        geometry.tile(self.chain, index)
    }

    /// Looks up the restarts in and before `tile`. That waits on memory, so it follows the loads.
    pub fn load_flags(&mut self, geometry: &Geometry, tile: &mut Tile) {
        if comptime!(self.shape.carry == Carry::LookBack) {
            self.past = geometry.partitions_since_restart(self.partition, comptime!(self.reverse));
            if comptime!(self.shape.proves_uniformity) {
                self.past += self.slack;
            }
        }
        geometry.load_flags(tile);
    }

    /// Everything before this unit's run, given the run's aggregate. Every unit must call it.
    pub fn prefix(&mut self, run: &Aggregate<O>, tile_state: &Optional<TileState>) -> Aggregate<O> {
        let (mut before, total) =
            scan_cube::<O>(run, comptime!(self.shape.group), comptime!(self.reverse));
        self.total.set(&total);
        if comptime!(self.shape.carry == Carry::Halo) {
            self.writes = self.current >= self.partition * self.partition_tiles;
        }
        #[comptime]
        if let Optional::Some(tile_state) = tile_state {
            self.writes = self.revisiting;
            if self.ends_partition() {
                let partition_total = self.carried.then(&total);
                self.look_back(tile_state, &partition_total);
                let joined = self.exclusive_prefix.then(&self.carried);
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
            Carry::Halo => {
                self.active = !self.ends_partition();
                self.step_on();
            }
            Carry::LookBack => {
                if self.ends_partition() {
                    self.revisiting = self.writes;
                    self.partition = self.next_partition;
                    self.current = self.partition * self.partition_tiles;
                    self.carried
                        .set(&Aggregate::<O>::identity(comptime!(self.shape.lanes())));
                    self.carried.set_if(self.revisiting, &self.exclusive_prefix);
                } else {
                    self.step_on();
                }
                self.active = !(self.revisiting & self.ends_partition());
            }
        }
    }

    fn step_on(&mut self) {
        let joined = self.carried.then(&self.total);
        self.carried.set(&joined);
        self.current += 1;
    }

    fn ends_partition(&self) -> bool {
        self.current + 1 == self.tiles.min((self.partition + 1) * self.partition_tiles)
    }

    /// Publishes the current partition's `total`, reads its exclusive prefix, and publishes its
    /// inclusive one.
    fn look_back(&mut self, tile_state: &TileState, total: &Aggregate<O>) {
        let (group, lanes) = (
            comptime!(self.shape.group.with_flags()),
            comptime!(self.shape.lanes()),
        );
        let publishes = (UNIT_POS as usize) < comptime!(group.columns);
        if publishes {
            tile_state.publish::<O>(self.chain, self.partition, total, group);
        }
        let own = self.partition == self.own_partition;
        let found = tile_state.poll::<O>(self.chain, self.partition, self.past, lanes, group);
        let (_, exclusive_prefix) = scan_cube::<O>(&found, group, false);
        let mut lateness = largest_of_columns(exclusive_prefix.flags / 2, group) as usize;
        if comptime!(self.shape.proves_uniformity) {
            lateness = proven_uniform(lateness);
        }
        if publishes & (lateness == 0) {
            let descriptor = tile_state.prefix_descriptor(self.partition);
            tile_state.publish::<O>(self.chain, descriptor, &exclusive_prefix.then(total), group);
        }
        // The prefix just published is what the partition one window on starts from.
        let onward = (self.partition + comptime!(group.levels())).min(self.own_partition);
        self.next_partition = select(lateness > 0, self.partition - lateness, onward);
        self.writes = own & (lateness == 0);
        self.exclusive_prefix.set(&exclusive_prefix);
    }

    /// Has the cache load `input` for the tile that some cube will take a little later, so that
    /// memory stays busy meanwhile. Pass `ahead` to [`Self::keep_prefetch`].
    pub fn prefetch(
        &self,
        geometry: &Geometry,
        tile: &Tile,
        input: &Strided<Stored, Width>,
        ahead: &mut Prefetch,
    ) {
        if comptime!(self.shape.prefetches) {
            tile.prefetch(
                input,
                geometry.prefetch_distance,
                comptime!(self.reverse),
                ahead,
            );
        }
    }

    /// As [`Self::prefetch`], for an input that may be absent.
    pub fn prefetch_any(
        &self,
        geometry: &Geometry,
        tile: &Tile,
        input: &Optional<Strided<Stored, Width>>,
        ahead: &mut Prefetch,
    ) {
        #[comptime]
        if let Optional::Some(input) = input {
            self.prefetch(geometry, tile, input, ahead);
        }
    }

    /// Keeps a prefetch from being optimised away. Call it last, as it waits for the loads.
    pub fn keep_prefetch(&mut self, geometry: &Geometry, ahead: &Prefetch) {
        if comptime!(self.shape.proves_uniformity) {
            // `current` decides which barriers are reached, and `slack` only what a unit polls.
            self.slack += ahead.nothing(geometry.zero);
        } else {
            self.current += ahead.nothing(geometry.zero);
        }
    }
}

/// The largest of a number that is the same throughout each column.
#[cube]
fn largest_of_columns(own: u32, #[comptime] group: ScanGroup) -> u32 {
    let mut largest = own;
    if comptime!(group.columns > 1) {
        // The scan just before this has a barrier, which keeps rounds apart.
        let mut numbers = Shared::<[u32]>::new_slice(comptime!(group.columns));
        if (UNIT_POS as usize) < comptime!(group.columns) {
            numbers[UNIT_POS as usize] = own;
        }
        sync_cube();
        #[unroll]
        for column in 0..comptime!(group.columns) {
            largest = largest.max(numbers[column]);
        }
    }
    largest
}

/// A `number` that is the same in every unit, in a form that the compiler knows to be.
#[cube]
fn proven_uniform(number: usize) -> usize {
    let mut agreed = Shared::<[usize]>::new_slice(1usize);
    if UNIT_POS == 0 {
        agreed[0] = number;
    }
    workgroup_uniform_load(&agreed[0])
}
