//! Reading vectors from inputs of any strides.

use cubecl::prelude::*;
use cubecl::std::tensor::TensorHandle;

use super::buffer::buffer;
use super::layout::{Axis, Layout, Order};
use super::optional::{Optional, OptionalExpand};

/// An input buffer, bound as vectors where its layout allows and as scalars where it does not.
/// Kernels see vectors either way, so one awkward operand does not narrow the others.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct Source<E: Scalar, N: Size> {
    pub vectors: Optional<Box<[Vector<E, N>]>>,
    pub scalars: Optional<Box<[E]>>,
}

/// Whether the buffer starts on a vector boundary; a slice of another tensor may not.
pub(crate) fn starts_aligned(tensor: &TensorHandle, width: usize) -> bool {
    tensor.handle.offset_start.unwrap_or(0) as usize % (width * tensor.dtype.size()) == 0
}

impl<E: Scalar, N: Size> Source<E, N> {
    /// `contiguous` promises that every run asked for is an aligned vector of `width` elements.
    pub fn arg(tensor: &TensorHandle, width: usize, contiguous: bool) -> SourceLaunch<E, N> {
        let vectors = contiguous && starts_aligned(tensor, width);
        Self::bind(tensor, vectors, !vectors)
    }

    fn bind(tensor: &TensorHandle, vectors: bool, scalars: bool) -> SourceLaunch<E, N> {
        SourceLaunch::new(
            vectors.then(|| buffer(tensor)),
            scalars.then(|| buffer(tensor)),
        )
    }
}

#[cube]
impl<E: Scalar, N: Size> Source<E, N> {
    /// `N` elements that lie `step` apart, from `offset` on.
    pub fn run(&self, offset: usize, step: usize) -> Vector<E, N> {
        #[comptime]
        match &self.vectors {
            Optional::Some(vectors) => vectors[offset / N::value()],
            Optional::None => {
                let mut run = Vector::<E, N>::empty();
                #[unroll]
                for lane in 0..N::value() {
                    run.insert(lane, self.element(offset + lane * step));
                }
                run
            }
        }
    }

    /// Vector number `index` of the buffer.
    fn dense(&self, index: usize) -> Vector<E, N> {
        #[comptime]
        match &self.vectors {
            Optional::Some(vectors) => vectors[index],
            Optional::None => self.run(index * N::value(), 1usize),
        }
    }

    pub fn element(&self, offset: usize) -> E {
        #[comptime]
        match &self.scalars {
            Optional::Some(scalars) => scalars[offset],
            Optional::None => {
                // Selecting keeps the vector in registers, which a run-time index would not.
                let vector = self.run(offset, 1usize);
                let mut element = vector.extract(0usize);
                #[unroll]
                for lane in 1..N::value() {
                    element = select(offset % N::value() == lane, vector.extract(lane), element);
                }
                element
            }
        }
    }
}

/// How the `N` positions of one read lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Spacing {
    /// Side by side, in a tensor that is one dense run of whole vectors.
    Dense,
    /// Evenly, along the innermost dim.
    Even,
    /// At one offset: the innermost dim is broadcast.
    Repeated,
    /// At two offsets at most: the innermost dim is broadcast, and is not whole vectors.
    RepeatedTwice,
    /// Side by side, except that the last read is cut short.
    DenseWithTail,
    /// Across the ends of rows.
    Scattered,
}

/// A whole tensor, read as one sequence.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct Strided<E: Scalar, N: Size> {
    pub source: Source<E, N>,
    /// Absent where the tensor is one dense run. Every argument costs the host time at each launch.
    layout: Optional<Layout>,
    len: usize,
    #[cube(comptime)]
    spacing: Spacing,
}

impl<E: Scalar, N: Size> Strided<E, N> {
    pub fn row_major(tensor: &TensorHandle, width: usize) -> StridedLaunch<E, N> {
        Self::arg(tensor, &Order::logical(tensor.shape().len()), width)
    }

    pub fn arg(tensor: &TensorHandle, order: &Order, width: usize) -> StridedLaunch<E, N> {
        Self::along(tensor, &Axis::of(tensor, order), width)
    }

    /// The buffer of `twin`, if [`Self::vector_of`] can read it in the layout of `tensor`.
    pub fn twin(
        tensor: &TensorHandle,
        twin: &TensorHandle,
        order: &Order,
        width: usize,
    ) -> Option<SourceLaunch<E, N>> {
        let axis = Axis::of(twin, order);
        let alike = axis == Axis::of(tensor, order)
            && starts_aligned(tensor, width) == starts_aligned(twin, width);
        alike.then(|| Self::along(twin, &axis, width).source)
    }

