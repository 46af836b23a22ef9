use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{DType, cubecl::dtype_to_elem_type};
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use kindling_kernels::graph::{self as kernels, DeviceGraph, End, GraphCounts};

use super::backend::{Adjacency, GraphGradOps, GraphOps, Pooled};
use crate::Pooling;
use crate::backend::cube::{LaunchContext, handle};

impl Adjacency<CubeBackend> {
    fn device_graph(self) -> DeviceGraph {
        // SAFETY: every table comes from `table` below, with these counts, and no code outside this
        // crate can reach it.
        unsafe { DeviceGraph::from_raw_parts(handle(self.table), self.counts) }
    }
}

fn table(sources: Option<CubeTensor>, targets: CubeTensor, counts: GraphCounts) -> CubeTensor {
    LaunchContext::of("Graph", &targets).run(|on| {
        kernels::build_graph(on, sources.map(handle).as_ref(), &handle(targets), counts)
            .map(DeviceGraph::into_table)
    })
}

fn pool(
    x: CubeTensor,
    graph: Adjacency<CubeBackend>,
    pooling: Pooling,
    keeps_winners: bool,
) -> (CubeTensor, Option<CubeTensor>) {
    let (context, graph) = (LaunchContext::of("aggregate", &x), graph.device_graph());
    let (pooled, winners) =
        context.launch(|on| kernels::aggregate(on, &handle(x), &graph, pooling, keeps_winners));
    (context.tensor(pooled), winners.map(|it| context.tensor(it)))
}

impl GraphOps for CubeBackend {
    fn table_of_edges(
        sources: IntTensor<Self>,
        targets: IntTensor<Self>,
        counts: GraphCounts,
    ) -> IntTensor<Self> {
        table(Some(sources), targets, counts)
    }

    fn table_of_groups(groups: IntTensor<Self>, counts: GraphCounts) -> IntTensor<Self> {
        table(None, groups, counts)
    }

    fn aggregate(
        x: FloatTensor<Self>,
        graph: Adjacency<Self>,
        pooling: Pooling,
    ) -> FloatTensor<Self> {
        pool(x, graph, pooling, false).0
    }

    fn weighted_aggregate(
        x: FloatTensor<Self>,
        weights: FloatTensor<Self>,
        graph: Adjacency<Self>,
        into: End,
    ) -> FloatTensor<Self> {
        let graph = graph.device_graph();
        LaunchContext::of("weighted_aggregate", &x)
            .run(|on| kernels::weighted_aggregate(on, &handle(x), &handle(weights), &graph, into))
    }

    fn edge_softmax(scores: FloatTensor<Self>, graph: Adjacency<Self>) -> FloatTensor<Self> {
        LaunchContext::of("edge_softmax", &scores)
            .run(|on| kernels::edge_softmax(on, &handle(scores), &graph.device_graph()))
    }

    fn edge_dot(
        source: FloatTensor<Self>,
        target: FloatTensor<Self>,
        graph: Adjacency<Self>,
        dtype: DType,
    ) -> FloatTensor<Self> {
        let (graph, dtype) = (graph.device_graph(), dtype_to_elem_type(dtype));
        LaunchContext::of("edge_dot", &source)
            .run(|on| kernels::edge_dot(on, &handle(source), &handle(target), &graph, dtype))
    }
}

impl GraphGradOps for CubeBackend {
    fn aggregate_with_winners(
        x: FloatTensor<Self>,
        graph: Adjacency<Self>,
        pooling: Pooling,
    ) -> (FloatTensor<Self>, IntTensor<Self>) {
        let (pooled, winners) = pool(x, graph, pooling, true);
        (pooled, winners.expect("winners were asked for"))
    }

    fn aggregate_backward(
        grad: FloatTensor<Self>,
        pooled: Pooled<Self>,
        graph: Adjacency<Self>,
    ) -> FloatTensor<Self> {
        let (pooling, winners) = match pooled {
            Pooled::Evenly(pooling) => (pooling, None),
            Pooled::ToWinners(winners, pooling) => (pooling, Some(handle(winners))),
        };
        let (graph, winners) = (graph.device_graph(), winners.as_ref());
        LaunchContext::of("aggregate", &grad)
            .run(|on| kernels::aggregate_backward(on, &handle(grad), &graph, pooling, winners))
    }

    fn edge_softmax_backward(
        shares: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        graph: Adjacency<Self>,
    ) -> FloatTensor<Self> {
        let graph = graph.device_graph();
        LaunchContext::of("edge_softmax", &grad)
            .run(|on| kernels::edge_softmax_backward(on, &handle(shares), handle(grad), &graph))
    }
}
