//! What the kernels of one pass share on the host.

use cubecl::ir::ElemType;

use super::chunks::{ChunksLaunch, Form};
use super::ends::EndsLaunch;
use super::factors::RowsLaunch;
use super::lines::LinesLaunch;
use super::table::{Field, TableLaunch};
use super::{Chunked, ChunkedSizes, fused};
use crate::families::recurrent::policy::chunked::LINE_VECTORS;
use crate::families::recurrent::workspace::{Part, Placed, Workspace, WorkspaceBuilder};
use crate::launch::{Grid, KernelError, Launcher, TensorHandle, accumulator, buffer};
use crate::primitives::groups::Groups;
use crate::primitives::segments::DeviceSegments;
use crate::primitives::tile::{Access, Matrices, TileReader, TileSourceLaunch};

/// The most buffers that a kernel binds, if the states that enter the segments have their own.
const BINDINGS: usize = 8;

#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    Forward,
    Backward { of_finals: Option<&'a TensorHandle> },
}

pub(super) struct Pass<'a> {
    pub launcher: &'a Launcher<'a>,
    pub scan: Chunked<'a>,
    pub sizes: ChunkedSizes,
    pub form: Form,
    pub initial: Option<Placed<'a>>,
    pub of_finals: Option<Placed<'a>>,
    pub segments: &'a DeviceSegments,
    /// Whether it takes the [`fused`] kernels.
    pub is_fused: bool,
    /// What the caller gave, whose sizes decide how wide addresses must be.
    given: Vec<&'a TensorHandle>,
    table: Workspace,
    fields: Vec<Part>,
    feedback: Part,
    partials: Part,
}

impl<'a> Pass<'a> {
    pub fn new(
        launcher: &'a Launcher<'a>,
        scan: Chunked<'a>,
        sizes: ChunkedSizes,
        segments: &'a DeviceSegments,
        purpose: Purpose<'a>,
    ) -> Result<Self, KernelError> {
        let (backward, of_finals) = match purpose {
            Purpose::Forward => (false, None),
            Purpose::Backward { of_finals } => (true, of_finals),
        };
        let ChunkedSizes { rows, heads, .. } = sizes;
        let form = Form::new(launcher, scan.v.dtype);
        let in_chunks = backward || !sizes.in_steps;
        let is_fused = in_chunks && fused::suits(form, &sizes);
        let heads_if = |needed: bool| if needed && !is_fused { heads } else { 0 };
        let has_feedback = scan.rule.corrects() && in_chunks;

        let mut table = WorkspaceBuilder::new(launcher, accumulator(scan.v.dtype), BINDINGS);
        let fields = (0..Field::count(backward))
            .map(|_| table.reserve(&[1, heads, rows]))
            .collect();
        let feedback = table.reserve(&[heads_if(has_feedback), rows, form.side]);
        let partials = table.reserve(&[rows, heads_if(backward), sizes.partials_dim()]);
        let given = scan.tensors().chain(of_finals).collect();
        let [initial, of_finals] =
            [scan.initial, of_finals].map(|states| states.map(|it| table.place(it)));
        let table = table.allocate()?;
        Ok(Self {
            launcher,
            scan,
            sizes,
            form,
            initial,
            of_finals,
            segments,
            is_fused,
            given,
            table,
            fields,
            feedback,
            partials,
        })
    }

    pub fn types(&self) -> [ElemType; 2] {
        [self.scan.v.dtype, self.table.whole.dtype]
    }

    /// A field as a tensor of `[1, heads, rows]`.
    pub fn field(&self, field: Field) -> TensorHandle {
        self.table.part(&self.fields[field as usize])
    }

    /// The partial gradients, while they are those of the queries or the keys.
    pub fn partials(&self) -> TensorHandle {
        let ChunkedSizes {
            rows,
            heads,
            key_dim,
            ..
        } = self.sizes;
        let TensorHandle { handle, dtype, .. } = self.table.part(&self.partials);
        TensorHandle::new_contiguous([rows, heads, key_dim], handle, dtype)
    }

