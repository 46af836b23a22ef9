//! From a position in a walk over some dims to an offset in a buffer.

use std::cmp::Reverse;

use cubecl::prelude::*;
use cubecl::std::FastDivmod;
use cubecl::std::tensor::TensorHandle;
use cubecl::zspace::{SmallVec, Strides};

/// Some of a tensor's dims, outermost first, to be walked as one row-major sequence.
#[derive(Clone, Debug)]
pub(crate) struct Order(pub SmallVec<[usize; 6]>);

impl Order {
    /// All dims, as they are numbered.
    pub fn logical(rank: usize) -> Self {
        Self((0..rank).collect())
    }

    /// All dims, in the order that reads `tensor`'s buffer front to back.
    pub fn of_memory(tensor: &TensorHandle) -> Self {
        let mut order = Self::logical(tensor.shape().len());
        let (shape, strides) = (tensor.shape(), tensor.strides());
        // A dim that does not move through memory says nothing about the order, so it stays put.
        let moves = |dim: &usize| shape[*dim] > 1 && strides[*dim] > 0;
        let mut moving: SmallVec<[usize; 6]> = order.0.iter().copied().filter(moves).collect();
        moving.sort_by_key(|&dim| Reverse(strides[dim]));
        for (place, dim) in order.0.iter_mut().filter(|dim| moves(dim)).zip(moving) {
            *place = dim;
        }
        order
    }

    /// The order `[outer, middle, inner]` that is closest to this one, and the size of `inner`.
    pub fn around(&self, middle: &[usize], shape: &[usize]) -> (Self, usize) {
        let innermost = middle.iter().rfind(|&&dim| shape[dim] > 1);
        let cut = self.0.iter().position(|dim| Some(dim) == innermost);
        let (outer, inner) = self.0.split_at(cut.unwrap_or(self.0.len()));
        let is_other = |dim: &&usize| !middle.contains(dim);
        let (outer, inner) = (outer.iter().filter(is_other), inner.iter().filter(is_other));
        let size = inner.clone().map(|&dim| shape[dim]).product();
        (
            Self(outer.chain(middle).chain(inner).copied().collect()),
            size,
        )
    }

    /// The strides of a tensor that is dense when walked in this order, which holds all its dims.
    pub fn dense_strides(&self, shape: &[usize]) -> Strides {
        let mut strides = Strides::new(shape);
        let mut step = 1;
        for &dim in self.0.iter().rev() {
            strides[dim] = step;
            step *= shape[dim];
        }
        strides
    }
}

/// Dims seen as one axis, merged wherever memory allows, so that indexing divides the least.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    /// Sizes and strides, innermost first; never empty.
    dims: SmallVec<[(usize, usize); 4]>,
}

impl Axis {
    /// Takes sizes and strides, outermost first.
    pub fn new(dims: impl DoubleEndedIterator<Item = (usize, usize)>) -> Self {
        let mut merged: SmallVec<[(usize, usize); 4]> = SmallVec::new();
        for (size, stride) in dims.rev().filter(|&(size, _)| size != 1) {
            match merged.last_mut() {
                Some(inner) if inner.0 * inner.1 == stride => inner.0 *= size,
                _ => merged.push((size, stride)),
            }
        }
        if merged.is_empty() {
            merged.push((1, 1));
        }
        Self { dims: merged }
    }

    pub fn of(tensor: &TensorHandle, order: &Order) -> Self {
        let (shape, strides) = (tensor.shape(), tensor.strides());
        Self::new(order.0.iter().map(|&dim| (shape[dim], strides[dim])))
    }

    pub fn len(&self) -> usize {
        self.dims.iter().map(|&(size, _)| size).product()
    }

    /// The size of the innermost dim.
    pub fn run(&self) -> usize {
        self.dims[0].0
    }

    /// The stride of the innermost dim.
    pub fn step(&self) -> usize {
        self.dims[0].1
    }

    /// The stride from one run to the next, if one stride serves them all.
    pub fn pitch(&self) -> Option<usize> {
        match self.dims[1..] {
            [] => Some(0),
            [(_, stride)] => Some(stride),
            _ => None,
        }
    }

    pub fn is_dense(&self) -> bool {
        self.dims.len() == 1 && self.step() == 1
    }

    /// Whether each aligned group of `width` positions is one aligned vector in memory.
    pub fn holds_vectors(&self, width: usize) -> bool {
        let aligned = self.dims[1..].iter().all(|(_, stride)| stride % width == 0);
        width == 1 || (self.step() == 1 && self.run() % width == 0 && aligned)
    }

    /// Whether no two positions share an offset, judged for an axis in memory order.
    pub fn is_injective(&self) -> bool {
        let mut span = 0;
        self.dims.iter().all(|&(size, stride)| {
            let clear = stride > span;
            span += size.saturating_sub(1) * stride;
            clear
        })
    }

    pub fn arg(&self) -> LayoutLaunch {
        let (mut sizes, mut strides) = (SequenceArg::new(), SequenceArg::new());
        for &(size, _) in &self.dims[..self.dims.len() - 1] {
            sizes.push(size);
        }
        for &(_, stride) in &self.dims {
            strides.push(stride);
        }
        LayoutLaunch::new(sizes, strides, self.run())
    }
}

/// An [`Axis`] on the device. Only its number of dims is comptime.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct Layout {
    /// The outermost size is not needed.
    sizes: Sequence<FastDivmod<usize>>,
    strides: Sequence<usize>,
    run: usize,
}

#[cube]
impl Layout {
    pub fn offset(&self, position: usize) -> usize {
        let inner_dims = self.sizes.len();
        let mut rest = position;
        let mut offset = 0usize;
        #[unroll]
        for dim in 0..inner_dims {
            let (outer, index) = self.sizes[dim].div_mod(rest);
            offset += index * self.strides[dim];
            rest = outer;
        }
        offset + rest * self.strides[inner_dims]
    }

    /// The positions from this one to the end of the innermost dim.
    pub fn left_in_run(&self, position: usize) -> usize {
        let inner_dims = self.sizes.len();
        self.run
            - if comptime!(inner_dims > 0) {
                self.sizes[0].modulo(position)
            } else {
                position
            }
    }

    /// The stride of the innermost dim.
    pub fn step(&self) -> usize {
        self.strides[0]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn axis(dims: &[(usize, usize)]) -> Axis {
        Axis::new(dims.iter().copied())
    }

    #[test]
    fn dense_dims_merge_across_unit_dims() {
        assert_eq!(axis(&[(2, 12), (1, 99), (3, 4), (4, 1)]), axis(&[(24, 1)]));
    }

    #[test]
    fn every_outer_stride_must_be_aligned_for_vectors() {
        assert!(axis(&[(2, 64), (3, 16), (8, 1)]).holds_vectors(4));
        assert!(!axis(&[(2, 66), (3, 16), (8, 1)]).holds_vectors(4));
    }

    #[test]
    fn expanded_and_overlapping_axes_are_not_injective() {
        assert!(axis(&[(3, 8), (5, 1)]).is_injective());
        assert!(!axis(&[(3, 0), (5, 1)]).is_injective());
        assert!(!axis(&[(3, 4), (5, 1)]).is_injective());
    }
}
