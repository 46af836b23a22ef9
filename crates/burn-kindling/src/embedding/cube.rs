use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{DType, cubecl::dtype_to_elem_type};
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use kindling_kernels::embedding::{self as kernels, BagMode, Hashing, Lookups, PooledGrad};

use super::backend::{BaggedIds, EmbeddingGradOps, EmbeddingOps, Pooled};
use crate::backend::cube::{LaunchContext, handle};
use crate::backend::optional::MaybeFloat;

const OP: &str = "embedding_bag";

impl BaggedIds<CubeBackend> {
    fn lookups(self, weights: Option<CubeTensor>) -> Lookups {
        let (ids, bags) = match self {
            Self::OfSize(ids, size) => (ids, kernels::Bags::OfSize(size)),
            Self::Ragged(ids, bounds) => (ids, kernels::Bags::Ragged(bounds.segments())),
        };
        Lookups {
            ids: handle(ids),
            bags,
            weights: weights.map(handle),
        }
    }
}

impl Pooled<CubeBackend> {
    fn with_grad(self, grad: CubeTensor) -> PooledGrad {
        let (mode, winners) = match self {
            Self::Evenly(mode) => (mode, None),
            Self::ToWinners(winners) => (BagMode::Max, Some(handle(winners))),
        };
        PooledGrad {
            grad: handle(grad),
            mode,
            winners,
        }
    }
}

impl EmbeddingOps for CubeBackend {
    fn embedding_bag(
        table: FloatTensor<Self>,
        ids: BaggedIds<Self>,
        weights: MaybeFloat<Self>,
        mode: BagMode,
    ) -> FloatTensor<Self> {
        let lookups = ids.lookups(weights.get());
        LaunchContext::of(OP, &table)
            .run(|on| kernels::embedding_bag(on, &handle(table), &lookups, mode))
    }

    fn hash_ids(keys: IntTensor<Self>, hashing: Hashing) -> IntTensor<Self> {
        LaunchContext::of("Ids::hashed", &keys)
            .run(|on| kernels::hash_ids(on, &handle(keys), hashing))
    }

    fn clamp_ids(ids: IntTensor<Self>, limit: usize) -> IntTensor<Self> {
        LaunchContext::of("Ids::from_tensor_on_device", &ids)
            .run(|on| kernels::clamp_ids(on, &handle(ids), limit))
    }
}

impl EmbeddingGradOps for CubeBackend {
    fn embedding_bag_with_indices(
        table: FloatTensor<Self>,
        ids: BaggedIds<Self>,
        weights: MaybeFloat<Self>,
        index: DType,
    ) -> (FloatTensor<Self>, IntTensor<Self>) {
        let (context, lookups) = (LaunchContext::of(OP, &table), ids.lookups(weights.get()));
        let index = dtype_to_elem_type(index);
        let (maxima, winners) = context
            .launch(|on| kernels::embedding_bag_with_indices(on, &handle(table), &lookups, index));
        (context.tensor(maxima), context.tensor(winners))
    }

    fn embedding_table_backward(
        grad: FloatTensor<Self>,
        pooled: Pooled<Self>,
        ids: BaggedIds<Self>,
        weights: MaybeFloat<Self>,
        rows: usize,
    ) -> FloatTensor<Self> {
        let (context, lookups) = (LaunchContext::of(OP, &grad), ids.lookups(weights.get()));
        context.run(|on| kernels::table_gradient(on, &pooled.with_grad(grad), &lookups, rows))
    }

    fn embedding_weights_backward(
        grad: FloatTensor<Self>,
        pooled: Pooled<Self>,
        ids: BaggedIds<Self>,
        table: FloatTensor<Self>,
    ) -> FloatTensor<Self> {
        let (context, pooled) = (LaunchContext::of(OP, &grad), pooled.with_grad(grad));
        context.run(|on| kernels::weights_gradient(on, &pooled, &ids.lookups(None), &handle(table)))
    }
}
