//! Tensors as lines along the sorted dim.

use cubecl::prelude::*;

use crate::launch::{
    Axis, Launcher, Layout, Optional, OptionalExpand, Order, TensorHandle, buffer, scratch,
};
use crate::primitives::segments::Boundaries;

/// Where a tensor's lines are. They are numbered in the row-major order of the other dims.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Lines {
    starts: Layout,
    step: usize,
}

impl Lines {
    pub fn arg(tensor: &TensorHandle, dim: usize) -> LinesLaunch {
        let others = (0..tensor.shape().len()).filter(|&other| other != dim);
        let starts = Axis::of(tensor, &Order(others.collect()));
        LinesLaunch::new(starts.arg(), tensor.strides()[dim])
    }
}

#[cube]
impl Lines {
    pub fn offset(&self, line: usize, position: usize) -> usize {
        self.starts.offset(line) + position * self.step
    }
}

/// The results of a sort, which are both row-major.
pub(super) struct Sorted {
    pub values: TensorHandle,
    pub indices: TensorHandle,
}

impl Sorted {
    pub fn new(launcher: &Launcher, shape: &[usize], dtype: ElemType, index: ElemType) -> Self {
        Self {
            values: scratch(launcher, shape, dtype),
            indices: scratch(launcher, shape, index),
        }
    }

    pub fn arg<E: Numeric, I: Int>(&self, dim: usize) -> ResultsLaunch<E, I> {
        let lines = Lines::arg(&self.values, dim);
        ResultsLaunch::new(buffer(&self.values), buffer(&self.indices), lines)
    }
}

/// [`Sorted`] on the device.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Results<E: Numeric, I: Int> {
    values: Box<[E]>,
    indices: Box<[I]>,
    lines: Lines,
}

#[cube]
impl<E: Numeric, I: Int> Results<E, I> {
    pub fn write(&mut self, line: usize, rank: usize, value: E, index: I) {
        let offset = self.lines.offset(line, rank);
        self.values[offset] = value;
        self.indices[offset] = index;
    }
}

/// What indices count from at `position` of a line.
#[cube]
pub(super) fn segment_start(segments: &Optional<Boundaries>, position: usize) -> usize {
    #[comptime]
    match segments {
        Optional::Some(segments) => segments.start(segments.id(position)),
        Optional::None => 0usize.runtime(),
    }
}
