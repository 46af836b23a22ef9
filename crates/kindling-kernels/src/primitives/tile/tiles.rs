//! How a cube is divided among the work on tiles.

use cubecl::ir::ElemType;

use crate::launch::{Launcher, TileKind};
use crate::primitives::policy::tile::{COOPERATIVE_PLANES, NVIDIA_UNITS, SOFTWARE_UNITS};

pub(super) const WARP: usize = 32;
pub(super) const WARPGROUP: usize = 128;
/// The side of the blocks in which tensor cores take their operands.
pub(super) const BLOCK: usize = 16;
/// What one `ldmatrix` row or one `cp.async` moves.
pub(super) const CHUNK_BYTES: usize = 16;
/// The span of NVIDIA's swizzle: a line of a shared tile.
pub(crate) const LINE_BYTES: usize = 128;

/// The implementation of a kernel's tiles, and the units that work on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tiles {
    pub kind: TileKind,
    /// The type of the factors.
    pub dtype: ElemType,
    /// The elements in the vectors that tiles are loaded in.
    pub width: usize,
    /// The units that multiply, which are the first of the cube.
    pub units: usize,
    /// How many of those share a row of an accumulator. Only plain tiles leave a choice.
    pub lanes: usize,
    /// The units that only load, from one further warpgroup. With none, the multipliers load.
    pub(super) loaders: usize,
    /// The units that finish what bulk copies bring, from the rest of the loader's warpgroup.
    pub(super) menders: usize,
    /// The side of a cooperative matrix.
    pub(super) side: usize,
    /// The registers that a loader keeps, where a kernel knows better than the policy.
    pub loader_registers: Option<usize>,
    /// Whether a product is written out term by term, and so takes no turns of a loop.
    pub unrolls_depth: bool,
    /// See [`Launcher::with_traceable_tiles`].
    pub(super) is_traceable: bool,
}

impl Tiles {
    /// The fastest tiles that the launcher has for `dtype`, in a cube of the usual size.
    pub fn new(launcher: &Launcher, dtype: ElemType) -> Self {
        let plain = Self::plain(launcher, dtype);
        match launcher.tile_kind(dtype) {
            TileKind::Plain => plain,
            kind @ TileKind::Cooperative => {
                let plane = launcher.plane().unwrap_or(WARP);
                Self {
                    kind,
                    units: launcher.units_up_to(COOPERATIVE_PLANES * plane),
                    lanes: plane / 8,
                    side: launcher.cooperative_side(dtype).unwrap_or(BLOCK),
                    ..plain
                }
            }
            kind => Self {
                is_traceable: launcher.has_traceable_tiles,
                ..Self::nvidia(kind, dtype, plain.width)
            },
        }
    }

    /// Plain tiles, whatever else the launcher has. They alone can be smaller than a [`BLOCK`].
    pub fn plain(launcher: &Launcher, dtype: ElemType) -> Self {
        let units = match launcher.is_software() {
            true => launcher.units_up_to(SOFTWARE_UNITS),
            false => launcher.units(),
        };
        Self {
            kind: TileKind::Plain,
            dtype,
            width: launcher.vector_width(dtype),
            units,
            lanes: 1 << (units.ilog2() / 2),
            loaders: 0,
            menders: 0,
            side: 1,
            loader_registers: None,
            unrolls_depth: false,
            is_traceable: false,
        }
    }

    pub(super) fn nvidia(kind: TileKind, dtype: ElemType, width: usize) -> Self {
        Self {
            kind,
            dtype,
            width,
            units: NVIDIA_UNITS,
            lanes: WARP / 8,
            loaders: WARPGROUP,
            menders: 0,
            side: BLOCK,
            loader_registers: None,
            unrolls_depth: false,
            is_traceable: false,
        }
    }

    /// The same tensor cores with half the multipliers, if there can be so few.
    pub fn halved(self) -> Option<Self> {
        let fewest = if self.kind.is_nvidia() {
            WARPGROUP
        } else {
            self.plane()
        };
        let units = self.units / 2;
        (units >= fewest).then_some(Self { units, ..self })
    }

    /// What barriers and placeholders may take of the shared memory. Each one can push a swizzled
    /// tile on to the next KiB.
    pub fn spare_bytes(self) -> usize {
        if self.kind.is_nvidia() { 8 << 10 } else { 256 }
    }

    /// Leaves the loading to one unit, if all of a kernel's readers only start bulk copies.
    pub fn loading_in_bulk(self, all_in_bulk: bool) -> Self {
        let loaders = if all_in_bulk { 1 } else { self.loaders };
        Self { loaders, ..self }
    }

    /// Adds menders, if any of a kernel's readers needs them. All must load in bulk.
    pub fn mending(self, needed: bool) -> Self {
        assert!(!needed || self.loaders == 1, "only bulk copies are mended");
        let menders = if needed { WARPGROUP - WARP } else { 0 };
        Self { menders, ..self }
    }

    /// Lets the multipliers load for themselves. Their cubes are small, and several share a
    /// multiprocessor to hide each other's loads.
    pub fn without_loaders(self) -> Self {
        Self { loaders: 0, ..self }
    }

    /// The units to launch a cube with.
    pub fn cube_units(self) -> usize {
        self.units + self.loaders.next_multiple_of(WARPGROUP)
    }

    /// Whether tiles can be loaded ahead of their use, so that a [`Ring`](super::Ring) gains by
    /// having more than one stage.
    pub fn loads_ahead(self) -> bool {
        self.loaders > 0
    }

    /// Whether tiles can move by bulk copies, which need the barriers that only loaders bring.
    pub(super) fn copies_in_bulk(self) -> bool {
        self.kind == TileKind::Wgmma && self.loads_ahead()
    }

    /// What the rows of an accumulator must be a multiple of.
    pub fn row_granule(self) -> usize {
        self.units / self.lanes * self.run()
    }

    /// What the columns of an accumulator must be a multiple of.
    pub fn column_granule(self) -> usize {
        self.depth_granule().max(self.lanes)
    }

    /// What the depth of a product must be a multiple of.
    pub fn depth_granule(self) -> usize {
        if self.is_plain() { 1 } else { BLOCK }
    }

    pub fn is_plain(self) -> bool {
        self.kind == TileKind::Plain
    }

    /// Whether f32 factors are multiplied as TF32.
    pub fn is_tf32(self) -> bool {
        self.kind.is_nvidia() && self.dtype.size() == 4
    }

    /// Whether a right factor is multiplied at full speed only if its depth is contiguous.
    pub fn wants_contiguous_depth(self) -> bool {
        self.kind == TileKind::Wgmma && self.is_tf32()
    }

    /// The neighbouring columns that a unit owns, and the rows that it owns of each block.
    pub fn run(self) -> usize {
        if self.is_plain() { 1 } else { 2 }
    }

    /// The units that own a block's rows between them. Plain tiles have no blocks.
    pub(super) fn plane(self) -> usize {
        self.lanes * BLOCK / 2
    }

    /// The units that share a load which is not a bulk copy.
    pub fn loading_units(self) -> usize {
        if self.loads_ahead() {
            self.loaders
        } else {
            self.units
        }
    }
}
