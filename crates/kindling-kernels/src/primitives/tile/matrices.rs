//! A batch of matrices in device memory, and where a tile lies in it.

use cubecl::prelude::*;

use super::tiles::{CHUNK_BYTES, LINE_BYTES};
use crate::launch::{TensorHandle, starts_aligned};

/// The most that a tensor map's box spans in any dim.
const LONGEST_BOX: usize = 256;

/// A tensor seen as `[batches, rows, columns]`. A matrix is a batch of one.
#[derive(Clone, Copy)]
pub(crate) struct Matrices<'a> {
    pub tensor: &'a TensorHandle,
    pub sizes: [usize; 3],
    pub strides: [usize; 3],
}

impl<'a> Matrices<'a> {
    pub fn of(tensor: &'a TensorHandle) -> Self {
        let (mut sizes, mut strides) = ([1; 3], [0; 3]);
        let first = 3 - tensor.shape().len();
        sizes[first..].copy_from_slice(tensor.shape());
        strides[first..].copy_from_slice(tensor.strides());
        // The stride of a dim of size 1 is arbitrary, and must not decide anything.
        for (stride, _) in strides.iter_mut().zip(sizes).filter(|(_, size)| *size == 1) {
            *stride = 0;
        }
        Self {
            tensor,
            sizes,
            strides,
        }
    }

    /// A tensor of `[rows, heads, dim]`, as a matrix for each head.
    pub fn by_heads(tensor: &'a TensorHandle) -> Self {
        let mut matrices = Self::of(tensor);
        matrices.sizes.swap(0, 1);
        matrices.strides.swap(0, 1);
        matrices
    }

    pub fn transposed(mut self) -> Self {
        self.sizes.swap(1, 2);
        self.strides.swap(1, 2);
        self
    }

    /// The same memory as a tensor of three dims.
    pub fn view(self) -> TensorHandle {
        let (handle, dtype) = (self.tensor.handle.clone(), self.tensor.dtype);
        TensorHandle::new(handle, self.sizes, self.strides, dtype)
    }

    /// Each matrix as a batch of `parts`, from top to bottom. Each must start where the last ends.
    pub fn with_rows_cut_in(mut self, parts: usize) -> Self {
        if parts > 1 {
            let [batches, rows, columns] = self.sizes;
            self.sizes = [batches * parts, rows / parts, columns];
            self.strides[0] = rows / parts * self.strides[1];
        }
        self
    }

    /// Whether neighbours in memory lie down a column.
    pub fn is_column_major(&self) -> bool {
        self.strides[1] == 1 && self.strides[2] > 1
    }

    /// Whether each row is contiguous, and starts on a vector of `width` elements.
    pub fn has_aligned_rows(&self, width: usize) -> bool {
        let [batch, row, column] = self.strides;
        (column == 1 || self.sizes[2] == 1)
            && (batch | row) % width == 0
            && starts_aligned(self.tensor, width)
    }

    /// Whether each row is made of whole vectors of `width` elements.
    pub(super) fn has_vector_rows(&self, width: usize) -> bool {
        self.has_aligned_rows(width) && self.sizes[2] % width == 0
    }

    /// Whether bulk copies can move boxes of `rows` rows.
    pub(super) fn can_map(&self, rows: usize) -> bool {
        let mut dims = self.sizes.into_iter().zip(self.strides);
        self.has_aligned_rows(CHUNK_BYTES / self.tensor.dtype.size())
            && rows <= LONGEST_BOX
            && dims.all(|(size, stride)| size <= i32::MAX as usize && (stride > 0 || size == 1))
    }

    /// The tensor map for boxes of `rows` swizzled lines, which treats the elements as `dtype`.
    pub(super) fn map(&self, rows: usize, dtype: ElemType) -> TensorMapArg<Tiled> {
        let line = LINE_BYTES / dtype.size();
        let or_any = |stride: usize| if stride == 0 { line } else { stride };
        let strides = [or_any(self.strides[0]), or_any(self.strides[1]), 1];
        // SAFETY: the sizes are the tensor's own, as are the strides of all dims that have a step.
        let tensor = unsafe {
            TensorArg::from_raw_parts(
                self.tensor.handle.clone(),
                strides.into(),
                self.sizes.into(),
            )
        };
        let tile_size = [1, rows, line].into();
        TensorMapArg::new(TiledArgs { tile_size }, tensor, dtype)
            .with_swizzle(TensorMapSwizzle::B128)
            .with_prefetch(TensorMapPrefetch::B128)
    }

    pub(super) fn extent(&self) -> ExtentLaunch {
        let [batch, row, column] = self.strides;
        ExtentLaunch::new(self.sizes[1], self.sizes[2], batch, row, column)
    }
}

/// [`Matrices`] in a kernel.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct Extent {
    pub rows: usize,
    pub columns: usize,
    batch_stride: usize,
    row_stride: usize,
    pub column_stride: usize,
}

#[cube]
impl Extent {
    pub fn holds(&self, place: &Place) -> bool {
        place.exists & (place.row < self.rows) & (place.column < self.columns)
    }

    pub fn offset(&self, place: &Place) -> usize {
        place.batch * self.batch_stride
            + place.row * self.row_stride
            + place.column * self.column_stride
    }

    /// Whether a tile of `rows` rows passes the block's end before the matrix's. A bulk copy stops
    /// only at the latter.
    pub fn cuts_short(&self, block: &Block, #[comptime] rows: usize) -> bool {
        block.end_row < (block.row + rows).min(self.rows)
    }
}

/// An element of a batch of matrices. One that does not exist, or lies past the matrix's rows or
/// columns, loads as zero and is not stored. If it does exist, its batch must too.
#[derive(CubeType)]
pub(crate) struct Place {
    pub batch: usize,
    pub row: usize,
    pub column: usize,
    pub exists: bool,
}

/// Where each element of a tile belongs. Elements of a row move a vector at a time, so those of one
/// vector must be neighbours there too, and start on a multiple of its width. It may be asked about
/// rows past the tile's last.
#[cube]
pub(crate) trait Placement: CubeType {
    fn place(&self, row: usize, column: usize) -> Place;
}

/// The usual [`Placement`]: a rectangle from a corner of one matrix, down to `end_row` at most.
#[derive(CubeType)]
pub(crate) struct Block {
    pub batch: usize,
    pub row: usize,
    pub column: usize,
    pub end_row: usize,
}

#[cube]
impl Block {
    pub fn new(batch: usize, row: usize, column: usize, end_row: usize) -> Block {
        Block {
            batch,
            row,
            column,
            end_row,
        }
    }
}

#[cube]
impl Placement for Block {
    fn place(&self, row: usize, column: usize) -> Place {
        Place {
            batch: self.batch,
            row: self.row + row,
            column: self.column + column,
            exists: self.row + row < self.end_row,
        }
    }
}
