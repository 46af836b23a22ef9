//! Tiles in shared memory.
//!
//! A tile is stored as *lines*, which are its rows, or its columns if it is column-major. NVIDIA's
//! instructions cut the lines into *panels* of 128 bytes, and keep chunk `c` of line `l` at
//! `c ^ (l % 8)`. Other kinds pad each line instead. Either way a column is free of bank conflicts.

use cubecl::prelude::*;

use super::ptx;
use super::tiles::{CHUNK_BYTES, LINE_BYTES, Tiles};
use crate::launch::TileKind;
use crate::primitives::types::Stored;

/// The lines after which the swizzle repeats.
const SWIZZLE_LINES: usize = 8;
/// Swizzling goes by the address, so a tile must start where the pattern does.
pub(super) const ALIGNMENT: usize = SWIZZLE_LINES * LINE_BYTES;
/// What a cooperative matrix must be aligned to.
const MATRIX_ALIGNMENT: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SharedLayout {
    pub rows: usize,
    pub columns: usize,
    pub(super) column_major: bool,
    /// Whether it holds f32 that is yet to be rounded to TF32. Tensor cores would truncate that.
    pub(super) unrounded: bool,
    /// Whether each eight elements of a line lie in the order 0, 2, 4, 6, 1, 3, 5, 7. The line is a
    /// product's depth, and the other factor is taken in the same order.
    pub(super) paired: bool,
    pub(super) kind: TileKind,
    /// The bytes of an element.
    pub(super) size: usize,
}

impl SharedLayout {
    /// A row-major tile.
    pub fn new(tiles: Tiles, rows: usize, columns: usize) -> Self {
        Self {
            rows,
            columns,
            column_major: false,
            unrounded: false,
            paired: false,
            kind: tiles.kind,
            size: tiles.dtype.size(),
        }
    }

    /// The same memory, with rows and columns exchanged.
    pub fn transposed(self) -> Self {
        Self {
            rows: self.columns,
            columns: self.rows,
            column_major: !self.column_major,
            ..self
        }
    }

    /// Whether `wgmma` can read this `[rows, depth]` factor where it lies. It cannot transpose TF32,
    /// or round to it.
    pub fn suits_wgmma(self) -> bool {
        let transposes_tf32 = self.size == 4 && self.column_major;
        self.kind == TileKind::Wgmma && !transposes_tf32 && !self.unrounded
    }

    /// The shared memory of one stage.
    pub fn bytes(self) -> usize {
        self.elements() * self.size
    }

    pub(super) fn lines(self) -> usize {
        self.in_lines()[0]
    }

    pub(super) fn panels(self) -> usize {
        self.in_lines()[1].div_ceil(self.panel_width())
    }

    pub(super) fn panel_width(self) -> usize {
        LINE_BYTES / self.size
    }

    pub(super) fn panel_bytes(self) -> usize {
        self.lines() * LINE_BYTES
    }

    /// The elements that a line takes.
    pub(super) fn pitch(self) -> usize {
        let length = self.in_lines()[1];
        match self.kind {
            TileKind::Plain => length | 1,
            TileKind::Cooperative => length + CHUNK_BYTES / self.size,
            TileKind::Mma | TileKind::Wgmma => self.panels() * self.panel_width(),
        }
    }

    fn in_lines(self) -> [usize; 2] {
        match self.column_major {
            true => [self.columns, self.rows],
            false => [self.rows, self.columns],
        }
    }

    fn elements(self) -> usize {
        self.lines() * self.pitch()
    }

    fn rounds(self) -> bool {
        self.kind.is_nvidia() && self.size == 4 && !self.unrounded
    }
}

/// A view of one of several equal tiles, the *stages*.
#[derive(CubeType)]
pub(crate) struct SharedTile {
    pub(super) elements: Shared<[Stored]>,
    first: usize,
    /// Where the view starts, as NVIDIA's instructions count.
    pub(super) address: u32,
    #[cube(comptime)]
    pub layout: SharedLayout,
}

