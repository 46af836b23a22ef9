//! Which rows are looked up, in which bags, and with what weights.

use cubecl::ir::FloatKind;
use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::padding::{Padding, PaddingArgs};
use crate::launch::{KernelError, Optional, OptionalExpand, TensorHandle, buffer, check};
use crate::primitives::segments::{Boundaries, DeviceSegments};

/// The most ids in one call, and the most rows in a table.
pub const LIMIT: usize = i32::MAX as usize;

/// How consecutive ids fall into bags.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Bags {
    /// Every bag has this many ids.
    OfSize(usize),
    /// Each segment is a bag.
    Ragged(DeviceSegments),
}

/// The lookups of one batch.
#[derive(Clone, Debug)]
pub struct Lookups {
    /// The rows to look up, as a vector of 32-bit integers. An id that is not a row of the table
    /// makes the results meaningless, but no kernel reads or writes out of bounds.
    pub ids: TensorHandle,
    /// The bags that the ids fill.
    pub bags: Bags,
    /// A factor for each id's row, in the table's type.
    pub weights: Option<TensorHandle>,
}

impl Lookups {
    /// Checks these lookups into a table of `rows` rows of `dtype`.
    pub(super) fn check(&self, rows: usize, dtype: ElemType) -> Result<(), KernelError> {
        let (ids, count) = (&self.ids, self.count());
        check::shape("ids", ids, &[count])?;
        if ids.dtype != i32::elem_type_native() {
            check::dtype("ids", ids, u32::elem_type_native())?;
        }
        if count.max(rows) > LIMIT || (rows == 0 && count > 0) {
            let message = format!("{count} ids cannot be looked up in a table of {rows} rows");
            return Err(KernelError::Argument(message));
        }
        match &self.bags {
            &Bags::OfSize(size) if size == 0 || count % size != 0 => {
                let message = format!("{count} ids do not make bags of {size}");
                return Err(KernelError::Argument(message));
            }
            Bags::OfSize(_) => {}
            Bags::Ragged(segments) => check::shape("ids", ids, &[segments.counts.rows()])?,
        }
        self.weights.iter().try_for_each(|weights| {
            check::dtype("weights", weights, dtype)?;
            check::shape("weights", weights, &[count])
        })
    }

    pub(super) fn count(&self) -> usize {
        self.ids.shape().num_elements()
    }

    pub(super) fn bag_count(&self) -> usize {
        match &self.bags {
            Bags::OfSize(size) => self.count() / size,
            Bags::Ragged(segments) => segments.counts.segments(),
        }
    }

    pub(super) fn largest_bag(&self) -> usize {
        match &self.bags {
            Bags::OfSize(size) => *size,
            Bags::Ragged(segments) => segments.counts.longest(),
        }
    }

    fn segments(&self) -> Option<&DeviceSegments> {
        match &self.bags {
            Bags::OfSize(_) => None,
            Bags::Ragged(segments) => Some(segments),
        }
    }

    /// Every tensor that [`Self::arg`] binds.
    pub(super) fn tensors(&self) -> impl Iterator<Item = &TensorHandle> {
        let table = self.segments().map(|segments| &segments.table);
        [&self.ids].into_iter().chain(&self.weights).chain(table)
    }

    /// There must be some ids, and they must have passed [`Self::check`] with these `rows`.
    pub(super) fn arg<E: Float>(&self, rows: usize, padding: &Padding) -> BatchLaunch<E> {
        self.bind(Some(&self.ids), rows, padding)
    }

    /// As [`Self::arg`], for a kernel that has the ids elsewhere and no binding to spare.
    pub(super) fn arg_without_ids<E: Float>(
        &self,
        rows: usize,
        padding: &Padding,
    ) -> BatchLaunch<E> {
        self.bind(None, rows, padding)
    }

    fn bind<E: Float>(
        &self,
        ids: Option<&TensorHandle>,
        rows: usize,
        padding: &Padding,
    ) -> BatchLaunch<E> {
        let weights = self.weights.as_ref();
        BatchLaunch::new(
            ids.map(buffer),
            self.ids.strides()[0],
            self.count(),
            rows - 1,
            weights.map(buffer),
            weights.map_or(0, |weights| weights.strides()[0]),
            self.segments().map(DeviceSegments::arg),
            self.largest_bag(),
            self.largest_bag(),
            padding.arg(),
        )
    }
}

/// Checks that a table of type `table` can give rows of type `rows`: its own, or halves from f32.
pub(super) fn check_types(
    argument: &'static str,
    table: ElemType,
    rows: ElemType,
) -> Result<(), KernelError> {
    let is_half = matches!(rows, ElemType::Float(FloatKind::F16 | FloatKind::BF16));
    if rows == table || (is_half && table == f32::elem_type_native()) {
        Ok(())
    } else {
        Err(check::wrong_type(argument, table, &rows.to_string()))
    }
}

/// The shape of a matrix of floats.
pub(super) fn matrix_dims(
    argument: &'static str,
    tensor: &TensorHandle,
) -> Result<[usize; 2], KernelError> {
    check::float(argument, tensor)?;
    let shape = &tensor.shape()[..];
    <[usize; 2]>::try_from(shape)
        .map_err(|_| check::wrong_shape(argument, shape, "a matrix".to_owned()))
}

/// [`Lookups`] on the device. A *position* is a lookup's number.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Batch<E: Float> {
    ids: Optional<Box<[u32]>>,
    id_stride: usize,
    pub count: usize,
    last_row: usize,
    weights: Optional<Box<[E]>>,
    weight_stride: usize,
    segments: Optional<Boundaries>,
    /// Of every bag, if there are no segments.
    size: usize,
    by_size: FastDivmod<usize>,
    pub padding: PaddingArgs,
}

#[cube]
impl<E: Float> Batch<E> {
    /// A row of the table, whatever the ids hold.
    pub fn id(&self, position: usize) -> usize {
        (self.ids.unwrap()[position * self.id_stride] as usize).min(self.last_row)
    }

    pub fn bag(&self, position: usize) -> usize {
        #[comptime]
        match &self.segments {
            Optional::Some(segments) => segments.id(position),
            Optional::None => self.by_size.div(position),
        }
    }

    /// The first position of `bag`, which may be one past the last bag.
    pub fn start(&self, bag: usize) -> usize {
        #[comptime]
        match &self.segments {
            Optional::Some(segments) => segments.start(bag),
            Optional::None => bag * self.size,
        }
    }

    /// The ids that the mean of `bag` divides by.
    pub fn size(&self, bag: usize) -> usize {
        self.padding.kept_before(self.start(bag + 1)) - self.padding.kept_before(self.start(bag))
    }

    /// `values` times the weight at `position`, if there are weights.
    pub fn weigh<A: Float, N: Size>(&self, position: usize, values: Vector<A, N>) -> Vector<A, N> {
        #[comptime]
        match &self.weights {
            Optional::Some(weights) => {
                values * Vector::new(A::cast_from(weights[position * self.weight_stride]))
            }
            Optional::None => values,
        }
    }
}
