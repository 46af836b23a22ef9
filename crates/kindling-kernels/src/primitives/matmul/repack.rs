//! Copying a right factor that a projection cannot take as it is. It is far smaller than the left.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use crate::launch::{
    KernelError, Launcher, Order, Output, Strided, Target, TensorHandle, TileKind, buffer, scratch,
};
use crate::primitives::policy::matmul::REPACK_SIDE;
use crate::primitives::tile::{Matrices, Tiles};
use crate::primitives::types::{Loaded, Stored};

/// The order of a maxout's columns in a tile: the first piece of `run` results, then their second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Interleaving {
    pub pieces: usize,
    pub run: usize,
}

const IN_ORDER: Interleaving = Interleaving { pieces: 1, run: 1 };

/// `right` as projections of rows of `dtype` take it, which is a copy only if its type or layout
/// does not suit. A caller that projects by one matrix many times can thus copy it just once.
pub(crate) fn prepare_right(
    launcher: &Launcher,
    right: &TensorHandle,
    dtype: ElemType,
) -> Result<TensorHandle, KernelError> {
    let (tiles, matrices) = (Tiles::new(launcher, dtype), Matrices::of(right));
    let lies_well = match matrices.is_column_major() {
        true => matrices.transposed().has_aligned_rows(tiles.width),
        false => matrices.has_aligned_rows(tiles.width) && !tiles.wants_contiguous_depth(),
    };
    if right.dtype == dtype && (lies_well || tiles.kind != TileKind::Wgmma) {
        return Ok(right.clone());
    }
    repack(launcher, matrices, dtype, 1, IN_ORDER)
}

/// The one matrix that a batch of them makes from top to bottom. It is a copy, as `dtype`, unless
/// each starts where the one before ends.
pub(super) fn stack_right(
    launcher: &Launcher,
    batch: &TensorHandle,
    dtype: ElemType,
) -> Result<TensorHandle, KernelError> {
    let (&[count, rows, columns], strides) = (&batch.shape()[..], batch.strides()) else {
        unreachable!("windows have a matrix for each tap");
    };
    if strides[0] != rows * strides[1] {
        return repack(launcher, Matrices::of(batch), dtype, count, IN_ORDER);
    }
    let (shape, strides) = ([count * rows, columns], [strides[1], strides[2]]);
    Ok(TensorHandle::new(
        batch.handle.clone(),
        shape,
        strides,
        batch.dtype,
    ))
}

/// As [`prepare_right`], with the columns interleaved, and padded to whole tiles.
pub(super) fn interleave_right(
    launcher: &Launcher,
    right: &TensorHandle,
    dtype: ElemType,
    interleaving: Interleaving,
) -> Result<TensorHandle, KernelError> {
    repack(launcher, Matrices::of(right), dtype, 1, interleaving)
}

fn repack(
    launcher: &Launcher,
    source: Matrices,
    dtype: ElemType,
    stacked: usize,
    interleaving: Interleaving,
) -> Result<TensorHandle, KernelError> {
    let tiles = Tiles::new(launcher, dtype);
    let [batches, rows] = [source.sizes[0] / stacked, source.sizes[1] * stacked];
    let columns = source.sizes[2].next_multiple_of(interleaving.pieces * interleaving.run);
    let reads_down = source.is_column_major();
    let writes_down = reads_down || tiles.wants_contiguous_depth();
    let [lines, length] = if writes_down {
        [columns, rows]
    } else {
        [rows, columns]
    };
    let in_order = stacked == 1 && interleaving == IN_ORDER && reads_down == writes_down;
    if in_order && length % tiles.width == 0 {
        return cast(launcher, source, dtype);
    }
    let pitch = length.next_multiple_of(tiles.width);
    let steps = if writes_down { [1, pitch] } else { [pitch, 1] };
    let copy = TensorHandle::new(
        scratch(launcher, &[batches, lines, pitch], dtype).handle,
        [batches, rows, columns],
        [lines * pitch, steps[0], steps[1]],
        dtype,
    );

    let squares = [rows, columns].map(|size| size.div_ceil(REPACK_SIDE));
    let units = launcher.units();
    let grid = launcher.grid(
        batches * squares[0] * squares[1],
        units,
        [source.tensor, &copy],
    )?;
    let [batch_stride, row_stride, column_stride] = source.strides;
    // SAFETY: reads are held within the source, and writes are guarded.
    unsafe {
        copy_squares::launch_unchecked::<Loaded, Stored>(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            OriginalLaunch::new(
                buffer(source.tensor),
                source.sizes[1],
                source.sizes[2],
                batch_stride,
                row_stride,
                column_stride,
                interleaving,
            ),
            CopiedLaunch::new(buffer(&copy), batches, rows, columns, lines * pitch, pitch),
            Walk {
                rounds: REPACK_SIDE * REPACK_SIDE / units,
                reads_down,
                writes_down,
            },
            [source.tensor.dtype, dtype],
        );
    }
    Ok(copy)
}

