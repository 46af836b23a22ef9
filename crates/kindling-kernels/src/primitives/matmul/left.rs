//! The factor of many rows, which may be loaded as their windows.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use crate::launch::TensorHandle;
use crate::primitives::segments::{Boundaries, DeviceSegments};
use crate::primitives::tile::{
    Access, Block, Matrices, Place, Placement, PlacementExpand, SharedTile, Slot, TileReader,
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

    pub(super) fn reader(&self, tiles: Tiles, shape: [usize; 2], access: Access) -> TileReader<'a> {
        let access = self.windows.map_or(access, |_| Access::Placed);
        TileReader::new(tiles, Matrices::of(self.matrix), shape, access)
    }

    pub(super) fn arg(&self, reader: &TileReader) -> LeftSourceLaunch {
        let windows = self.windows.map(|windows| {
            let (boundaries, width) = (windows.segments.arg(), self.matrix.shape()[1]);
            WindowTableLaunch::new(boundaries, width, windows.reach, windows.mirrored)
        });
        LeftSourceLaunch::new(reader.arg(), windows.into())
    }
}

/// A [`Left`] in a kernel.
#[derive(CubeType, CubeLaunch)]
pub(super) struct LeftSource {
    pub source: TileSource,
    windows: ComptimeOption<WindowTable>,
}

#[cube]
impl LeftSource {
    pub fn load(&self, stages: &SharedTile, slot: &Slot, block: &Block) {
        #[comptime]
        match &self.windows {
            ComptimeOption::Some(windows) => {
                let placement = WindowBlock {
                    table: windows.share(),
                    row: block.row,
                    column: block.column,
                };
                self.source.load_at::<WindowBlock>(stages, slot, &placement);
            }
            ComptimeOption::None => self.source.load(stages, slot, block),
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
