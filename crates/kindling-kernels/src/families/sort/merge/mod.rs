//! Sorting in shared memory.
//!
//! A *piece* is a range of one line that is sorted on its own: a whole line, a segment, or the
//! shortlist of a long line. Each takes a *span* of slots, and a cube as many spans as fit.

mod tile;

pub(super) use tile::TileShape;

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use self::tile::SortTile;
use super::keys::{Keys, key_type};
use super::lines::{Results, Sorted};
use super::policy::ITEMS;
use super::shortlist::{Listed, Shortlist, position_of};
use super::spec::SortSpec;
use crate::launch::{KernelError, Launcher, Optional, OptionalExpand, TensorHandle};
use crate::primitives::segments::{Boundaries, DeviceSegments};

/// The slots that `len` elements take.
pub(super) fn span_of(len: usize) -> usize {
    len.next_power_of_two().max(ITEMS)
}

/// Fills `out`, which is not empty. A line or a segment must fit a tile, unless so few results are
/// kept that a shortlist does.
pub(super) fn sort(
    launcher: &Launcher,
    x: &TensorHandle,
    segments: Option<&DeviceSegments>,
    spec: &SortSpec,
    out: &Sorted,
) -> Result<(), KernelError> {
    let (line_len, largest) = (x.shape()[spec.dim], TileShape::largest(launcher, x.dtype));
    let keep = spec.keep.unwrap_or(line_len);
    let shortlist = (segments.is_none() && line_len > largest.len())
        .then(|| Shortlist::new(launcher, x, spec, keep, largest.len()))
        .transpose()?;
    let len = shortlist.as_ref().map_or(line_len, Shortlist::len);
    let counts = segments.map(|segments| segments.counts);
    let span = span_of(counts.map_or(len, |counts| counts.longest()));
    let (shape, kept) = (largest.fitted_to(span), span_of(keep.min(span)));
    let lines = x.shape().num_elements() / line_len;
    let count = lines * counts.map_or(1, |counts| counts.segments());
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
            PiecesLaunch::new(
                segments.map(DeviceSegments::arg),
                shortlist.as_ref().map(Shortlist::arg),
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
    segments: Optional<Boundaries>,
    shortlist: Optional<Listed>,
    count: usize,
    in_cube: usize,
    by_lines: FastDivmod<usize>,
    /// That of the shortlist, if there is one.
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
}

#[cube]
impl Pieces {
    /// This cube's `own`th piece.
    fn get(&self, own: usize) -> Piece {
        let number = CUBE_POS * self.in_cube + own;
        let (held, exists) = (number.min(self.count - 1), number < self.count);
        #[comptime]
        match &self.segments {
            Optional::Some(segments) => {
                let (segment, line) = self.by_lines.div_mod(held);
                let start = segments.start(segment);
                Piece {
                    line,
                    start,
                    len: select(exists, segments.end(segment) - start, 0usize),
                }
            }
            Optional::None => Piece {
                line: held,
                start: 0usize.runtime(),
                len: select(exists, self.line_len, 0usize),
            },
        }
    }

    /// Where in its line a piece's element number `index` is, or some place there if it has none.
    fn position(&self, piece: &Piece, index: usize) -> usize {
        let within = (piece.start + index).min(self.line_len - 1);
        position_of(&self.shortlist, piece.line, within)
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn sort_pieces<E: Numeric, I: Int, K: Int>(
    x: &Keys<E>,
    pieces: &Pieces,
    results: &mut Results<E, I>,
    #[comptime] shape: TileShape,
    #[define(E, I, K)] _types: [ElemType; 3],
) {
    let (unit, units) = (UNIT_POS as usize, comptime!(shape.units));
    let mut tile = SortTile::<K>::new(shape);
    #[unroll]
    for item in 0..ITEMS {
        let (own, index) = pieces.by_span.div_mod(item * units + unit);
        let piece = pieces.get(own);
        let key = x.key::<K>(x.offset(piece.line, pieces.position(&piece, index)));
        tile.set_key(
            item * units + unit,
            select(index < piece.len, key, K::max_value()),
        );
    }
    tile.sort(pieces.span, pieces.kept);

    for slot in range_stepped(unit, pieces.in_cube * pieces.kept, units) {
        let (own, rank) = pieces.by_kept.div_mod(slot);
        let piece = pieces.get(own);
        if rank < piece.len.min(pieces.keep) {
            let position = pieces.position(&piece, tile.position(slot));
            let value = x.value(x.offset(piece.line, position));
            let index = I::cast_from(position - piece.start);
            results.write(piece.line, piece.start + rank, value, index);
        }
    }
}
