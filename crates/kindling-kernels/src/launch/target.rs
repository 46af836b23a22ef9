//! Allocating outputs, and writing them a vector at a time.

use cubecl::prelude::*;
use cubecl::std::tensor::TensorHandle;
use cubecl::zspace::Shape;

use super::buffer::buffer;
use super::error::KernelError;
use super::launcher::{Grid, Launcher};
use super::layout::{Axis, Layout, Order};
use super::optional::{Optional, OptionalExpand};
use super::source::binds_as_vectors;

/// A new row-major tensor, for one kernel to pass to another.
pub(crate) fn scratch(launcher: &Launcher, shape: &[usize], dtype: ElemType) -> TensorHandle {
    Output::row_major(launcher, shape, dtype, 1).finish()
}

/// Zeros of `shape` to bind in place of `input`, if that has no elements. There may still be a
/// result to fill, but a runtime cannot bind an empty buffer.
pub(crate) fn stand_in(
    launcher: &Launcher,
    input: &TensorHandle,
    shape: &[usize],
) -> Result<Option<TensorHandle>, KernelError> {
    if input.shape().num_elements() > 0 {
        return Ok(None);
    }
    let zeros = Output::row_major(
        launcher,
        shape,
        input.dtype,
        launcher.vector_width(input.dtype),
    );
    zeros.clear(launcher)?;
    Ok(Some(zeros.tensor))
}

/// A result that a kernel is about to write.
pub(crate) struct Output {
    /// Its buffer is rounded up to whole vectors, so that kernels need no path for the tail.
    pub tensor: TensorHandle,
    axis: Axis,
    width: usize,
    spare_bytes: usize,
    in_place: bool,
}

impl Output {
    /// A new tensor that is dense in `order`, to be written in vectors of `width`.
    pub fn new(
        launcher: &Launcher,
        shape: &[usize],
        order: &Order,
        dtype: ElemType,
        width: usize,
    ) -> Self {
        let len: usize = shape.iter().product();
        let stored = len.next_multiple_of(width);
        let handle = launcher.client().empty(stored * dtype.size());
        let strides = order.dense_strides(shape);
        let tensor = TensorHandle::new(handle, Shape::from(shape), strides, dtype);
        Self {
            axis: Axis::of(&tensor, order),
            tensor,
            width,
            spare_bytes: (stored - len) * dtype.size(),
            in_place: false,
        }
    }

    /// A new row-major tensor.
    pub fn row_major(launcher: &Launcher, shape: &[usize], dtype: ElemType, width: usize) -> Self {
        Self::new(launcher, shape, &Order::logical(shape.len()), dtype, width)
    }

    /// A row-major tensor that has been allocated, to be written element by element.
    pub fn over(tensor: TensorHandle) -> Self {
        Self {
            axis: Axis::of(&tensor, &Order::logical(tensor.shape().len())),
            tensor,
            width: 1,
            spare_bytes: 0,
            in_place: false,
        }
    }

    /// Takes `input`'s buffer if nothing else can see it, or else a new one of its shape.
    /// `input` must be the kernel's first argument, as a `Strided` of the same order and width.
    pub fn reusing(launcher: &Launcher, input: &TensorHandle, order: &Order, width: usize) -> Self {
        let axis = Axis::of(input, order);
        if input.can_mut() && axis.is_injective() && binds_as_vectors(input, &axis, width) {
            Self {
                tensor: input.clone(),
                axis,
                width,
                spare_bytes: 0,
                in_place: true,
            }
        } else {
            Self::new(launcher, input.shape(), order, input.dtype, width)
        }
    }

