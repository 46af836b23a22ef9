//! Message passing on graphs, and pooling of unsorted groups.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod edges;
mod error;
mod loops;
mod stock;
mod structure;

use burn::backend::Dispatch;
use burn::tensor::{DType, Tensor};
use kindling_kernels::graph::End;

use self::backend::GraphOps;
use self::edges::{Edges, Path};
use self::stock::{Aggregate, EdgeDot, EdgeSoftmax, Heads, WeightedAggregate};
use crate::backend::direct::run;
use crate::check::{companion, other_result, parameter, require, runs_kernels_for, same_device};
use crate::{Ids, Pooling};
pub use error::GraphError;
pub use structure::Graph;

/// Pools, for each target node, the rows of the sources of its edges.
///
/// `x` has shape `[source nodes, width]`, and the result has shape `[target nodes, width]`. A node
/// that no edge goes to gets zeros. Among ties in a maximum or minimum, the earliest edge takes the
/// gradient.
///
/// # Panics
///
/// Panics if `x` does not have a row for each source node, if the devices differ, or if the result
/// is [too large](crate#limits).
///
/// # Examples
///
/// ```
/// # use burn::tensor::Tensor;
/// # use burn_kindling::{Graph, Pooling, aggregate};
/// # let device = burn::tensor::Device::flex();
/// let graph = Graph::from_edges(&[0, 2, 1], &[1, 1, 2], 3, &device)?;
/// let x = Tensor::<2>::from_floats([[1.0], [10.0], [5.0]], &device);
/// let means = aggregate(x, &graph, Pooling::Mean);
/// assert_eq!(means.into_data().try_to_vec::<f32>()?, [0.0, 3.0, 10.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "spmm")]
#[track_caller]
pub fn aggregate(x: Tensor<2>, graph: &Graph, pooling: Pooling) -> Tensor<2> {
    named_aggregate("aggregate", x, graph, pooling)
}

#[track_caller]
pub(crate) fn named_aggregate(
    op: &str,
    x: Tensor<2>,
    graph: &Graph,
    pooling: Pooling,
) -> Tensor<2> {
    check_rows(op, "x", &x, graph, Rows::Sources);
    check_pooling(op, &x, graph.target_nodes(), pooling);
    pool(op, x, &graph.edges, pooling)
}

/// Pools the rows of `x` by group, where row `i` belongs to group `ids[i]`.
///
/// The ids may come in any order. The result has shape `[ids.limit(), width]`, and a group with no
/// rows gets zeros. Among ties in a maximum or minimum, the earliest row takes the gradient.
///
/// # Panics
///
/// Panics if `x` does not have a row for each id, if the devices differ, or if the result is
/// [too large](crate#limits).
///
/// # Examples
///
/// ```
/// # use burn::tensor::Tensor;
/// # use burn_kindling::{Ids, Pooling, scatter_pool};
/// # let device = burn::tensor::Device::flex();
/// let groups = Ids::from_slice(&[2, 0, 2], 3, &device)?;
/// let x = Tensor::<2>::from_floats([[1.0], [10.0], [5.0]], &device);
/// let maxima = scatter_pool(x, &groups, Pooling::Max);
/// assert_eq!(maxima.into_data().try_to_vec::<f32>()?, [10.0, 0.0, 5.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "scatter_reduce", alias = "unsorted_segment_sum")]
#[track_caller]
pub fn scatter_pool(x: Tensor<2>, ids: &Ids, pooling: Pooling) -> Tensor<2> {
    const OP: &str = "scatter_pool";
    let ([rows, _], count) = (x.dims(), ids.len());
    assert!(
        rows == count,
        "{OP}: `x` has {rows} rows, but there are {count} ids"
    );
    same_device(OP, "ids", &ids.device(), &x.device());
    check_pooling(OP, &x, ids.limit(), pooling);
    pool(OP, x, &require(OP, Edges::new(None, ids)), pooling)
}

#[track_caller]
fn check_pooling(op: &str, x: &Tensor<2>, rows: usize, pooling: Pooling) {
    let shape = [rows, x.dims()[1]];
    runs_kernels_for(op, x, &shape);
    if pooling.has_winner() && x.is_autodiff() {
        other_result(op, &x.device(), DType::U32, &shape);
    }
}

