//! Products by CubeCL's cooperative matrices. Which unit holds which of their elements is unknown,
//! so their sums reach an accumulator through shared memory.

use cubecl::frontend::cmma::{self, Matrix, MatrixIdent, MatrixLayout};
use cubecl::prelude::*;

use super::accumulator::AccumulatorShape;
use super::shared::SharedTile;
use super::tiles::BLOCK;
use crate::primitives::types::{Acc, Stored};

/// The sums of the products that were started since the last wait. Other kinds have none.
#[derive(CubeType)]
pub(super) struct Fragments {
    /// This plane's matrices, row by row.
    matrices: Sequence<Matrix<Acc>>,
    /// A block for each plane.
    exchange: Shared<[Acc]>,
    #[cube(comptime)]
    shape: AccumulatorShape,
}

/// The matrices down and across one plane's rows.
fn grid(shape: AccumulatorShape) -> [usize; 2] {
    match shape.exchanged() {
        0 => [0, 0],
        _ => [shape.blocks() * BLOCK, shape.columns].map(|size| size / shape.tiles.side),
    }
}

#[cube]
impl Fragments {
    pub fn new(#[comptime] shape: AccumulatorShape) -> Fragments {
        let side = comptime!(shape.tiles.side);
        let mut matrices = Sequence::<Matrix<Acc>>::new();
        #[unroll]
        for _ in 0..comptime!(grid(shape)[0] * grid(shape)[1]) {
            matrices.push(Matrix::<Acc>::from_value(
                MatrixIdent::Accumulator,
                side,
                side,
                side,
                MatrixLayout::Undefined,
                Acc::from_int(0),
            ));
        }
        let exchange = if comptime!(shape.exchanged() > 0) {
            Shared::<[Acc]>::new_aligned_slice(comptime!(shape.exchanged()), 32usize)
        } else {
            Shared::<[Acc]>::new_slice(1usize)
        };
        Fragments {
            matrices,
            exchange,
            shape,
        }
    }

    pub fn add_product(&mut self, left: &SharedTile, right: &SharedTile, plane: usize) {
        let shape = comptime!(self.shape);
        let side = comptime!(shape.tiles.side);
        let unroll = comptime!(shape.tiles.unrolls_depth);
        #[unroll(unroll)]
        for step in 0..comptime!(left.layout.columns / side) {
            let mut lefts = Sequence::<Matrix<Stored>>::new();
            #[unroll]
            for down in 0..comptime!(grid(shape)[0]) {
                let block = comptime!(down * side / BLOCK * shape.tiles.row_granule());
                let row = plane * BLOCK + comptime!(block + down * side % BLOCK);
                lefts.push(factor(left, row, step * side, MatrixIdent::A, side));
            }
            #[unroll]
            for across in 0..comptime!(grid(shape)[1]) {
                let column = comptime!(across * side).runtime();
                let matrix = factor(right, step * side, column, MatrixIdent::B, side);
                #[unroll]
                for down in 0..comptime!(grid(shape)[0]) {
                    let sums = &self.matrices[comptime!(down * grid(shape)[1] + across)];
                    cmma::execute(&lefts[down], &matrix, sums, sums);
                }
            }
        }
    }

    /// Moves the sums to the units that own them, a block at a time.
    pub fn drain(&mut self, sums: &mut Array<Acc>, plane: usize) {
        let shape = comptime!(self.shape);
        let lanes = comptime!(shape.tiles.lanes);
        let first = plane * comptime!(BLOCK * BLOCK);
        let unit = UNIT_POS as usize;
        let corner = first + unit / lanes % 8 * BLOCK + unit % lanes * 2;
        #[unroll]
        for down in 0..comptime!(shape.blocks()) {
            #[unroll]
            for across in 0..comptime!(shape.columns / BLOCK) {
                sync_cube();
                self.store_block(first, down, across);
                sync_cube();
                #[unroll]
                for row in 0..2usize {
                    #[unroll]
                    for column in 0..comptime!(BLOCK / lanes) {
                        let at = comptime!(row * 8 * BLOCK + column / 2 * 2 * lanes + column % 2);
                        let own = comptime!(across * BLOCK / lanes + column);
                        let slot = comptime!(shape.slot(down * 2 + row, own));
                        sums[slot] += self.exchange[corner + at];
                    }
                }
            }
        }
    }

    /// Stores one block's matrices from `first` on, and clears them.
    fn store_block(&mut self, first: usize, #[comptime] down: usize, #[comptime] across: usize) {
        let shape = comptime!(self.shape);
        let side = comptime!(shape.tiles.side);
        let count = comptime!(BLOCK / side);
        #[unroll]
        for part in 0..comptime!(count * count) {
            let row = comptime!(down * count + part / count);
            let index = comptime!(row * grid(shape)[1] + across * count + part % count);
            let start = first + comptime!((part / count * BLOCK + part % count) * side);
            cmma::store(
                self.exchange.slice_mut(start, comptime!(shape.exchanged())),
                &self.matrices[index],
                comptime!(BLOCK as u32),
                MatrixLayout::RowMajor,
            );
            cmma::fill(self.matrices.index_mut(index), Acc::from_int(0));
        }
    }
}

/// The matrix that starts at a `row` and `column` of `tile`.
#[cube]
fn factor(
    tile: &SharedTile,
    row: usize,
    column: usize,
    #[comptime] ident: MatrixIdent,
    #[comptime] side: usize,
) -> Matrix<Stored> {
    let layout = comptime!(match tile.layout.column_major {
        true => MatrixLayout::ColMajor,
        false => MatrixLayout::RowMajor,
    });
    let elements = tile
        .elements
        .slice(tile.index(row, column), tile.elements.len());
    let pitch = comptime!(tile.layout.pitch() as u32);
    Matrix::<Stored>::from_slice(ident, side, side, side, layout, elements, pitch)
}