    /// Fills a new output with zeros, for a kernel that writes only part of it.
    pub fn clear(&self, launcher: &Launcher) -> Result<(), KernelError> {
        let grid = self.grid(launcher, 1, [])?;
        // SAFETY: `Target` keeps every write within the output.
        unsafe {
            let (client, dtype) = (launcher.client(), self.tensor.dtype);
            clear::launch_unchecked(
                client,
                grid.count,
                grid.dim,
                grid.address,
                self.width,
                self.arg(),
                dtype,
            );
        }
        Ok(())
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn is_empty(&self) -> bool {
        self.axis.len() == 0
    }

    pub fn vectors(&self) -> usize {
        self.axis.len().div_ceil(self.width)
    }

    /// The grid in which each unit writes `items` vectors of this output.
    pub fn grid<'t>(
        &'t self,
        launcher: &Launcher,
        items: usize,
        inputs: impl IntoIterator<Item = &'t TensorHandle>,
    ) -> Result<Grid, KernelError> {
        let units = launcher.units();
        let cubes = self.vectors().div_ceil(units * items);
        launcher.grid(cubes, units, inputs.into_iter().chain([&self.tensor]))
    }

    pub fn arg<E: Scalar, N: Size>(&self) -> TargetLaunch<E, N> {
        let vectors = if self.in_place {
            BufferArg::alias(0, self.axis.len())
        } else {
            buffer(&self.tensor)
        };
        let layout = (!self.axis.is_dense()).then(|| self.axis.arg());
        TargetLaunch::new(vectors, layout, self.vectors())
    }

    pub fn finish(mut self) -> TensorHandle {
        if self.spare_bytes > 0 {
            self.tensor.handle = self.tensor.handle.offset_end(self.spare_bytes as u64);
        }
        self.tensor
    }
}

/// An [`Output`] on the device.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct Target<E: Scalar, N: Size> {
    vectors: Box<[Vector<E, N>]>,
    /// Present when writing over an input that has gaps.
    layout: Optional<Layout>,
    count: usize,
}

#[cube]
impl<E: Scalar, N: Size> Target<E, N> {
    pub fn vectors(&self) -> usize {
        self.count
    }

    /// Writes vector number `index`, unless it is past the end.
    pub fn write(&mut self, index: usize, value: Vector<E, N>) {
        if index < self.count {
            self.write_existing(index, value);
        }
    }

    /// As [`Self::write`], for a vector that is within the output. Nothing checks that it is.
    pub fn write_existing(&mut self, index: usize, value: Vector<E, N>) {
        let place = self.place(index);
        self.vectors[place] = value;
    }

    /// Which vector is this unit's `item`th of `items`. Neighbouring units take neighbouring ones.
    pub fn share(&self, item: usize, #[comptime] items: usize) -> usize {
        (CUBE_POS * items + item) * CUBE_DIM as usize + UNIT_POS as usize
    }

    /// Where this unit's `item`th vector starts, held within the output.
    pub fn position(&self, item: usize, #[comptime] items: usize) -> usize {
        self.share(item, items).min(self.count - 1) * N::value()
    }

    /// Writes this unit's share. Computing it all first keeps its loads in flight together.
    pub fn write_share(&mut self, values: &Array<Vector<E, N>>, #[comptime] items: usize) {
        #[unroll]
        for item in 0..items {
            let index = self.share(item, items);
            self.write(index, values[item]);
        }
    }

    fn place(&self, index: usize) -> usize {
        #[comptime]
        match &self.layout {
            Optional::Some(layout) => layout.offset(index * N::value()) / N::value(),
            Optional::None => index,
        }
    }
}

#[cube]
impl<E: Numeric, N: Size> Target<E, N> {
    /// Adds to a vector that this unit has written, unless it is past the end.
    pub fn accumulate(&mut self, index: usize, term: Vector<E, N>) {
        if index < self.count {
            let place = self.place(index);
            self.vectors[place] += term;
        }
    }
}

/// Writes vector number `index` of an output that may be absent.
#[cube]
pub(crate) fn write_any<E: Numeric, A: Numeric, N: Size>(
    output: &mut Optional<Target<E, N>>,
    index: usize,
    value: Vector<A, N>,
) {
    #[comptime]
    if let Optional::Some(output) = output {
        output.write(index, Vector::cast_from(value));
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn clear<E: Numeric, N: Size>(out: &mut Target<E, N>, #[define(E)] _dtype: ElemType) {
    let index = out.share(0usize, 1usize);
    out.write(index, Vector::new(E::from_int(0)));
}
