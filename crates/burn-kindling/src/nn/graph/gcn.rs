use burn::config::Config;
use burn::module::{Module, Param};
use burn::nn::{Initializer, Linear};
use burn::tensor::{Device, Tensor};

use super::{add_bias, check_nodes, projection, with_loops_if};
use crate::Graph;
use crate::check::types::accumulator;
use crate::graph::{named_edge_dot, named_weighted_aggregate};
use crate::nn::parameters::{check_linear_sizes, check_type, check_width, project};

const LAYER: &str = "GcnConv";

/// Configuration of a [`GcnConv`] layer.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GcnConvConfig {
    /// The width of the input.
    pub d_input: usize,
    /// The width of the output.
    pub d_output: usize,
    /// Whether each node gets one loop to itself, in place of any that the graph gives it.
    #[config(default = true)]
    pub self_loops: bool,
    /// Whether to add a bias.
    #[config(default = true)]
    pub bias: bool,
}

impl GcnConvConfig {
    /// Builds the layer.
    ///
    /// # Panics
    ///
    /// Panics if the parameters are [too large](crate#limits) for the device.
    #[track_caller]
    pub fn init(&self, device: &Device) -> GcnConv {
        check_linear_sizes(LAYER, device, [self.d_input, self.d_output], 1);
        let zeros = || Initializer::Zeros.init([self.d_output], device);
        GcnConv {
            lin: projection(self.d_input, self.d_output, device),
            bias: self.bias.then(zeros),
            self_loops: self.self_loops,
        }
    }
}

/// The graph convolution of Kipf and Welling, which PyTorch Geometric calls `GCNConv`.
///
/// Each node sums its neighbours' projected rows. An edge has the weight `1 / sqrt(d * e)`, where
/// `d` and `e` count the edges that go to its two ends.
///
/// ```
/// # use burn::module::Param;
/// # use burn::tensor::Tensor;
/// # use burn_kindling::{Graph, nn::GcnConvConfig};
/// # let device = burn::tensor::Device::flex();
/// let mut layer = GcnConvConfig::new(1, 1).init(&device);
/// layer.lin.weight = Param::from_tensor(Tensor::ones([1, 1], &device));
///
/// // With its loop each node has two edges, so it takes half of each row.
/// let pair = Graph::from_edges(&[0, 1], &[1, 0], 2, &device)?;
/// let y = layer.forward(Tensor::from_floats([[2.0], [6.0]], &device), &pair);
/// assert!(y.all_close(Tensor::from_floats([[4.0], [4.0]], &device), None, None));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Module, Debug)]
pub struct GcnConv {
    /// The projection.
    pub lin: Linear,
    /// What is added to each node's sum.
    pub bias: Option<Param<Tensor<1>>>,
    self_loops: bool,
}

impl GcnConv {
    /// Maps `x`, of shape `[nodes, d_input]`, to shape `[nodes, d_output]`.
    ///
    /// # Panics
    ///
    /// Panics if `x` does not match the layer or the graph, or if the graph is bipartite.
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, graph: &Graph) -> Tensor<2> {
        self.forward_projected(project(LAYER, &self.lin, x), graph)
    }

    /// As [`Self::forward`], for `x` that you have multiplied by the weight of [`Self::lin`].
    /// Use it for sparse inputs, which [`weighted_embedding_bag`](crate::weighted_embedding_bag)
    /// can multiply.
    ///
    /// # Panics
    ///
    /// Panics in the same cases as [`Self::forward`].
    #[track_caller]
    pub fn forward_projected(&self, x: Tensor<2>, graph: &Graph) -> Tensor<2> {
        check_nodes(LAYER, &x, graph);
        check_type(LAYER, &x, &self.lin.weight.val());
        check_width(LAYER, &x, self.lin.weight.dims()[1]);
        let mut rows = x;
        if !rows.dims().contains(&0) {
            let (graph, is_replaced) = with_loops_if(self.self_loops, LAYER, graph);
            // A half would not count a busy node's edges.
            let wide = accumulator(rows.dtype());
            let counts = Tensor::ones([graph.edges(), 1], (&rows.device(), wide));
            let counts = is_replaced
                .into_iter()
                .fold(counts, |it, mask| it.mask_fill(mask, 0));
            let weights = normalized(counts, graph);
            rows = named_weighted_aggregate(LAYER, rows.unsqueeze_dim(1), weights, graph)
                .squeeze_dim(1);
        }
        add_bias(LAYER, rows, &self.bias)
    }
}

/// Divides each edge's weight by the square roots of the degrees of its ends.
#[track_caller]
fn normalized(weights: Tensor<2>, graph: &Graph) -> Tensor<2> {
    if graph.edges() == 0 {
        return weights;
    }
    let shape = [graph.source_nodes(), 1, 1];
    let ones = Tensor::ones(shape, (&weights.device(), weights.dtype()));
    let degrees = named_weighted_aggregate(LAYER, ones, weights.clone(), graph);
    // A node that no edge goes to sends nothing.
    let scales = degrees.clone().clamp_min(1).sqrt().recip() * degrees.clamp_max(1);
    named_edge_dot(LAYER, scales.clone(), scales, graph) * weights
}