/// A dense copy whose lines run the same way as the source's.
fn cast(
    launcher: &Launcher,
    source: Matrices,
    dtype: ElemType,
) -> Result<TensorHandle, KernelError> {
    let order = match source.is_column_major() {
        true => Order(vec![0, 2, 1].into()),
        false => Order::logical(3),
    };
    let (source, types) = (source.view(), [source.tensor.dtype, dtype]);
    let width = launcher
        .vector_width(source.dtype)
        .min(launcher.vector_width(dtype));
    let copy = Output::new(launcher, source.shape(), &order, dtype, width);
    let grid = copy.grid(launcher, 1, [&source])?;
    // SAFETY: `Strided` and `Target` keep every access within its tensor.
    unsafe {
        cast_factor::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            width,
            Strided::arg(&source, &order, width),
            copy.arg(),
            types,
        );
    }
    Ok(copy.finish())
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn cast_factor<P: Float, E: Float, N: Size>(
    source: &Strided<P, N>,
    copy: &mut Target<E, N>,
    #[define(P, E)] _types: [ElemType; 2],
) {
    let index = copy.share(0usize, 1usize);
    copy.write(index, Vector::cast_from(source.vector(index)));
}

#[derive(CubeType, CubeLaunch)]
struct Original {
    elements: Box<[Loaded]>,
    rows: FastDivmod<usize>,
    columns: usize,
    batch_stride: usize,
    row_stride: usize,
    column_stride: usize,
    #[cube(comptime)]
    interleaving: Interleaving,
}

#[cube]
impl Original {
    /// What belongs at a place in the copy. Padding repeats the last column, and is never stored.
    fn element(&self, batch: usize, row: usize, column: usize) -> Loaded {
        let pieces = comptime!(self.interleaving.pieces);
        let run = comptime!(self.interleaving.run);
        let result = column / comptime!(pieces * run) * run + column % run;
        let own_column = (result * pieces + column / run % pieces).min(self.columns - 1);
        let (stacked, own_row) = self.rows.div_mod(row);
        self.elements[(batch + stacked) * self.batch_stride
            + own_row * self.row_stride
            + own_column * self.column_stride]
    }
}

#[derive(CubeType, CubeLaunch)]
struct Copied {
    elements: Box<[Stored]>,
    batches: usize,
    rows: usize,
    columns: usize,
    batch_stride: usize,
    pitch: usize,
}

/// How a cube's units go over their square.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Walk {
    rounds: usize,
    reads_down: bool,
    writes_down: bool,
}

/// A cube passes one square through shared memory, so that both reads and writes are coalesced.
#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn copy_squares<P: Float, E: Float>(
    original: &Original,
    copy: &mut Copied,
    #[comptime] walk: Walk,
    #[define(P, E)] _types: [ElemType; 2],
) {
    let mut square = Shared::<[Stored]>::new_slice(comptime!(REPACK_SIDE * (REPACK_SIDE + 1)));
    let across = (copy.columns + REPACK_SIDE - 1) / REPACK_SIDE;
    let down = (copy.rows + REPACK_SIDE - 1) / REPACK_SIDE;
    // Spare cubes repeat the last batch's work.
    let batch = (CUBE_POS / across / down).min(copy.batches - 1);
    let (top, left) = (
        CUBE_POS / across % down * REPACK_SIDE,
        CUBE_POS % across * REPACK_SIDE,
    );
    for round in 0..comptime!(walk.rounds) {
        let (row, column) = in_square(round, comptime!(walk.reads_down));
        let element = original.element(batch, (top + row).min(copy.rows - 1), left + column);
        square[row * comptime!(REPACK_SIDE + 1) + column] = Stored::cast_from(element);
    }
    sync_cube();
    for round in 0..comptime!(walk.rounds) {
        let (row, column) = in_square(round, comptime!(walk.writes_down));
        let offset = if comptime!(walk.writes_down) {
            (left + column) * copy.pitch + top + row
        } else {
            (top + row) * copy.pitch + left + column
        };
        if (top + row < copy.rows) & (left + column < copy.columns) {
            let index = batch * copy.batch_stride + offset;
            copy.elements[index] = square[row * comptime!(REPACK_SIDE + 1) + column];
        }
    }
}

/// This unit's row and column in a `round`. Neighbouring units go `down` a column, or along a row.
#[cube]
fn in_square(round: usize, #[comptime] down: bool) -> (usize, usize) {
    let index = round * CUBE_DIM as usize + UNIT_POS as usize;
    if down {
        (index % REPACK_SIDE, index / REPACK_SIDE)
    } else {
        (index / REPACK_SIDE, index % REPACK_SIDE)
    }
}
