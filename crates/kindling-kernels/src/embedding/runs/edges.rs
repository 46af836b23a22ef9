//! The second kernel: the rows that no single block could finish.

use cubecl::prelude::*;

use super::teams::{Board, Seat, Teams};
use super::terms::{NO_KEY, Terms};
use crate::embedding::lookups::Batch;
use crate::embedding::partial::Partial;
use crate::embedding::results::{Outputs, Results};
use crate::embedding::{BagMode, LOADS};
use crate::launch::{buffer, scratch};
use crate::{Launcher, TensorHandle};

/// Two partial rows for each block. Its *head* continues a run from an earlier block, and is neutral
/// if there is none. Its *tail* starts a run that goes on into the next, and is unset if none does.
pub(super) struct EdgeBuffers {
    pub values: TensorHandle,
    origins: Option<TensorHandle>,
    breadth: usize,
}

impl EdgeBuffers {
    pub fn new(launcher: &Launcher, blocks: usize, out: &Outputs) -> Self {
        let shape = [blocks, 2, out.breadth * out.vectors.width];
        let [_, wide] = out.types();
        Self {
            values: scratch(launcher, &shape, wide),
            origins: (out.mode == BagMode::Max)
                .then(|| scratch(launcher, &shape, u32::elem_type_native())),
            breadth: out.breadth,
        }
    }

    pub fn arg<A: Float, N: Size>(&self) -> EdgesLaunch<A, N> {
        let origins = self.origins.as_ref().map(buffer);
        EdgesLaunch::new(buffer(&self.values), origins.into(), self.breadth)
    }
}

/// [`EdgeBuffers`] on the device.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Edges<A: Float, N: Size> {
    values: Box<[Vector<A, N>]>,
    origins: ComptimeOption<Box<[Vector<u32, N>]>>,
    breadth: usize,
}

#[cube]
impl<A: Float, N: Size> Edges<A, N> {
    pub fn set_head(&mut self, block: usize, vector: usize, partial: &Partial<A, N>) {
        self.set(2 * block, vector, partial);
    }

    pub fn set_tail(&mut self, block: usize, vector: usize, partial: &Partial<A, N>) {
        self.set(2 * block + 1, vector, partial);
    }

    fn head(&self, block: usize, vector: usize) -> Partial<A, N> {
        self.get(2 * block, vector)
    }

    fn tail(&self, block: usize, vector: usize) -> Partial<A, N> {
        self.get(2 * block + 1, vector)
    }

    fn set(&mut self, row: usize, vector: usize, partial: &Partial<A, N>) {
        let place = row * self.breadth + vector;
        self.values[place] = partial.values;
        #[comptime]
        if let ComptimeOption::Some(origins) = &mut self.origins {
            origins[place] = partial.origins;
        }
    }

    fn get(&self, row: usize, vector: usize) -> Partial<A, N> {
        let place = row * self.breadth + vector;
        let mut partial = Partial::<A, N>::of(self.values[place], 0usize);
        #[comptime]
        if let ComptimeOption::Some(origins) = &self.origins {
            partial.origins = origins[place];
        }
        partial
    }
}

/// A cube for each block merges the run that its tail starts. The cubes after those each take as
/// many rows as they have units, and zero the ones that have no run.
#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn finish_rows<E: Float, A: Float, I: Int, N: Size>(
    terms: &Terms<E, I, N>,
    batch: &Batch<E>,
    teams: &Teams,
    edges: &Edges<A, N>,
    results: &mut Results<E, I, N>,
    #[comptime] units: usize,
    #[define(E, A, I)] _types: [ElemType; 3],
) {
    let seat = teams.seat(results.breadth);
    if seat.block < teams.blocks {
        merge_run::<E, A, I, N>(terms, batch, teams, &seat, edges, results, units);
    } else {
        zero_unused::<E, I, N>(terms, batch, teams, &seat, results, units);
    }
}

/// The levels take the heads of the following blocks in turn, and level 0 gathers their totals.
#[cube]
fn merge_run<E: Float, A: Float, I: Int, N: Size>(
    terms: &Terms<E, I, N>,
    batch: &Batch<E>,
    teams: &Teams,
    seat: &Seat,
    edges: &Edges<A, N>,
    results: &mut Results<E, I, N>,
    #[comptime] units: usize,
) {
    let mode = comptime!(results.mode);
    let key = terms.key(batch, teams.start(seat.block + 1) - 1);
    let starts_here = (key != NO_KEY) & (key != terms.key(batch, teams.start(seat.block) - 1));
    let mut block = seat.block + 1 + seat.level;
    let has_heads = seat.taken & starts_here & (terms.key(batch, teams.start(block)) == key);

    let mut total = Partial::<A, N>::neutral(mode);
    let mut within_run = has_heads;
    while within_run {
        #[unroll]
        for _ in 0..LOADS {
            within_run = terms.key(batch, teams.start(block)) == key;
            let head = edges.head(block.min(teams.blocks - 1), seat.vector);
            total.merge_if(within_run, &head, mode);
            block += teams.depth;
        }
    }

    let mut board = Board::<A, N>::new(units, mode);
    board.post(select(has_heads, key, NO_KEY), &total);
    sync_cube();
    if has_heads & (seat.level == 0) {
        total.merge(&edges.tail(seat.block, seat.vector), mode);
        board.extend(teams, key, &mut total);
        results.write::<A>(batch, key as usize, seat.vector, &total);
    }
}

#[cube]
fn zero_unused<E: Float, I: Int, N: Size>(
    terms: &Terms<E, I, N>,
    batch: &Batch<E>,
    teams: &Teams,
    seat: &Seat,
    results: &mut Results<E, I, N>,
    #[comptime] units: usize,
) {
    let (unit, first_row) = (UNIT_POS as usize, (seat.block - teams.blocks) * units);
    let mut unused = Shared::<[u32]>::new_slice(units);
    let row = first_row + unit;
    unused[unit] = u32::cast_from((row < results.rows) & !terms.has_key(batch, row as u32));
    sync_cube();
    if seat.taken {
        for offset in range_stepped(seat.level, units, teams.depth) {
            if unused[offset] == 1 {
                results.write_zeros(first_row + offset, seat.vector);
            }
        }
    }
}
