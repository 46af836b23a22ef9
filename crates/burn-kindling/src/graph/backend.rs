use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{Backend, DType, ExtensionType, Shape, TensorMetadata, backend_extension};
use kindling_kernels::graph::{End, GraphCounts};

use crate::Pooling;
use crate::backend::autodiff::Node;
use crate::backend::burn;

/// A graph's table on the device, with the counts that describe it. Kernels trust the two to agree,
/// so only this module's parent makes one.
#[derive(Clone, ExtensionType)]
#[extension_type(fusion)]
pub(super) struct Adjacency<B: Backend> {
    pub table: IntTensor<B>,
    pub counts: GraphCounts,
}

impl<B: Backend, C: CheckpointStrategy> Adjacency<Autodiff<B, C>> {
    /// One copy for the forward closure, and one for the backward.
    fn for_both_passes(self) -> (Adjacency<B>, Adjacency<B>) {
        let Self { table, counts } = self;
        let inner = Adjacency::<B> { table, counts };
        (inner.clone(), inner)
    }
}

/// How the forward pass pooled, with all that backward needs to undo it.
#[derive(Clone, Debug, ExtensionType)]
#[extension_type(fusion)]
pub(super) enum Pooled<B: Backend> {
    Evenly(Pooling),
    ToWinners(IntTensor<B>, Pooling),
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait GraphOps: Backend {
    #[fusion(meta = |_sources, _targets, counts| TensorSpec::new(Shape::new([counts.words()]), DType::I32))]
    fn table_of_edges(
        sources: IntTensor<Self>,
        targets: IntTensor<Self>,
        counts: GraphCounts,
    ) -> IntTensor<Self>;

    #[fusion(meta = |_groups, counts| TensorSpec::new(Shape::new([counts.words()]), DType::I32))]
    fn table_of_groups(groups: IntTensor<Self>, counts: GraphCounts) -> IntTensor<Self>;

    #[fusion(meta = |x, graph, _pooling| TensorSpec::new(Shape::new([graph.counts.targets, x.shape[1]]), x.dtype))]
    fn aggregate(
        x: FloatTensor<Self>,
        #[extension_type] graph: Adjacency<Self>,
        pooling: Pooling,
    ) -> FloatTensor<Self>;

    #[fusion(meta = |x, _weights, graph, into| {
        TensorSpec::new(Shape::new([graph.counts.nodes(*into), x.shape[1], x.shape[2]]), x.dtype)
    })]
    fn weighted_aggregate(
        x: FloatTensor<Self>,
        weights: FloatTensor<Self>,
        #[extension_type] graph: Adjacency<Self>,
        into: End,
    ) -> FloatTensor<Self>;

    #[fusion(meta = |scores, _graph| TensorSpec::new(scores.shape.clone(), scores.dtype))]
    fn edge_softmax(
        scores: FloatTensor<Self>,
        #[extension_type] graph: Adjacency<Self>,
    ) -> FloatTensor<Self>;

    #[fusion(meta = |source, _target, graph, dtype| TensorSpec::new(Shape::new([graph.counts.edges, source.shape[1]]), *dtype))]
    fn edge_dot(
        source: FloatTensor<Self>,
        target: FloatTensor<Self>,
        #[extension_type] graph: Adjacency<Self>,
        dtype: DType,
    ) -> FloatTensor<Self>;
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait GraphGradOps: Backend {
    #[fusion(meta = |x, graph, _pooling| {
        let shape = Shape::new([graph.counts.targets, x.shape[1]]);
        (TensorSpec::new(shape.clone(), x.dtype), TensorSpec::new(shape, DType::U32))
    })]
    fn aggregate_with_winners(
        x: FloatTensor<Self>,
        #[extension_type] graph: Adjacency<Self>,
        pooling: Pooling,
    ) -> (FloatTensor<Self>, IntTensor<Self>);

    #[fusion(meta = |grad, _pooled, graph| TensorSpec::new(Shape::new([graph.counts.sources, grad.shape[1]]), grad.dtype))]
    fn aggregate_backward(
        grad: FloatTensor<Self>,
        #[extension_type] pooled: Pooled<Self>,
        #[extension_type] graph: Adjacency<Self>,
    ) -> FloatTensor<Self>;

    #[fusion(meta = |shares, _grad, _graph| TensorSpec::new(shares.shape.clone(), shares.dtype))]
    fn edge_softmax_backward(
        shares: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        #[extension_type] graph: Adjacency<Self>,
    ) -> FloatTensor<Self>;
}

