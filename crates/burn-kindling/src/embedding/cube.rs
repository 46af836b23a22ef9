use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{DType, cubecl::dtype_to_elem_type};
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use kindling_kernels::embedding::{self as kernels, BagMode, Hashing, Lookups, PooledGrad};

use super::backend::{BagSpec, BaggedIds, EmbeddingGradOps, EmbeddingOps, Pooled};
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

fn pool(
    table: CubeTensor,
    ids: BaggedIds<CubeBackend>,
    weights: MaybeFloat<CubeBackend>,
    spec: BagSpec,
    index: Option<DType>,
) -> (CubeTensor, Option<CubeTensor>) {
    let (context, lookups) = (LaunchContext::of(OP, &table), ids.lookups(weights.get()));
    let (dtype, index) = (
        dtype_to_elem_type(spec.dtype),
        index.map(dtype_to_elem_type),
    );
    let (pooled, winners) = context.launch(|on| {
        kernels::embedding_bag_with(
            on,
            &handle(table),
            &lookups,
            spec.mode,
            spec.padding_id,
            dtype,
            index,
        )
    });
    (
        context.tensor(pooled),
        winners.map(|winners| context.tensor(winners)),
    )
}

impl EmbeddingOps for CubeBackend {
    fn embedding_bag(
        table: FloatTensor<Self>,
        ids: BaggedIds<Self>,
        weights: MaybeFloat<Self>,
        spec: BagSpec,
    ) -> FloatTensor<Self> {
        pool(table, ids, weights, spec, None).0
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
        spec: BagSpec,
        index: DType,
    ) -> (FloatTensor<Self>, IntTensor<Self>) {
        let (maxima, winners) = pool(table, ids, weights, spec, Some(index));
        (maxima, winners.expect("winners were asked for"))
    }

    fn embedding_table_backward(
        grad: FloatTensor<Self>,
        pooled: Pooled<Self>,
        ids: BaggedIds<Self>,
        weights: MaybeFloat<Self>,
        padding_id: Option<usize>,
        rows: usize,
        dtype: DType,
    ) -> FloatTensor<Self> {
        let (context, lookups) = (LaunchContext::of(OP, &grad), ids.lookups(weights.get()));
        let (pooled, dtype) = (pooled.with_grad(grad), dtype_to_elem_type(dtype));
        context
            .run(|on| kernels::table_gradient_with(on, &pooled, &lookups, rows, dtype, padding_id))
    }

    fn embedding_weights_backward(
        grad: FloatTensor<Self>,
        pooled: Pooled<Self>,
        ids: BaggedIds<Self>,
        table: FloatTensor<Self>,
        padding_id: Option<usize>,
    ) -> FloatTensor<Self> {
        let (context, pooled) = (LaunchContext::of(OP, &grad), pooled.with_grad(grad));
        let (lookups, table) = (ids.lookups(None), handle(table));
        context.run(|on| kernels::weights_gradient_with(on, &pooled, &lookups, &table, padding_id))
    }
}