#[track_caller]
fn pool(op: &str, x: Tensor<2>, edges: &Edges, pooling: Pooling) -> Tensor<2> {
    let (targets, width, dtype) = (edges.counts.targets, x.dims()[1], x.dtype());
    match edges.path() {
        Path::Kernels(graph) => {
            Tensor::from_dispatch(Dispatch::aggregate(x.into_dispatch(), graph, pooling))
        }
        Path::Loops(edges) => {
            let loops = Aggregate {
                edges,
                targets,
                width,
                pooling,
            };
            run(op, loops, [x.into()], ([targets, width], dtype))
        }
    }
}

/// Sums, for each target node, the rows of the sources of its edges, times those edges' weights.
///
/// `x` has shape `[source nodes, heads, dim]`, `weights` has shape `[edges, heads]`, and the result
/// has shape `[target nodes, heads, dim]`. The weights may stay f32 beside an f16 or bf16 `x`.
///
/// # Panics
///
/// Panics if a shape does not fit the graph, if the types or devices differ, or if the result is
/// [too large](crate#limits).
///
/// # Examples
///
/// ```
/// # use burn::tensor::Tensor;
/// # use burn_kindling::{Graph, weighted_aggregate};
/// # let device = burn::tensor::Device::flex();
/// let graph = Graph::from_edges(&[0, 1], &[1, 1], 2, &device)?;
/// let x = Tensor::<3>::from_floats([[[1.0]], [[10.0]]], &device);
/// let weights = Tensor::from_floats([[2.0], [0.5]], &device);
/// let sums = weighted_aggregate(x, weights, &graph);
/// assert_eq!(sums.into_data().try_to_vec::<f32>()?, [0.0, 7.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[track_caller]
pub fn weighted_aggregate(x: Tensor<3>, weights: Tensor<2>, graph: &Graph) -> Tensor<3> {
    named_weighted_aggregate("weighted_aggregate", x, weights, graph)
}

#[track_caller]
pub(crate) fn named_weighted_aggregate(
    op: &str,
    x: Tensor<3>,
    weights: Tensor<2>,
    graph: &Graph,
) -> Tensor<3> {
    let ([_, heads, dim], dtype) = (x.dims(), x.dtype());
    check_rows(op, "x", &x, graph, Rows::Sources);
    parameter(op, "weights", &weights, &x, &[graph.edges(), heads]);
    let shape = [graph.target_nodes(), heads, dim];
    runs_kernels_for(op, &x, &shape);
    runs_kernels_for(op, &weights, &weights.dims());
    match graph.edges.path() {
        Path::Kernels(graph) => {
            let (x, weights) = (x.into_dispatch(), weights.into_dispatch());
            Tensor::from_dispatch(Dispatch::weighted_aggregate(x, weights, graph, End::Target))
        }
        Path::Loops(edges) => {
            let loops = WeightedAggregate(Heads { edges, heads, dim });
            run(op, loops, [x.into(), weights.into()], (shape, dtype))
        }
    }
}

/// Takes the softmax of `scores` over the edges that go to each node, for each head on its own.
///
/// `scores` and the result have shape `[edges, heads]`. A score of -inf gives 0, even if all of a
/// node's are, so it masks an edge.
///
/// # Panics
///
/// Panics if `scores` does not have a row for each edge, if the devices differ, or if the result is
/// [too large](crate#limits).
///
/// # Examples
///
/// ```
/// # use burn::tensor::Tensor;
/// # use burn_kindling::{Graph, edge_softmax};
/// # let device = burn::tensor::Device::flex();
/// let graph = Graph::from_edges(&[0, 0, 2], &[1, 2, 1], 3, &device)?;
/// let shares = edge_softmax(Tensor::from_floats([[3.0], [-8.0], [3.0]], &device), &graph);
/// assert_eq!(shares.into_data().try_to_vec::<f32>()?, [0.5, 1.0, 0.5]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[track_caller]
pub fn edge_softmax(scores: Tensor<2>, graph: &Graph) -> Tensor<2> {
    named_edge_softmax("edge_softmax", scores, graph)
}