    fn along(tensor: &TensorHandle, axis: &Axis, width: usize) -> StridedLaunch<E, N> {
        let (source, spacing) = if axis.run() % width != 0 {
            if axis.is_dense() && axis.len() > width && starts_aligned(tensor, width) {
                (Source::bind(tensor, true, true), Spacing::DenseWithTail)
            } else if axis.step() == 0 && axis.run() > width {
                (Source::bind(tensor, false, true), Spacing::RepeatedTwice)
            } else {
                (Source::bind(tensor, false, true), Spacing::Scattered)
            }
        } else if axis.step() == 0 {
            (Source::bind(tensor, false, true), Spacing::Repeated)
        } else {
            let source = Source::arg(tensor, width, axis.holds_vectors(width));
            (
                source,
                if axis.is_dense() {
                    Spacing::Dense
                } else {
                    Spacing::Even
                },
            )
        };
        let layout = (!axis.is_dense()).then(|| axis.arg());
        StridedLaunch::new(source, layout, axis.len(), spacing)
    }
}

/// Whether [`Strided`] binds `tensor` as vectors alone, as writing over it requires.
pub(super) fn binds_as_vectors(tensor: &TensorHandle, axis: &Axis, width: usize) -> bool {
    axis.holds_vectors(width) && starts_aligned(tensor, width)
}

#[cube]
impl<E: Scalar, N: Size> Strided<E, N> {
    /// Vector number `index` of the sequence. Whatever lies past the end reads as some element
    /// within it, so callers load without branching and guard only what they keep.
    pub fn vector(&self, index: usize) -> Vector<E, N> {
        self.vector_of(&self.source, index)
    }

    /// As [`Self::vector`], for one that starts within the sequence. Nothing checks that it does.
    pub fn existing_vector(&self, index: usize) -> Vector<E, N> {
        self.read(&self.source, index)
    }

    /// As [`Self::vector`], from any buffer with this layout. Two such share their arithmetic.
    pub fn vector_of(&self, source: &Source<E, N>, index: usize) -> Vector<E, N> {
        self.read(source, index.min((self.len - 1) / N::value()))
    }

    /// The element at `position`, or the last one if that is past the end.
    pub fn element(&self, position: usize) -> E {
        self.source.element(self.offset(position))
    }

    fn read(&self, source: &Source<E, N>, index: usize) -> Vector<E, N> {
        let position = index * N::value();
        match comptime!(self.spacing) {
            Spacing::Dense => source.dense(index),
            Spacing::Even => {
                let layout = self.layout.unwrap();
                source.run(layout.offset(position), layout.step())
            }
            Spacing::Repeated => Vector::new(source.element(self.offset(position))),
            Spacing::RepeatedTwice => {
                let layout = self.layout.unwrap();
                let first = source.element(layout.offset(position));
                let last = source.element(self.offset(position + N::value() - 1));
                let first_lanes = layout.left_in_run(position);
                let mut lanes = Vector::<E, N>::empty();
                #[unroll]
                for lane in 0..N::value() {
                    lanes.insert(lane, select(lane < first_lanes, first, last));
                }
                lanes
            }
            Spacing::DenseWithTail => {
                if position + N::value() <= self.len {
                    source.run(position, 1usize)
                } else {
                    self.gather(source, position)
                }
            }
            Spacing::Scattered => self.gather(source, position),
        }
    }

    /// Where the element at `position` is in the buffer, or the last one if that is past the end.
    pub fn offset(&self, position: usize) -> usize {
        let within = position.min(self.len - 1);
        #[comptime]
        match &self.layout {
            Optional::Some(layout) => layout.offset(within),
            Optional::None => within,
        }
    }

    fn gather(&self, source: &Source<E, N>, position: usize) -> Vector<E, N> {
        let mut gathered = Vector::<E, N>::empty();
        #[unroll]
        for lane in 0..N::value() {
            gathered.insert(lane, source.element(self.offset(position + lane)));
        }
        gathered
    }
}

/// Vector number `index` of an operand, or `absent` in every lane if there is no such operand.
#[cube]
pub(crate) fn read_or<E: Numeric, A: Numeric, N: Size>(
    operand: &Optional<Strided<E, N>>,
    index: usize,
    absent: A,
) -> Vector<A, N> {
    #[comptime]
    match operand {
        Optional::Some(operand) => Vector::cast_from(operand.vector(index)),
        Optional::None => Vector::new(absent),
    }
}
