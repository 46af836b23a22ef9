//! Each row beside its neighbours, with zeros for those outside its own segment.
//!
//! A row of the wide matrix is `before + 1 + after` *slots*, each as wide as a narrow row. Both
//! passes gather: a unit owns vectors of the dense result, and fetches what belongs in them.

mod tiled;

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use crate::families::ragged::policy::seq2col::{
    FEWEST_TILED_COLUMNS, FORWARD_ITEMS, UNROLLED_WINDOW,
};
use crate::launch::{
    KernelError, Launcher, Matrix, Output, RowVectors, Target, TensorHandle, accumulator, check,
};
use crate::primitives::segments::{Boundaries, DeviceSegments, SegmentCounts};

/// The shape of [`seq2col`]'s result for an input of `shape`.
///
/// ```
/// # use kindling_kernels::ragged::{SegmentTable, seq2col_shape};
/// let counts = SegmentTable::new(&[3, 2]).unwrap().counts();
/// assert_eq!(seq2col_shape(&[5, 8], &counts, 1)?, [5, 24]);
/// # Ok::<(), kindling_kernels::KernelError>(())
/// ```
pub fn seq2col_shape(
    shape: &[usize],
    segments: &SegmentCounts,
    window: usize,
) -> Result<[usize; 2], KernelError> {
    Reach::even(window).shape(shape, segments)
}

/// The neighbours that a window takes on each side of its row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reach {
    pub before: usize,
    pub after: usize,
}

impl Reach {
    pub fn even(window: usize) -> Self {
        Self {
            before: window,
            after: window,
        }
    }

    /// The shape of the windows of an input of `shape`.
    pub fn shape(
        self,
        shape: &[usize],
        segments: &SegmentCounts,
    ) -> Result<[usize; 2], KernelError> {
        let columns = segments.packed_width("x", shape)?;
        let wide = self.checked_slots()?.saturating_mul(columns);
        check::elements(&[segments.rows().max(1), wide])?;
        Ok([segments.rows(), wide])
    }

    /// The rows in a window. [`Self::shape`] checks that they can be counted.
    pub fn slots(self) -> usize {
        self.before + 1 + self.after
    }

    fn checked_slots(self) -> Result<usize, KernelError> {
        let Self { before, after } = self;
        let slots = before
            .checked_add(after)
            .and_then(|sides| sides.checked_add(1));
        slots.ok_or_else(|| {
            KernelError::Argument(match before == after {
                true => format!("`window` ({before}) is too large"),
                false => format!("`before` ({before}) and `after` ({after}) are too large"),
            })
        })
    }

    /// The reach from a row to those whose windows hold it.
    fn mirrored(self) -> Self {
        Self {
            before: self.after,
            after: self.before,
        }
    }

    fn is_unrolled(self) -> bool {
        self.slots() <= 2 * UNROLLED_WINDOW + 1
    }
}

/// As [`RowVectors::new`], but a vector touches at most two slots.
fn slot_vectors(launcher: &Launcher, dtype: ElemType, columns: usize) -> RowVectors {
    let narrowed = launcher.clone().with_max_vector_width(columns + 1);
    RowVectors::new(&narrowed, dtype, columns)
}

/// Puts each row of `x` beside its neighbours, so that one matmul can act as a convolution.
///
/// Row `t` of the result holds rows `t - window ..= t + window` of `x`, side by side. A neighbour
/// outside the row's own segment is replaced by zeros.
///
/// ```
/// # use kindling_kernels::ragged::{seq2col, seq2col_backward};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let segments = device.segments(&[2, 1]);
/// let x = device.floats(&[3, 1], &[1.0, 2.0, 3.0]);
/// let windows = seq2col(launcher, &x, &segments, 1)?;
/// assert_eq!(windows.shape()[..], [3, 3]);
/// assert_eq!(device.read(&windows), [0.0, 1.0, 2.0, 1.0, 2.0, 0.0, 0.0, 3.0, 0.0]);
///
/// // The first two rows each appear in two windows, and the last row in one.
/// let grad = device.floats(&[3, 3], &[1.0; 9]);
/// let x_grad = seq2col_backward(launcher, &grad, &segments, 1)?;
/// assert_eq!(device.read(&x_grad), [2.0, 2.0, 1.0]);
/// # Ok(()) });
/// ```
pub fn seq2col(
    launcher: &Launcher,
    x: &TensorHandle,
    segments: &DeviceSegments,
    window: usize,
) -> Result<TensorHandle, KernelError> {
    windows(launcher, x, segments, Reach::even(window))
}

/// As [`seq2col()`], with any reach on each side.
pub fn windows(
    launcher: &Launcher,
    x: &TensorHandle,
    segments: &DeviceSegments,
    reach: Reach,
) -> Result<TensorHandle, KernelError> {
    check::float("x", x)?;
    let shape = reach.shape(x.shape(), &segments.counts)?;
    let columns = x.shape()[1];
    let vectors = slot_vectors(launcher, x.dtype, columns);
    let out = Output::row_major(launcher, &shape, x.dtype, vectors.width);
    if !out.is_empty() {
        let items = if vectors.straddle { 1 } else { FORWARD_ITEMS };
        let grid = out.grid(launcher, items, [x, &segments.table])?;
        // SAFETY: `neighbour` yields only rows of `x`, and columns stay below its width.
        unsafe {
            seq2col_forward::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                vectors.width,
                Matrix::arg(x, vectors),
                segments.arg(),
                out.arg(),
                SlotsLaunch::new(columns, columns, reach, vectors.straddle),
                items,
                x.dtype,
            );
        }
    }
    Ok(out.finish())
}

