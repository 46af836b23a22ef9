//! What the kernels of one pass share.

use super::plan::Plan;
use crate::launch::{Launcher, TensorHandle, accumulator};
use crate::primitives::segments::DeviceSegments;

pub(super) struct Pass<'a> {
    pub launcher: &'a Launcher<'a>,
    pub plan: Plan,
    pub x: &'a TensorHandle,
    /// The incoming gradient, if it has a row for each of `x`.
    pub grad: Option<&'a TensorHandle>,
    /// The incoming gradient, if it has a row for each segment.
    pub segment_grad: Option<&'a TensorHandle>,
    pub segments: &'a DeviceSegments,
    /// Each chunk's totals, if any segment might be cut.
    pub workspace: Option<TensorHandle>,
}

impl Pass<'_> {
    pub fn tensors(&self) -> impl Iterator<Item = &TensorHandle> {
        [self.x, &self.segments.table]
            .into_iter()
            .chain(&self.workspace)
            .chain(self.grad)
            .chain(self.segment_grad)
    }

    /// The storage and accumulator types.
    pub fn types(&self) -> [cubecl::ir::ElemType; 2] {
        [self.x.dtype, accumulator(self.x.dtype)]
    }
}
