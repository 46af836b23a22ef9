//! Everything about a bag of embeddings but its table and its ids.

use burn::tensor::{DType, Tensor};
use kindling_kernels::embedding::BagMode;

/// How [`embedding_bag_with`](super::embedding_bag_with) pools, and what it gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BagOptions {
    pub(super) weights: Option<Tensor<1>>,
    pub(super) mode: BagMode,
    pub(super) padding_id: Option<usize>,
    pub(super) dtype: Option<DType>,
}

impl BagOptions {
    /// Pools every id's row by `mode`, as [`embedding_bag`](super::embedding_bag) does.
    /// [`embedding_bag_with`](super::embedding_bag_with) has an example of each option.
    pub fn new(mode: BagMode) -> Self {
        Self {
            weights: None,
            mode,
            padding_id: None,
            dtype: None,
        }
    }

    /// Multiplies each id's row by that id's weight, as
    /// [`weighted_embedding_bag`](super::weighted_embedding_bag) does. The weights have the table's
    /// type.
    pub fn with_weights(mut self, weights: Tensor<1>) -> Self {
        self.weights = Some(weights);
        self
    }

    /// Leaves every occurrence of `id` out of its bag, as if it were not there. A mean does not
    /// count it, a bag of nothing else gives zeros, and its row and its weights have a gradient of 0.
    #[doc(alias = "padding_idx")]
    pub fn with_padding_id(mut self, id: usize) -> Self {
        self.padding_id = Some(id);
        self
    }

    /// Gives the result this type, which may be f16 or bf16 if the table is f32. The rows are pooled
    /// in f32 and rounded once, and the table's gradient is f32. So this starts a model's half
    /// activations without a copy of the table.
    pub fn with_dtype(mut self, dtype: DType) -> Self {
        self.dtype = Some(dtype);
        self
    }
}
