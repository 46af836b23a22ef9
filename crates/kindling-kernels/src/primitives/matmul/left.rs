//! The factor of many rows, which may be loaded as their windows.
//!
//! A window's *tap* is one neighbour's columns. Within a tap, a tile of windows is a tile of the
//! rows, shifted up or down, so a bulk copy can bring it. Menders then clear the neighbours that
//! belong to another segment. Otherwise the loaders find each vector's place.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use crate::launch::{Optional, OptionalExpand, TensorHandle};
use crate::primitives::policy::matmul::MOST_TAP_PADDING;
use crate::primitives::segments::{Boundaries, DeviceSegments};
use crate::primitives::tile::{
    Access, Block, Gaps, Matrices, Place, Placement, PlacementExpand, SharedTile, Slot, TileReader,
    TileSource, Tiles,
};

/// The rows of a matrix, or their windows.
#[derive(Clone, Copy)]
pub(crate) struct Left<'a> {
    pub matrix: &'a TensorHandle,
    pub windows: Option<Windows<'a>>,
}

/// Each row beside its neighbours within its segment, as `seq2col` has them.
#[derive(Clone, Copy)]
pub(crate) struct Windows<'a> {
    pub segments: &'a DeviceSegments,
    /// The neighbours on each side.
    pub reach: usize,
    /// Whether the last neighbour comes first, as it does in a convolution's gradient.
    pub mirrored: bool,
}

impl<'a> From<&'a TensorHandle> for Left<'a> {
    fn from(matrix: &'a TensorHandle) -> Self {
        Self {
            matrix,
            windows: None,
        }
    }
}

impl<'a> Left<'a> {
    pub fn rows(&self) -> usize {
        self.matrix.shape()[0]
    }

    pub fn columns(&self) -> usize {
        self.matrix.shape()[1] * self.windows.map_or(1, |windows| 2 * windows.reach + 1)
    }

    /// The taps that bulk copies load one by one, in tiles of `length` columns, if they do.
    pub(super) fn taps_in_bulk(&self, tiles: Tiles, length: usize) -> Option<usize> {
        let (taps, width) = (2 * self.windows?.reach + 1, self.matrix.shape()[1]);
        let pays =
            taps * width.div_ceil(length) <= MOST_TAP_PADDING * self.columns().div_ceil(length);
        let can = TileReader::can_load_in_bulk(tiles, Matrices::of(self.matrix), Access::Shifted);
        (pays && can).then_some(taps)
    }

    /// A reader whose tiles menders finish, or one whose loaders make each tile right.
    pub(super) fn reader(
        &self,
        tiles: Tiles,
        shape: [usize; 2],
        access: Access,
        clears_gaps: bool,
    ) -> TileReader<'a> {
        let new = |access| TileReader::new(tiles, Matrices::of(self.matrix), shape, access);
        match clears_gaps {
            true => new(Access::Shifted).with_gaps_cleared(),
            false => new(self.windows.map_or(access, |_| Access::Placed)),
        }
    }

    pub(super) fn arg(&self, reader: &TileReader) -> LeftSourceLaunch {
        let windows = self.windows.map(|windows| {
            let (boundaries, width) = (windows.segments.arg(), self.matrix.shape()[1]);
            WindowTableLaunch::new(boundaries, width, windows.reach, windows.mirrored)
        });
        LeftSourceLaunch::new(reader.arg(), windows, reader.is_all_in_bulk())
    }
}

/// A [`Left`] in a kernel. A block's columns are those of the windows, if there are any.
#[derive(CubeType, CubeLaunch)]
pub(super) struct LeftSource {
    pub source: TileSource,
    windows: Optional<WindowTable>,
    #[cube(comptime)]
    in_bulk: bool,
}

#[cube]
impl LeftSource {
    pub fn load(&self, stages: &SharedTile, slot: &Slot, block: &Block) {
        #[comptime]
        match &self.windows {
            Optional::Some(windows) => {
                let placement = windows.block(block);
                if comptime!(self.in_bulk) {
                    let corner = placement.place(0usize, 0usize);
                    let shifted = Block::new(0usize, corner.row, corner.column, block.end_row);
                    self.source.load(stages, slot, &shifted);
                } else {
                    self.source.load_at::<WindowBlock>(stages, slot, &placement);
                }
            }
            Optional::None => self.source.load(stages, slot, block),
        }
    }

    pub fn find_gaps(&self, gaps: &mut Gaps, block: &Block, #[comptime] tiles: Tiles) {
        #[comptime]
        match &self.windows {
            Optional::Some(windows) => {
                gaps.find::<WindowBlock>(&self.source, &windows.block(block), tiles)
            }
            Optional::None => gaps.find::<Block>(&self.source, block, tiles),
        }
    }
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct WindowTable {
    boundaries: Boundaries,
    width: FastDivmod<usize>,
    reach: usize,
    #[cube(comptime)]
    mirrored: bool,
}

#[cube]
impl WindowTable {
    /// Another handle on the same arguments.
    fn share(&self) -> WindowTable {
        intrinsic!(|_| self.clone_unchecked())
    }

    fn block(&self, block: &Block) -> WindowBlock {
        WindowBlock {
            table: self.share(),
            row: block.row,
            column: block.column,
        }
    }
}

/// A block of the matrix of windows, which exists nowhere in memory.
#[derive(CubeType)]
struct WindowBlock {
    table: WindowTable,
    row: usize,
    column: usize,
}

#[cube]
impl Placement for WindowBlock {
    fn place(&self, row: usize, column: usize) -> Place {
        let (own, reach) = (self.row + row, self.table.reach);
        let (tap, within) = self.table.width.div_mod(self.column + column);
        // Before the first row this wraps, and so lies past the last.
        let neighbour = if comptime!(self.table.mirrored) {
            own + reach - tap
        } else {
            own + tap - reach
        };
        let last = self.table.boundaries.rows - 1;
        let together = self.table.boundaries.rank(own.min(last))
            == self.table.boundaries.rank(neighbour.min(last));
        Place {
            batch: 0usize,
            row: neighbour,
            column: within,
            exists: together & (own <= last) & (tap <= 2 * reach),
        }
    }
}
