//! Two-dimensional inputs, addressed by row and column.

use cubecl::prelude::*;
use cubecl::std::tensor::TensorHandle;

use super::buffer::stored_len;
use super::launcher::Launcher;
use super::source::Source;

/// How the vectors of a dense output fall on its rows.
#[derive(Clone, Copy)]
pub(crate) struct RowVectors {
    pub width: usize,
    /// Whether a vector can run from one row into the next. Its lanes are then loaded one by one,
    /// which costs little next to storing them one by one.
    pub straddle: bool,
}

impl RowVectors {
    pub fn new(launcher: &Launcher, dtype: ElemType, columns: usize) -> Self {
        let widest = launcher.vector_width(dtype);
        let dividing = launcher.vector_width_dividing(dtype, columns);
        let straddle = dividing * 2 < widest || (dividing == 1 && widest > 1);
        let width = if straddle { widest } else { dividing };
        Self { width, straddle }
    }

    /// The widest vectors that rows of `columns` elements are made of.
    pub fn dividing(launcher: &Launcher, dtype: ElemType, columns: usize) -> Self {
        Self {
            width: launcher.vector_width_dividing(dtype, columns),
            straddle: false,
        }
    }
}

#[derive(CubeType, CubeLaunch)]
pub(crate) struct Matrix<E: Scalar, N: Size> {
    pub source: Source<E, N>,
    row_stride: usize,
    pub column_stride: usize,
}

/// Whether each row of a matrix starts on a vector of `width` and is stored to the end of its
/// last one. Padding counts, so a row of any length may pass.
pub(crate) fn rows_are_vectors(tensor: &TensorHandle, width: usize) -> bool {
    let (shape, strides) = (tensor.shape(), tensor.strides());
    let stored = stored_len(tensor);
    let needed = shape[0].saturating_sub(1) * strides[0] + shape[1].next_multiple_of(width);
    width == 1 || (strides[1] == 1 && strides[0] % width == 0 && needed <= stored)
}

impl<E: Scalar, N: Size> Matrix<E, N> {
    pub fn arg(tensor: &TensorHandle, vectors: RowVectors) -> MatrixLaunch<E, N> {
        let contiguous = !vectors.straddle && rows_are_vectors(tensor, vectors.width);
        let source = Source::arg(tensor, vectors.width, contiguous);
        MatrixLaunch::new(source, tensor.strides()[0], tensor.strides()[1])
    }
}

#[cube]
impl<E: Scalar, N: Size> Matrix<E, N> {
    pub fn offset(&self, row: usize, column: usize) -> usize {
        row * self.row_stride + column * self.column_stride
    }

    /// The vector that starts at `column`, a multiple of `N`.
    pub fn run(&self, row: usize, column: usize) -> Vector<E, N> {
        self.source
            .run(self.offset(row, column), self.column_stride)
    }

    pub fn element(&self, row: usize, column: usize) -> E {
        self.source.element(self.offset(row, column))
    }
}
