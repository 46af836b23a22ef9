//! The shapes that a tiling may have, best first.

use std::iter::successors;

use cubecl::prelude::*;

use super::policy::{
    CROWDED_UNITS, FEW_LOADER_REGISTERS, PLAIN_SIDE, SHORTEST_FULL_STEP, SHORTEST_OVERLAPPED_STEP,
    SOFTWARE_SIDE, STEPS,
};
use crate::launch::{Launcher, TileKind};
use crate::primitives::tile::Tiles;

/// The part of a [`Tiling`](super::tiling::Tiling) that decides its registers.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub tiles: Tiles,
    pub rows: usize,
    pub step: usize,
    pub overlaps: bool,
}

impl Shape {
    fn new(tiles: Tiles, step: usize, overlaps: bool) -> Self {
        Self {
            tiles,
            rows: tiles.row_granule(),
            step,
            overlaps,
        }
    }
}

/// Three warpgroups, if `tiles` have any.
pub(super) fn crowded(mut tiles: Tiles) -> Option<Shape> {
    tiles.units = CROWDED_UNITS;
    tiles.loader_registers = Some(FEW_LOADER_REGISTERS);
    (tiles.kind == TileKind::Wgmma).then(|| Shape::new(tiles, STEPS[0], false))
}

/// There are none if `full` is plain. Only the smallest cube may be taller than `most_rows`.
pub(super) fn on_tensor_cores(full: Tiles, most_rows: usize) -> impl Iterator<Item = Shape> {
    let largest = Some(full).filter(|tiles| !tiles.is_plain());
    successors(largest, |tiles| tiles.halved()).flat_map(move |tiles| {
        let steps = move |overlaps| STEPS.map(|step| Shape::new(tiles, step, overlaps));
        let can_overlap = move |shape: &Shape| {
            tiles.kind == TileKind::Wgmma && shape.step >= SHORTEST_OVERLAPPED_STEP
        };
        let is_smallest = tiles.halved().is_none();
        let suits = move |shape: &Shape| {
            is_smallest || (shape.rows <= most_rows && shape.step >= SHORTEST_FULL_STEP)
        };
        let overlapped = steps(true).into_iter().filter(can_overlap);
        overlapped.chain(steps(false)).filter(suits)
    })
}

pub(super) fn plain(launcher: &Launcher, dtype: ElemType) -> impl Iterator<Item = Shape> + use<> {
    let full = Tiles::plain(launcher, dtype);
    let side = match launcher.is_software() {
        true => SOFTWARE_SIDE,
        false => PLAIN_SIDE,
    };
    let halved = |&[rows, step]: &[usize; 2]| match rows >= step {
        true => (rows > 1).then_some([rows / 2, step]),
        false => Some([rows, step / 2]),
    };
    let largest = [side * full.row_granule(), side * full.lanes];
    successors(Some(largest), halved).map(move |[rows, step]| {
        let mut tiles = full;
        tiles.lanes = full.lanes.min(step);
        tiles.units = full.units.min(rows * tiles.lanes);
        Shape {
            tiles,
            rows,
            step,
            overlaps: false,
        }
    })
}
