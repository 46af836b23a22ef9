//! A graph with one self-loop on each node, as convolutions and attention on graphs need.

use burn::tensor::{Bool, DType, Int, Tensor};

use super::Graph;
use crate::check::require;
use crate::{Ids, cumsum};

/// The edges of a graph, and then a loop for each node.
///
/// The loops that the graph had cannot be taken out, as the host would have to learn how many there
/// are. So they stay, and must be given no weight.
pub(crate) struct Looped {
    pub graph: Graph,
    /// Marks those loops, as a column with a row for each edge.
    pub is_replaced: Tensor<2, Bool>,
}

impl Looped {
    /// `graph` must have the same nodes at both ends, and at least one.
    #[track_caller]
    pub(super) fn new(op: &str, graph: &Graph) -> Self {
        let (nodes, device) = (graph.target_nodes(), graph.device());
        let filled = |value: i32| Tensor::<1, Int>::full([nodes], value, (&device, DType::I32));
        let after_edges = |of_edges: Tensor<1, Int>, of_loops| match graph.edges() {
            0 => of_loops,
            _ => Tensor::cat(vec![of_edges, of_loops], 0),
        };
        // Burn's `arange` is an upload, which a captured step cannot have.
        let numbers = cumsum(filled(1), 0) - 1;
        let ends = [graph.sources(), graph.targets()].map(Ids::to_tensor);
        let [sources, targets] = ends.clone().map(|ids| after_edges(ids, numbers.clone()));
        let others = after_edges(ends[1].clone(), filled(-1));
        let is_replaced = sources.clone().equal(others).unsqueeze_dim(1);
        let [sources, targets] =
            [sources, targets].map(|ids| require(op, Ids::from_tensor_on_device(ids, nodes)));
        Self {
            graph: require(op, Graph::from_ids(&sources, &targets)),
            is_replaced,
        }
    }
}
