//! Sorting in shared memory.
//!
//! A *piece* is a range of one line that is sorted on its own: a whole line, a segment, or a tile of
//! a line that is being narrowed. Each takes a *span* of slots, and a cube as many spans as fit.

mod tile;

pub(super) use tile::TileShape;

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use self::tile::SortTile;
use super::keys::{Keys, key_type};
use super::lines::{Results, Sorted};
use super::policy::ITEMS;
use super::spec::SortSpec;
use crate::launch::{KernelError, Launcher, TensorHandle, buffer};
use crate::primitives::segments::{Boundaries, DeviceSegments};

/// The slots that `len` elements take.
pub(super) fn span_of(len: usize) -> usize {
    len.next_power_of_two().max(ITEMS)
}

/// Fills `out`, which is not empty. A line or a segment must fit a tile, unless so few results are
/// kept that the best of each tile make a shorter line.
pub(super) fn sort(
    launcher: &Launcher,
    x: &TensorHandle,
    segments: Option<&DeviceSegments>,
    spec: &SortSpec,
    out: &Sorted,
) -> Result<(), KernelError> {
    let tile = TileShape::largest(launcher, x.dtype).len();
    let (mut x, mut origins) = (x.clone(), None);
    while segments.is_none() && x.shape()[spec.dim] > tile {
        let (mut shape, keep) = (x.shape().to_vec(), out.values.shape()[spec.dim]);
        shape[spec.dim] = shape[spec.dim] / tile * keep + keep.min(shape[spec.dim] % tile);
        let best = Sorted::new(launcher, &shape, x.dtype, out.indices.dtype);
        launch(launcher, &x, origins.as_ref(), None, spec, &best)?;
        (x, origins) = (best.values, Some(best.indices));
    }
    launch(launcher, &x, origins.as_ref(), segments, spec, out)
}

/// `origins` are the indices to give for the elements of `x`, in the same layout.
fn launch(
    launcher: &Launcher,
    x: &TensorHandle,
    origins: Option<&TensorHandle>,
    segments: Option<&DeviceSegments>,
    spec: &SortSpec,
    out: &Sorted,
) -> Result<(), KernelError> {
    let (len, largest) = (x.shape()[spec.dim], TileShape::largest(launcher, x.dtype));
    let counts = segments.map(|segments| segments.counts);
    let span = span_of(counts.map_or(len, |counts| counts.longest())).min(largest.len());
    let keep = spec.keep.unwrap_or(len).min(span);
    let (shape, kept) = (largest.fitted_to(span), span_of(keep));
    let lines = x.shape().num_elements() / len;
    let count = lines * counts.map_or(len.div_ceil(span), |counts| counts.segments());
    launcher.check_addressable(count)?;
    let in_cube = shape.len() / span;
    let grid = launcher.grid(count.div_ceil(in_cube), shape.units, [x, &out.values])?;
    // SAFETY: a read is held within its line, and a write is of a rank that its piece has. Padding
    // sorts last, so the element of that rank exists.
    unsafe {
        sort_pieces::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            Keys::arg(x, spec),
            OriginsLaunch::new(origins.map(buffer).into()),
            PiecesLaunch::new(
                segments.map(DeviceSegments::arg).into(),
                count,
                in_cube,
                lines,
                len,
                span,
                span,
                keep,
                kept,
                kept,
            ),
            out.arg(spec.dim),
            shape,
            [x.dtype, out.indices.dtype, key_type(x.dtype)],
        );
    }
    Ok(())
}

/// Neighbouring pieces are of neighbouring lines, which may share their cache lines.
#[derive(CubeType, CubeLaunch)]
struct Pieces {
    segments: ComptimeOption<Boundaries>,
    count: usize,
    in_cube: usize,
    by_lines: FastDivmod<usize>,
    line_len: usize,
    span: usize,
    by_span: FastDivmod<usize>,
    /// The most results of one piece.
    keep: usize,
    /// The slots that those take.
    kept: usize,
    by_kept: FastDivmod<usize>,
}

#[derive(CubeType)]
struct Piece {
    line: usize,
    start: usize,
    /// Zero for one past the last.
    len: usize,
    /// The rank of its first result in the line.
    first_rank: usize,
    /// The index of its first element.
    first_index: usize,
}

#[cube]
impl Pieces {
    /// This cube's `own`th piece.
    fn get(&self, own: usize) -> Piece {
        let number = CUBE_POS * self.in_cube + own;
        let (along, line) = self.by_lines.div_mod(number.min(self.count - 1));
        let exists = number < self.count;
        #[comptime]
        match &self.segments {
            ComptimeOption::Some(segments) => {
                let start = segments.start(along);
                Piece {
                    line,
                    start,
                    len: select(exists, segments.end(along) - start, 0usize),
                    first_rank: start,
                    first_index: 0usize,
                }
            }
            ComptimeOption::None => {
                let start = along * self.span;
                Piece {
                    line,
                    start,
                    len: select(exists, self.span.min(self.line_len - start), 0usize),
                    first_rank: along * self.keep,
                    first_index: start,
                }
            }
        }
    }
}

/// Where the elements of a narrowed line came from.
#[derive(CubeType, CubeLaunch)]
struct Origins<I: Int> {
    indices: ComptimeOption<Box<[I]>>,
}

#[cube]
impl<I: Int> Origins<I> {
    /// The index of the element at `offset`, whose index in this line is `own`.
    fn of(&self, offset: usize, own: usize) -> I {
        #[comptime]
        match &self.indices {
            ComptimeOption::Some(indices) => indices[offset],
            ComptimeOption::None => I::cast_from(own),
        }
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn sort_pieces<E: Numeric, I: Int, K: Int>(
    x: &Keys<E>,
    origins: &Origins<I>,
    pieces: &Pieces,
    results: &mut Results<E, I>,
    #[comptime] shape: TileShape,
    #[define(E, I, K)] _types: [ElemType; 3],
) {
    let (unit, units) = (UNIT_POS as usize, comptime!(shape.units));
    let mut tile = SortTile::<K>::new(shape);
    #[unroll]
    for item in 0..ITEMS {
        let (own, position) = pieces.by_span.div_mod(item * units + unit);
        let piece = pieces.get(own);
        let within = (piece.start + position).min(pieces.line_len - 1);
        let key = x.key::<K>(x.offset(piece.line, within));
        tile.set_key(
            item * units + unit,
            select(position < piece.len, key, K::max_value()),
        );
    }
    tile.sort(pieces.span, pieces.kept);

    for slot in range_stepped(unit, pieces.in_cube * pieces.kept, units) {
        let (own, rank) = pieces.by_kept.div_mod(slot);
        let piece = pieces.get(own);
        if rank < piece.len.min(pieces.keep) {
            let position = tile.position(slot);
            let offset = x.offset(piece.line, piece.start + position);
            let index = origins.of(offset, piece.first_index + position);
            results.write(piece.line, piece.first_rank + rank, x.value(offset), index);
        }
    }
}
