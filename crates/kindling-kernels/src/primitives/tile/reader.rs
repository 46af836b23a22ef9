//! Choosing how tiles get from a tensor to shared memory.

use cubecl::ir::FloatKind;

use super::matrices::Matrices;
use super::read_plan::{Mending, ReadPlan, Way};
use super::shared::SharedLayout;
use super::source::TileSourceLaunch;
use super::tiles::{CHUNK_BYTES, Tiles};
use crate::launch::buffer;

/// Which rows a kernel's tiles cover. Their first column is always a multiple of their width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Access {
    /// Blocks that start on a multiple of their rows, and end only with the matrix.
    Tiled,
    /// Blocks that start on any row, and end only with the matrix.
    Shifted,
    /// Blocks that start and end on any row.
    Ragged,
    /// Whatever a [`Placement`](super::Placement) picks.
    Placed,
}

/// A tensor of any strides that a kernel will load tiles from.
pub(crate) struct TileReader<'a> {
    matrices: Matrices<'a>,
    tiles: Tiles,
    plan: ReadPlan,
}

impl<'a> TileReader<'a> {
    /// For tiles of `shape`, which lie in shared memory as the tensor does in its own.
    pub fn new(tiles: Tiles, matrices: Matrices<'a>, shape: [usize; 2], access: Access) -> Self {
        Self::storing(tiles, matrices, shape, access, matrices.is_column_major())
    }

    /// For tiles of `[depth, columns]`, which are turned as they load if their products need it.
    pub fn right_factor(
        tiles: Tiles,
        matrices: Matrices<'a>,
        shape: [usize; 2],
        access: Access,
    ) -> Self {
        let column_major = matrices.is_column_major() || tiles.wants_contiguous_depth();
        Self::storing(tiles, matrices, shape, access, column_major)
    }

    /// Whether bulk copies can move all the tiles of `matrices`, whatever their shape.
    pub fn can_load_in_bulk(tiles: Tiles, matrices: Matrices<'a>, access: Access) -> bool {
        Self::new(tiles, matrices, [tiles.width; 2], access).is_all_in_bulk()
    }

    /// Has menders clear the rows that do not exist. The tensor must be row-major.
    pub fn with_gaps_cleared(mut self) -> Self {
        assert!(self.is_all_in_bulk() && !self.plan.column_major);
        self.plan.mending.clears = true;
        self
    }

    /// Has menders turn tiles of `[depth, columns]`, if their products by `left` need it.
    pub fn turned_for(mut self, left: SharedLayout) -> Self {
        if self.tiles.wants_contiguous_depth() && !self.plan.column_major {
            let layout = &mut self.plan.layout;
            assert!(layout.rows == layout.panel_width() && layout.columns % layout.rows == 0);
            layout.column_major = true;
            // A left factor that passes through registers meets no bank conflict in this order.
            layout.paired = !left.suits_wgmma();
            self.plan.mending.turns = true;
        }
        self
    }

    fn storing(
        tiles: Tiles,
        matrices: Matrices<'a>,
        [rows, columns]: [usize; 2],
        access: Access,
        stores_column_major: bool,
    ) -> Self {
        let column_major = matrices.is_column_major();
        let (lines, [count, length]) = match column_major {
            true => (matrices.transposed(), [columns, rows]),
            false => (matrices, [rows, columns]),
        };
        let aligned = access == Access::Tiled || !column_major;
        let in_vectors = aligned && length % tiles.width == 0 && lines.has_vector_rows(tiles.width);
        let in_chunks = tiles.kind.is_nvidia() && tiles.width * tiles.dtype.size() == CHUNK_BYTES;
        let turns = column_major != stores_column_major;
        let in_bulk = tiles.copies_in_bulk()
            && access != Access::Placed
            && (in_chunks && aligned && !turns && lines.can_map(count));
        let way = match (in_vectors, in_chunks, turns) {
            (false, ..) => Way::Elements,
            (true, true, true) => Way::Transposing,
            // A bulk copy rounds to TF32, and one kernel's tiles must all be alike in that.
            (true, true, false) if !(in_bulk && tiles.is_tf32()) => Way::Async,
            (true, ..) => Way::Vectors,
        };
        let layout = SharedLayout {
            column_major: stores_column_major,
            unrounded: way == Way::Async && tiles.is_tf32(),
            ..SharedLayout::new(tiles, rows, columns)
        };
        let plan = ReadPlan {
            layout,
            column_major,
            in_bulk,
            way: (!in_bulk || access == Access::Ragged).then_some(way),
            mending: Mending::default(),
        };
        Self {
            matrices,
            tiles,
            plan,
        }
    }

    /// Whether whole tiles move by bulk copies, and all others by `cp.async`.
    pub fn only_starts_copies(&self) -> bool {
        self.plan.in_bulk && self.plan.way == Some(Way::Async)
    }

    /// Whether bulk copies move every tile.
    pub fn is_all_in_bulk(&self) -> bool {
        self.plan.way.is_none()
    }

    /// The shared memory of one stage.
    pub fn stage_bytes(&self) -> usize {
        self.plan.layout.bytes()
    }

    pub fn needs_menders(&self) -> bool {
        self.plan.mending != Mending::default()
    }

    /// How its tiles lie when they are multiplied.
    pub fn layout(&self) -> SharedLayout {
        self.plan.layout
    }

    pub fn arg(&self) -> TileSourceLaunch {
        let Self { matrices, plan, .. } = *self;
        let map = plan.in_bulk.then(|| {
            let lines = match plan.column_major {
                true => matrices.transposed(),
                false => matrices,
            };
            // A map of this type rounds as it loads.
            let dtype = match self.tiles.is_tf32() {
                true => FloatKind::TF32.into(),
                false => self.tiles.dtype,
            };
            lines.map(plan.landed().lines(), dtype)
        });
        let by_elements = plan.way.map(|way| way == Way::Elements);
        let bound = |wanted: bool| (by_elements == Some(wanted)).then(|| buffer(matrices.tensor));
        TileSourceLaunch::new(map, bound(false), bound(true), matrices.extent(), plan)
    }
}