#[cube]
impl SharedTile {
    /// Allocates `stages` tiles, and gives the first.
    pub fn new(#[comptime] layout: SharedLayout, #[comptime] stages: usize) -> SharedTile {
        let len = comptime!((stages * layout.elements()).max(1));
        let elements = match comptime!(layout.kind) {
            TileKind::Plain => Shared::<[Stored]>::new_slice(len),
            TileKind::Cooperative => Shared::<[Stored]>::new_aligned_slice(len, MATRIX_ALIGNMENT),
            // A placeholder must not push what follows it on to the next KiB.
            _ => Shared::<[Stored]>::new_aligned_slice(
                len,
                comptime!(if stages > 0 { ALIGNMENT } else { CHUNK_BYTES }),
            ),
        };
        let mut address = 0u32;
        if comptime!(layout.kind.is_nvidia() && stages > 0) {
            address = ptx::shared_address::<Stored>(elements.as_slice());
        }
        SharedTile {
            elements,
            first: 0usize,
            address,
            layout,
        }
    }

    /// The tile that lies `stage` stages on from this one.
    pub fn stage(&self, stage: usize) -> SharedTile {
        let layout = comptime!(self.layout);
        SharedTile {
            elements: self.elements.clone(),
            first: self.first + stage * comptime!(layout.elements()),
            address: self.address + stage as u32 * comptime!(layout.bytes() as u32),
            layout,
        }
    }

    pub fn transposed(&self) -> SharedTile {
        self.transposed_if(true)
    }

    pub fn transposed_if(&self, #[comptime] transposes: bool) -> SharedTile {
        let layout = comptime!(match transposes {
            true => self.layout.transposed(),
            false => self.layout,
        });
        self.seen_as(layout)
    }

    /// The same memory, in another layout of the same size.
    pub(super) fn seen_as(&self, #[comptime] layout: SharedLayout) -> SharedTile {
        SharedTile {
            elements: self.elements.clone(),
            first: self.first,
            address: self.address,
            layout,
        }
    }

    pub fn get(&self, row: usize, column: usize) -> Stored {
        self.elements[self.index(row, column)]
    }

    /// Orders this unit's reads before a bulk copy that may refill the tile.
    pub fn finish_reading(&self) {
        if comptime!(self.layout.kind == TileKind::Wgmma) {
            ptx::fence_async_proxy();
        }
    }

    pub fn set(&mut self, row: usize, column: usize, value: Stored) {
        let index = self.index(row, column);
        if comptime!(self.layout.rounds()) {
            let rounded = ptx::round_to_tf32(u32::reinterpret(value));
            self.elements[index] = Stored::reinterpret(rounded);
        } else {
            self.elements[index] = value;
        }
    }

    pub(super) fn index(&self, row: usize, column: usize) -> usize {
        self.first + self.offset(row, column)
    }

    pub(super) fn address_of(&self, row: usize, column: usize) -> u32 {
        self.address + self.offset(row, column) as u32 * comptime!(self.layout.size as u32)
    }

    fn offset(&self, row: usize, column: usize) -> usize {
        if comptime!(self.layout.column_major) {
            in_line(column, row, comptime!(self.layout))
        } else {
            in_line(row, column, comptime!(self.layout))
        }
    }
}

/// The offset of element `at` of `line`.
#[cube]
fn in_line(line: usize, at: usize, #[comptime] layout: SharedLayout) -> usize {
    if comptime!(layout.kind.is_nvidia()) {
        let width = comptime!(layout.panel_width());
        at / width * comptime!(layout.lines() * width) + swizzled(line, at % width, width)
    } else {
        line * comptime!(layout.pitch()) + at
    }
}

/// The offset of element `at` of `line`, in a panel whose lines have `width` elements.
#[cube]
pub(super) fn swizzled(line: usize, at: usize, #[comptime] width: usize) -> usize {
    line * width + (at ^ (line % SWIZZLE_LINES * comptime!(width / SWIZZLE_LINES)))
}