/// The gradient of [`seq2col()`] with respect to `x`, given the gradient of its result.
///
/// The example of [`seq2col()`] shows both passes.
pub fn seq2col_backward(
    launcher: &Launcher,
    grad: &TensorHandle,
    segments: &DeviceSegments,
    window: usize,
) -> Result<TensorHandle, KernelError> {
    windows_backward(launcher, grad, segments, Reach::even(window))
}

/// The gradient of [`windows`].
pub fn windows_backward(
    launcher: &Launcher,
    grad: &TensorHandle,
    segments: &DeviceSegments,
    reach: Reach,
) -> Result<TensorHandle, KernelError> {
    check::float("grad", grad)?;
    let wide = segments.counts.packed_width("grad", grad.shape())?;
    let (rows, columns) = (segments.counts.rows(), wide / reach.checked_slots()?);
    check::shape("grad", grad, &[rows, columns * reach.slots()])?;
    let vectors = slot_vectors(launcher, grad.dtype, columns);
    if vectors.straddle && columns >= FEWEST_TILED_COLUMNS && reach.is_unrolled() {
        return tiled::backward(launcher, grad, segments, reach.mirrored(), columns);
    }
    let out = Output::row_major(launcher, &[rows, columns], grad.dtype, vectors.width);
    if !out.is_empty() {
        let grid = out.grid(launcher, 1, [grad, &segments.table])?;
        // SAFETY: `neighbour` yields only rows of `grad`, and columns stay within their slot.
        unsafe {
            seq2col_gradient::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                vectors.width,
                Matrix::arg(grad, vectors),
                segments.arg(),
                out.arg(),
                SlotsLaunch::new(columns, columns, reach.mirrored(), vectors.straddle),
                [grad.dtype, accumulator(grad.dtype)],
            );
        }
    }
    Ok(out.finish())
}

#[derive(CubeType, CubeLaunch)]
struct Slots {
    columns: usize,
    by_columns: FastDivmod<usize>,
    #[cube(comptime)]
    reach: Reach,
    #[cube(comptime)]
    straddle: bool,
}

/// A slot's worth of the input.
#[derive(CubeType)]
struct Span {
    /// Always a row that exists, so that loading need not wait for `wanted`.
    row: usize,
    first_column: usize,
    wanted: bool,
}

#[cube]
impl Slots {
    /// The row that fills slot `slot` of `row`, from `first_column` on.
    fn neighbour(
        &self,
        segments: &Boundaries,
        row: usize,
        slot: usize,
        first_column: usize,
    ) -> Span {
        let before = comptime!(self.reach.before);
        let row = row.min(segments.rows - 1);
        let exists = (row + slot >= before) & (row + slot < segments.rows + before);
        let other = select(exists, row + slot, row + before) - before;
        Span {
            row: other,
            first_column,
            wanted: exists & (segments.rank(other) == segments.rank(row)),
        }
    }

    /// A vector from `column` of `span` on, which runs into `next` if it straddles.
    fn fetch<E: Float, N: Size>(
        &self,
        input: &Matrix<E, N>,
        span: Span,
        next: Span,
        column: usize,
    ) -> Vector<E, N> {
        let mut fetched = Vector::<E, N>::new(E::new(0.0f32));
        if comptime!(self.straddle) {
            #[unroll]
            for lane in 0..N::value() {
                let over = column + lane >= self.columns;
                let row = select(over, next.row, span.row);
                let base = select(over, next.first_column, span.first_column + self.columns);
                let value = input.element(row, base + column + lane - self.columns);
                let wanted = select(over, next.wanted, span.wanted);
                fetched.insert(lane, select(wanted, value, E::new(0.0f32)));
            }
        } else {
            let run = input.run(span.row, span.first_column + column);
            fetched = select(span.wanted, run, fetched);
        }
        fetched
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn seq2col_forward<E: Float, N: Size>(
    x: &Matrix<E, N>,
    segments: &Boundaries,
    out: &mut Target<E, N>,
    slots: &Slots,
    #[comptime] items: usize,
    #[define(E)] _dtype: ElemType,
) {
    let count = comptime!(slots.reach.slots());
    let mut values = Array::<Vector<E, N>>::new(items);
    #[unroll]
    for item in 0..items {
        let (at, column) = slots.by_columns.div_mod(out.position(item, items));
        let span = slots.neighbour(segments, at / count, at % count, 0usize);
        let next = slots.neighbour(segments, (at + 1) / count, (at + 1) % count, 0usize);
        values[item] = slots.fetch::<E, N>(x, span, next, column);
    }
    out.write_share(&values, items);
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn seq2col_gradient<E: Float, A: Float, N: Size>(
    grad: &Matrix<E, N>,
    segments: &Boundaries,
    out: &mut Target<E, N>,
    slots: &Slots,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let last = comptime!(slots.reach.slots() - 1);
    let unrolled = comptime!(slots.reach.is_unrolled());
    let (row, column) = slots.by_columns.div_mod(out.position(0usize, 1usize));
    let mut sum = Vector::<A, N>::new(A::new(0.0f32));
    #[unroll(unrolled)]
    for slot in 0..comptime!(last + 1) {
        // The row in our slot `slot` holds us in the mirrored one.
        let mirrored = (last - slot) * slots.columns;
        let span = slots.neighbour(segments, row, slot, mirrored);
        let next = slots.neighbour(segments, row + 1, slot, mirrored);
        sum += Vector::cast_from(slots.fetch::<E, N>(grad, span, next, column));
    }
    let index = out.share(0usize, 1usize);
    out.write(index, Vector::cast_from(sum));
}
