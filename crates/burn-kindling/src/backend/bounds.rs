//! [`Segments`](crate::Segments) as an argument of a backend's op.

use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::tensor::IntTensor;
use burn::backend::{Backend, ExtensionType};
use kindling_kernels::ragged::SegmentCounts;

use super::burn;

/// A table of segments on the device, with the counts that describe it. Kernels trust the two to
/// agree, so only `Segments` makes one.
#[derive(Clone, ExtensionType)]
#[extension_type(fusion)]
pub(crate) struct Bounds<B: Backend> {
    pub table: IntTensor<B>,
    pub counts: SegmentCounts,
}

impl<B: Backend, C: CheckpointStrategy> Bounds<Autodiff<B, C>> {
    pub fn inner(self) -> Bounds<B> {
        let Self { table, counts } = self;
        Bounds { table, counts }
    }

    /// One copy for the forward closure, and one for the backward.
    pub fn for_both_passes(self) -> (Bounds<B>, Bounds<B>) {
        let inner = self.inner();
        (inner.clone(), inner)
    }
}

/// The [`Bounds`] of an op whose segments are optional.
#[derive(Clone, ExtensionType)]
#[extension_type(fusion)]
pub(crate) enum MaybeBounds<B: Backend> {
    Absent,
    Present(#[extension_type] Bounds<B>),
}

impl<B: Backend, C: CheckpointStrategy> MaybeBounds<Autodiff<B, C>> {
    pub fn inner(self) -> MaybeBounds<B> {
        match self {
            Self::Absent => MaybeBounds::Absent,
            Self::Present(bounds) => MaybeBounds::Present(bounds.inner()),
        }
    }
}