impl<B: GraphOps + GraphGradOps, C: CheckpointStrategy> GraphOps for Autodiff<B, C> {
    fn table_of_edges(
        sources: IntTensor<Self>,
        targets: IntTensor<Self>,
        counts: GraphCounts,
    ) -> IntTensor<Self> {
        B::table_of_edges(sources, targets, counts)
    }

    fn table_of_groups(groups: IntTensor<Self>, counts: GraphCounts) -> IntTensor<Self> {
        B::table_of_groups(groups, counts)
    }

    fn aggregate(
        x: FloatTensor<Self>,
        graph: Adjacency<Self>,
        pooling: Pooling,
    ) -> FloatTensor<Self> {
        let (graph, kept) = graph.for_both_passes();
        let node = Node::<B, C, 1>::new([x]);
        let [tracked] = node.tracked();
        let (pooled, _) = node.retained_with(
            |[x]| {
                if tracked && pooling.has_winner() {
                    let (pooled, winners) = B::aggregate_with_winners(x, graph, pooling);
                    (pooled, Pooled::<B>::ToWinners(winners, pooling))
                } else {
                    (B::aggregate(x, graph, pooling), Pooled::Evenly(pooling))
                }
            },
            move |pass| [Some(B::aggregate_backward(pass.grad, pass.saved, kept))],
        );
        pooled
    }

    fn weighted_aggregate(
        x: FloatTensor<Self>,
        weights: FloatTensor<Self>,
        graph: Adjacency<Self>,
        into: End,
    ) -> FloatTensor<Self> {
        let ((graph, kept), dtype) = (graph.for_both_passes(), weights.dtype());
        let node = Node::<B, C, 2>::new([x, weights]);
        let [for_x, for_weights] = node.tracked();
        // Each gradient reads only the other input.
        node.keeping([for_weights, for_x]).retained(
            |[x, weights]| B::weighted_aggregate(x, weights, graph, into),
            move |pass| {
                let ([x, weights], grad) = (pass.inputs, pass.grad);
                let of_weights = x.map(|x| match into {
                    End::Target => B::edge_dot(x, grad.clone(), kept.clone(), dtype),
                    End::Source => B::edge_dot(grad.clone(), x, kept.clone(), dtype),
                });
                let of_x = weights.map(|it| B::weighted_aggregate(grad, it, kept, into.opposite()));
                [of_x, of_weights]
            },
        )
    }

    fn edge_softmax(scores: FloatTensor<Self>, graph: Adjacency<Self>) -> FloatTensor<Self> {
        let (graph, kept) = graph.for_both_passes();
        let (shares, _) = Node::<B, C, 1>::new([scores]).retained_with(
            |[scores]| {
                let shares = B::edge_softmax(scores, graph);
                (shares.clone(), shares)
            },
            move |pass| [Some(B::edge_softmax_backward(pass.saved, pass.grad, kept))],
        );
        shares
    }

    fn edge_dot(
        source: FloatTensor<Self>,
        target: FloatTensor<Self>,
        graph: Adjacency<Self>,
        dtype: DType,
    ) -> FloatTensor<Self> {
        let (graph, kept) = graph.for_both_passes();
        let node = Node::<B, C, 2>::new([source, target]);
        let [for_source, for_target] = node.tracked();
        node.keeping([for_target, for_source]).retained(
            |[source, target]| B::edge_dot(source, target, graph, dtype),
            move |pass| {
                let ([source, target], grad) = (pass.inputs, pass.grad);
                [(target, End::Source), (source, End::Target)].map(|(other, into)| {
                    other.map(|it| B::weighted_aggregate(it, grad.clone(), kept.clone(), into))
                })
            },
        )
    }
}