    /// It must be a kernel's first argument.
    pub fn table(&self) -> TableLaunch {
        let [pitch, feedback, partials] =
            [&self.fields[1], &self.feedback, &self.partials].map(|part| part.offset);
        TableLaunch::new(
            buffer(&self.table.whole),
            self.sizes.rows,
            pitch,
            feedback,
            partials,
        )
    }

    pub fn chunks(&self) -> ChunksLaunch {
        self.chunks_of(self.sizes.heads)
    }

    pub fn chunks_of(&self, heads: usize) -> ChunksLaunch {
        ChunksLaunch::new(self.segments.arg(), self.sizes.segments, heads, self.form)
    }

    /// `leaving` is dense, and has the shape of the states.
    pub fn ends(&self, entering: &Option<Placed>, leaving: &TensorHandle) -> EndsLaunch {
        let ChunkedSizes {
            rule,
            heads,
            key_dim,
            value_dim,
            ..
        } = self.sizes;
        let entering = entering.as_ref().map(Placed::arg);
        EndsLaunch::new(
            entering,
            buffer(leaving),
            heads,
            key_dim,
            value_dim,
            !rule.corrects(),
        )
    }

    /// For tiles of `columns` columns.
    pub fn reader<'t>(&self, matrices: Matrices<'t>, columns: usize) -> TileReader<'t> {
        TileReader::new(
            self.form.tiles,
            matrices,
            [self.form.side, columns],
            Access::Ragged,
        )
    }

    /// For square tiles.
    pub fn rows_of(&self, tensor: &TensorHandle) -> RowsLaunch {
        self.strips_of(tensor, self.form.side)
    }

    pub fn strips_of(&self, tensor: &TensorHandle, columns: usize) -> RowsLaunch {
        self.rows_from(
            self.reader(Matrices::by_heads(tensor), columns).arg(),
            tensor,
        )
    }

    pub fn rows_from(&self, source: TileSourceLaunch, tensor: &TensorHandle) -> RowsLaunch {
        RowsLaunch::new(source, self.sizes.heads / tensor.shape()[1])
    }

    /// For kernels that bind the pass's own tensors, and `others`.
    pub fn grid(
        &self,
        cubes: usize,
        units: usize,
        others: &[&TensorHandle],
    ) -> Result<Grid, KernelError> {
        let own = self.given.iter().copied().chain([&self.table.whole]);
        self.launcher
            .grid(cubes, units, own.chain(others.iter().copied()))
    }

    /// A cube for each head of each chunk.
    pub fn chunk_grid(&self, others: &[&TensorHandle]) -> Result<Grid, KernelError> {
        self.grid(self.sizes.states(self.form), self.form.tiles.units, others)
    }

    /// A unit for each head of each row.
    pub fn row_grid(&self) -> Result<Grid, KernelError> {
        let units = self.launcher.units();
        self.grid(
            (self.sizes.rows * self.sizes.heads).div_ceil(units),
            units,
            &[],
        )
    }

    /// The lines of `tensor`, the width of their vectors, and the grid for them.
    pub fn lines(
        &self,
        tensor: &TensorHandle,
        others: &[&TensorHandle],
    ) -> Result<(LinesLaunch, usize, Grid), KernelError> {
        let ([rows, heads, dim], launcher) = (
            std::array::from_fn(|dim| tensor.shape()[dim]),
            self.launcher,
        );
        let width = launcher.vector_width_dividing(tensor.dtype, dim);
        let groups = Groups::for_rows(launcher, dim / width, LINE_VECTORS, launcher.units());
        let grid = self.grid(
            (rows * heads).div_ceil(groups.count()),
            groups.units,
            others,
        )?;
        Ok((
            LinesLaunch::new(rows * heads, heads, dim / width, groups),
            width,
            grid,
        ))
    }
}
