//! Layers that pass messages on a graph. Their parameters have the names that PyTorch Geometric
//! gives them, so its weights load as they are.

mod gat;
mod gcn;
mod sage;

use burn::module::Param;
use burn::nn::{Initializer, Linear, LinearConfig};
use burn::tensor::{Bool, Device, Tensor};

use super::parameters::floats;
use crate::Graph;
use crate::elementwise::named_bias;
use crate::graph::{Rows, check_rows};
pub use gat::{GatConv, GatConvConfig};
pub use gcn::{GcnConv, GcnConvConfig};
pub use sage::{SageConv, SageConvConfig};

const GLOROT: Initializer = Initializer::XavierUniform { gain: 1.0 };

/// A linear layer with no bias, since that is added after the messages are pooled.
fn projection(inputs: usize, outputs: usize, device: &Device) -> Linear {
    let config = LinearConfig::new(inputs, outputs).with_bias(false);
    config.with_initializer(GLOROT).init(device)
}

fn add_bias(layer: &str, x: Tensor<2>, bias: &Option<Param<Tensor<1>>>) -> Tensor<2> {
    match bias {
        Some(bias) => named_bias(layer, x, floats(bias), 1),
        None => x,
    }
}

/// Checks that `graph` has the same nodes at both ends, and `x` a row for each.
#[track_caller]
fn check_nodes(layer: &str, x: &Tensor<2>, graph: &Graph) {
    let (sources, targets) = (graph.source_nodes(), graph.target_nodes());
    assert!(
        sources == targets,
        "{layer}: the graph has {sources} source nodes and {targets} target nodes, but the same \
         nodes are needed at both ends"
    );
    check_rows(layer, "x", x, graph, Rows::Sources);
}

/// The graph that a layer runs on, and which of its edges must be given no weight. It has nodes.
#[track_caller]
fn with_loops_if<'a>(
    adds_loops: bool,
    layer: &str,
    graph: &'a Graph,
) -> (&'a Graph, Option<Tensor<2, Bool>>) {
    if adds_loops {
        let looped = graph.looped(layer);
        (&looped.graph, Some(looped.is_replaced.clone()))
    } else {
        (graph, None)
    }
}