#[track_caller]
pub(crate) fn named_edge_softmax(op: &str, scores: Tensor<2>, graph: &Graph) -> Tensor<2> {
    let (shape, dtype) = (scores.dims(), scores.dtype());
    let (targets, heads) = (graph.target_nodes(), shape[1]);
    check_rows(op, "scores", &scores, graph, Rows::Edges);
    let sums_in_f32 = runs_kernels_for(op, &scores, &shape) && dtype != DType::F64;
    let sums = if sums_in_f32 { DType::F32 } else { DType::F64 };
    other_result(op, &scores.device(), sums, &[targets, heads]);
    match graph.edges.path() {
        Path::Kernels(graph) => {
            Tensor::from_dispatch(Dispatch::edge_softmax(scores.into_dispatch(), graph))
        }
        Path::Loops(edges) => {
            let loops = EdgeSoftmax {
                edges,
                targets,
                heads,
            };
            run(op, loops, [scores.into()], (shape, dtype))
        }
    }
}

/// Takes, for each edge and each head, the dot product of its source's and its target's rows.
///
/// `source` has shape `[source nodes, heads, dim]`, `target` has shape `[target nodes, heads, dim]`,
/// and the result has shape `[edges, heads]`.
///
/// # Panics
///
/// Panics if a shape does not fit the graph, if the types or devices differ, or if the result is
/// [too large](crate#limits).
///
/// # Examples
///
/// ```
/// # use burn::tensor::Tensor;
/// # use burn_kindling::{Graph, edge_dot};
/// # let device = burn::tensor::Device::flex();
/// let graph = Graph::from_edges(&[0, 1], &[1, 1], 2, &device)?;
/// let x = Tensor::<3>::from_floats([[[1.0, 2.0]], [[3.0, 4.0]]], &device);
/// let dots = edge_dot(x.clone(), x, &graph);
/// assert_eq!(dots.into_data().try_to_vec::<f32>()?, [11.0, 25.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "sddmm")]
#[track_caller]
pub fn edge_dot(source: Tensor<3>, target: Tensor<3>, graph: &Graph) -> Tensor<2> {
    named_edge_dot("edge_dot", source, target, graph)
}

#[track_caller]
pub(crate) fn named_edge_dot(
    op: &str,
    source: Tensor<3>,
    target: Tensor<3>,
    graph: &Graph,
) -> Tensor<2> {
    let ([_, heads, dim], dtype) = (source.dims(), source.dtype());
    check_rows(op, "source", &source, graph, Rows::Sources);
    let target_shape = [graph.target_nodes(), heads, dim];
    companion(op, "target", &target, &source, &target_shape);
    let shape = [graph.edges(), heads];
    runs_kernels_for(op, &source, &shape);
    runs_kernels_for(op, &target, &shape);
    match graph.edges.path() {
        Path::Kernels(graph) => {
            let (source, target) = (source.into_dispatch(), target.into_dispatch());
            Tensor::from_dispatch(Dispatch::edge_dot(source, target, graph, dtype))
        }
        Path::Loops(edges) => {
            let loops = EdgeDot(Heads { edges, heads, dim });
            run(op, loops, [source.into(), target.into()], (shape, dtype))
        }
    }
}

/// What a tensor has a row for each of.
#[derive(Clone, Copy)]
pub(crate) enum Rows {
    Sources,
    Targets,
    Edges,
}

/// Checks that `tensor` has those `rows` of `graph` and is on its device, and that the graph is not
/// that of an earlier batch.
#[track_caller]
pub(crate) fn check_rows<const D: usize>(
    op: &str,
    argument: &str,
    tensor: &Tensor<D>,
    graph: &Graph,
    rows: Rows,
) {
    let (needed, things) = match rows {
        Rows::Sources => (graph.source_nodes(), "source nodes"),
        Rows::Targets => (graph.target_nodes(), "target nodes"),
        Rows::Edges => (graph.edges(), "edges"),
    };
    let found = tensor.dims()[0];
    assert!(
        found == needed,
        "{op}: `{argument}` has {found} rows, but the graph has {needed} {things}"
    );
    assert!(
        !graph.sources().is_outdated() && !graph.targets().is_outdated(),
        "{op}: the graph's ids have been refilled since it was made; make it again for each batch, \
         inside the step"
    );
    same_device(op, "graph", &graph.device(), &tensor.device());
}
