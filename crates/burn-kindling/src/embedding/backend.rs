use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{Backend, DType, ExtensionType, Shape, TensorMetadata, backend_extension};
use kindling_kernels::embedding::{BagMode, Hashing};

use crate::backend::autodiff::{Node, narrowest_index};
use crate::backend::bounds::Bounds;
use crate::backend::burn;
use crate::backend::optional::MaybeFloat;

/// Ids, and either the size of their bags or the bags' bounds.
#[derive(Clone, ExtensionType)]
#[extension_type(fusion)]
pub(super) enum BaggedIds<B: Backend> {
    OfSize(IntTensor<B>, usize),
    Ragged(IntTensor<B>, #[extension_type] Bounds<B>),
}

impl<B: Backend> BaggedIds<B> {
    fn largest_bag(&self) -> usize {
        match self {
            Self::OfSize(_, size) => *size,
            Self::Ragged(_, bounds) => bounds.counts.longest(),
        }
    }
}

impl<B: Backend, C: CheckpointStrategy> BaggedIds<Autodiff<B, C>> {
    fn inner(self) -> BaggedIds<B> {
        match self {
            Self::OfSize(ids, size) => BaggedIds::OfSize(ids, size),
            Self::Ragged(ids, bounds) => BaggedIds::Ragged(ids, bounds.inner()),
        }
    }
}

impl BaggedIdsMetadata {
    fn lookups(&self) -> usize {
        let (Self::OfSize(ids, ..) | Self::Ragged(ids, ..)) = self;
        ids.shape[0]
    }

    fn pooled_shape(&self, table: &[usize]) -> Shape {
        let bags = match self {
            Self::OfSize(_, size) => self.lookups() / size,
            Self::Ragged(_, bounds) => bounds.counts.segments(),
        };
        Shape::new([bags, table[1]])
    }
}

/// What a call pools, and the type of its result.
#[derive(Clone, Copy, Debug)]
pub(super) struct BagSpec {
    pub mode: BagMode,
    pub padding_id: Option<usize>,
    pub dtype: DType,
}

/// How the forward pass pooled, with all that backward needs to undo it.
#[derive(Clone, Debug, ExtensionType)]
#[extension_type(fusion)]
pub(super) enum Pooled<B: Backend> {
    Evenly(BagMode),
    ToWinners(IntTensor<B>),
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait EmbeddingOps: Backend {
    #[fusion(meta = |table, ids, _weights, spec| TensorSpec::new(ids.pooled_shape(&table.shape), spec.dtype))]
    fn embedding_bag(
        table: FloatTensor<Self>,
        #[extension_type] ids: BaggedIds<Self>,
        #[extension_type] weights: MaybeFloat<Self>,
        spec: BagSpec,
    ) -> FloatTensor<Self>;

    #[fusion(meta = |keys, hashing| {
        TensorSpec::new(Shape::new([keys.shape.num_elements() * hashing.hashes]), DType::I32)
    })]
    fn hash_ids(keys: IntTensor<Self>, hashing: Hashing) -> IntTensor<Self>;

    #[fusion(meta = |ids, _limit| TensorSpec::new(ids.shape.clone(), DType::I32))]
    fn clamp_ids(ids: IntTensor<Self>, limit: usize) -> IntTensor<Self>;
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait EmbeddingGradOps: Backend {
    #[fusion(meta = |table, ids, _weights, spec, index| {
        let shape = ids.pooled_shape(&table.shape);
        (TensorSpec::new(shape.clone(), spec.dtype), TensorSpec::new(shape, *index))
    })]
    fn embedding_bag_with_indices(
        table: FloatTensor<Self>,
        #[extension_type] ids: BaggedIds<Self>,
        #[extension_type] weights: MaybeFloat<Self>,
        spec: BagSpec,
        index: DType,
    ) -> (FloatTensor<Self>, IntTensor<Self>);

    #[fusion(meta = |grad, _pooled, _ids, _weights, _padding_id, rows, dtype| TensorSpec::new(Shape::new([*rows, grad.shape[1]]), *dtype))]
    fn embedding_table_backward(
        grad: FloatTensor<Self>,
        #[extension_type] pooled: Pooled<Self>,
        #[extension_type] ids: BaggedIds<Self>,
        #[extension_type] weights: MaybeFloat<Self>,
        padding_id: Option<usize>,
        rows: usize,
        dtype: DType,
    ) -> FloatTensor<Self>;

    #[fusion(dtype = table, shape = Shape::new([ids.lookups()]))]
    fn embedding_weights_backward(
        grad: FloatTensor<Self>,
        #[extension_type] pooled: Pooled<Self>,
        #[extension_type] ids: BaggedIds<Self>,
        table: FloatTensor<Self>,
        padding_id: Option<usize>,
    ) -> FloatTensor<Self>;
}

impl<B: EmbeddingOps + EmbeddingGradOps, C: CheckpointStrategy> EmbeddingOps for Autodiff<B, C> {
    fn embedding_bag(
        table: FloatTensor<Self>,
        ids: BaggedIds<Self>,
        weights: MaybeFloat<Self>,
        spec: BagSpec,
    ) -> FloatTensor<Self> {
        let (rows, dtype, device) = (table.shape()[0], table.dtype(), table.device());
        let BagSpec {
            mode, padding_id, ..
        } = spec;
        let ids = ids.inner();
        let kept_ids = ids.clone();
        let node = Node::<B, C, 2, _>::with_optional([table], [weights.get()]);
        let [for_table, for_weights] = node.tracked();
        // Each gradient reads only the other input.
        let (pooled, _) = node.keeping([for_weights, for_table]).retained_with(
            |([table], [weights])| {
                let weights = MaybeFloat::new(weights);
                if mode == BagMode::Max && (for_table || for_weights) {
                    let index = narrowest_index::<B>(&device, ids.largest_bag());
                    let (maxima, winners) =
                        B::embedding_bag_with_indices(table, ids, weights, spec, index);
                    (maxima, Pooled::<B>::ToWinners(winners))
                } else {
                    let pooled = B::embedding_bag(table, ids, weights, spec);
                    (pooled, Pooled::Evenly(mode))
                }
            },
            move |pass| {
                let [table, weights] = pass.inputs;
                let weights_grad = table.map(|table| {
                    let (grad, pooled) = (pass.grad.clone(), pass.saved.clone());
                    B::embedding_weights_backward(grad, pooled, kept_ids.clone(), table, padding_id)
                });
                let table_grad = for_table.then(|| {
                    let weights = MaybeFloat::new(weights);
                    B::embedding_table_backward(
                        pass.grad, pass.saved, kept_ids, weights, padding_id, rows, dtype,
                    )
                });
                [table_grad, weights_grad]
            },
        );
        pooled
    }

    fn hash_ids(keys: IntTensor<Self>, hashing: Hashing) -> IntTensor<Self> {
        B::hash_ids(keys, hashing)
    }

    fn clamp_ids(ids: IntTensor<Self>, limit: usize) -> IntTensor<Self> {
        B::clamp_ids(ids, limit)
    }
}
