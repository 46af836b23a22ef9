//! What both passes take.

use cubecl::prelude::Scalar;

use super::options::AttentionOptions;
use crate::launch::{KernelError, TensorHandle, check};
use crate::primitives::segments::DeviceSegments;

/// The arguments of a pass.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct AttentionInputs<'a> {
    /// The queries, `[query rows, heads, dim]`.
    pub q: &'a TensorHandle,
    /// The keys, `[key rows, key heads, dim]`.
    pub k: &'a TensorHandle,
    /// The values, `[key rows, key heads, value dim]`.
    pub v: &'a TensorHandle,
    /// The sequences of the queries.
    pub queries: &'a DeviceSegments,
    /// The sequences of the keys and values, if those are not the queries'.
    pub keys: Option<&'a DeviceSegments>,
    /// Two random f32 values, whose bits decide what is dropped. Without them, nothing is dropped.
    pub seed: Option<&'a TensorHandle>,
    /// The mask, the scale and the rest.
    pub options: AttentionOptions,
}

impl<'a> AttentionInputs<'a> {
    /// Self-attention within `segments`, with no seed.
    pub fn new(
        q: &'a TensorHandle,
        k: &'a TensorHandle,
        v: &'a TensorHandle,
        segments: &'a DeviceSegments,
        options: AttentionOptions,
    ) -> Self {
        Self {
            q,
            k,
            v,
            queries: segments,
            keys: None,
            seed: None,
            options,
        }
    }

    /// Checks them all, and gives the shape of the result.
    pub(super) fn check(&self) -> Result<[usize; 3], KernelError> {
        check::float("q", self.q)?;
        check::dtype("k", self.k, self.q.dtype)?;
        check::dtype("v", self.v, self.q.dtype)?;
        if let Some(seed) = self.seed {
            check::dtype("seed", seed, f32::elem_type_native())?;
            check::shape("seed", seed, &[2])?;
        }
        let shapes = [self.q, self.k, self.v].map(|tensor| &tensor.shape()[..]);
        let keys = self.keys.map(|keys| keys.counts);
        let shape = (self.options).output_shape(shapes, self.queries.counts, keys)?;
        check::elements(&shape).map(|_| shape)
    }

    /// Whether there is any score to compute.
    pub(super) fn has_scores(&self) -> bool {
        self.q.shape().num_elements() > 0 && self.k.shape().num_elements() > 0
    }

    pub(super) fn key_heads(&self) -> usize {
        self.k.shape()[1]
    }

    /// The query heads that share a key head.
    pub(super) fn group(&self) -> usize {
        self.q.shape()[1] / self.key_heads()
    }

    /// The dim of `q` and `k`, and that of `v`.
    pub(super) fn dims(&self) -> [usize; 2] {
        [self.k.shape()[2], self.v.shape()[2]]
    }
}
