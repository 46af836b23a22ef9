use burn::config::Config;
use burn::module::{Module, Param};
use burn::nn::{Initializer, Linear};
use burn::tensor::activation::leaky_relu;
use burn::tensor::{Device, Tensor};

use super::{GLOROT, add_bias, check_nodes, projection, with_loops_if};
use crate::Graph;
use crate::check::element_count;
use crate::dropout::check_probability;
use crate::graph::{named_edge_dot, named_edge_softmax, named_weighted_aggregate};
use crate::nn::parameters::{check_linear_sizes, check_type, check_width, floats, project};
use crate::nn::{FusedDropout, FusedDropoutConfig};
use crate::ragged::ranks::with_shape;
use crate::stock::widen;

const LAYER: &str = "GatConv";

/// Configuration of a [`GatConv`] layer.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GatConvConfig {
    /// The width of the input.
    pub d_input: usize,
    /// The width of each head's output.
    pub head_dim: usize,
    /// The number of heads.
    #[config(default = 1)]
    pub heads: usize,
    /// Whether the heads' outputs stand side by side. If not, the output is their mean.
    #[config(default = true)]
    pub concat: bool,
    /// The slope, below 0, of the leaky ReLU that the scores pass through.
    #[config(default = 0.2)]
    pub negative_slope: f64,
    /// The probability, in training, of dropping an edge's share of a head's attention.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// Whether each node gets one loop to itself, in place of any that the graph gives it.
    #[config(default = true)]
    pub self_loops: bool,
    /// Whether to add a bias.
    #[config(default = true)]
    pub bias: bool,
}

impl GatConvConfig {
    /// Builds the layer.
    ///
    /// # Panics
    ///
    /// Panics if `heads` or `head_dim` is 0, unless `dropout` is at least 0 and below 1, or if the
    /// parameters are [too large](crate#limits) for the device.
    #[track_caller]
    pub fn init(&self, device: &Device) -> GatConv {
        let (heads, dim) = (self.heads, self.head_dim);
        let width = element_count(LAYER, &[heads, dim]);
        assert!(
            width > 0,
            "{LAYER}: `heads` ({heads}) and `head_dim` ({dim}) must be at least 1"
        );
        check_probability(LAYER, "dropout", self.dropout);
        check_linear_sizes(LAYER, device, [self.d_input, width], 1);
        let attention = || GLOROT.init_with([1, heads, dim], Some(heads), Some(dim), device);
        let zeros = || Initializer::Zeros.init([if self.concat { width } else { dim }], device);
        GatConv {
            lin: projection(self.d_input, width, device),
            att_src: attention(),
            att_dst: attention(),
            bias: self.bias.then(zeros),
            dropout: FusedDropoutConfig::new(self.dropout).init(),
            concat: self.concat,
            negative_slope: self.negative_slope,
            self_loops: self.self_loops,
        }
    }
}

/// The graph attention of Veličković and others, which PyTorch Geometric calls `GATConv`.
///
/// In each head, a node takes a weighted mean of its neighbours' projected rows. The weights are a
/// softmax of scores, to which the two ends of an edge each add a term.
///
/// ```
/// # use burn::module::Param;
/// # use burn::tensor::Tensor;
/// # use burn_kindling::{Graph, nn::GatConvConfig};
/// # let device = burn::tensor::Device::flex();
/// let mut layer = GatConvConfig::new(1, 1).init(&device);
/// layer.lin.weight = Param::from_tensor(Tensor::ones([1, 1], &device));
/// layer.att_src = Param::from_tensor(Tensor::zeros([1, 1, 1], &device));
///
/// // The sources add nothing to the scores, so node 1 attends equally to node 0 and itself.
/// let graph = Graph::from_edges(&[0], &[1], 2, &device)?;
/// let y = layer.forward(Tensor::from_floats([[2.0], [6.0]], &device), &graph);
/// assert_eq!(y.into_data().try_to_vec::<f32>()?, [2.0, 4.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Module, Debug)]
pub struct GatConv {
    /// The projection of all heads.
    pub lin: Linear,
    /// What a source's row is multiplied by for its term of a score, `[1, heads, head_dim]`.
    pub att_src: Param<Tensor<3>>,
    /// The same for a target.
    pub att_dst: Param<Tensor<3>>,
    /// What is added to the output.
    pub bias: Option<Param<Tensor<1>>>,
    dropout: FusedDropout,
    concat: bool,
    negative_slope: f64,
    self_loops: bool,
}

impl GatConv {
    /// Maps `x`, of shape `[nodes, d_input]`, to shape `[nodes, heads * head_dim]`, or to
    /// `[nodes, head_dim]` if the heads are averaged.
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
        let ([nodes, _], [_, heads, dim]) = (x.dims(), self.att_src.shape().dims());
        check_width(LAYER, &x, heads * dim);
        if nodes == 0 {
            let width = if self.concat { heads * dim } else { dim };
            return add_bias(LAYER, with_shape(x, [0, width]), &self.bias);
        }
        let means = self.attend(x.reshape([nodes, heads, dim]), graph);
        let y = if self.concat || heads == 1 {
            means.flatten(1, 2)
        } else {
            means.mean_dim(1).squeeze_dim(1)
        };
        add_bias(LAYER, y, &self.bias)
    }

    /// The scores and their shares stay in f32 beside half `rows`.
    #[track_caller]
    fn attend(&self, rows: Tensor<3>, graph: &Graph) -> Tensor<3> {
        let (graph, is_replaced) = with_loops_if(self.self_loops, LAYER, graph);
        let [of_source, of_target] = [&self.att_src, &self.att_dst]
            .map(|attention| (widen(rows.clone()) * widen(floats(attention))).sum_dim(2));
        // The dot product of (a, 1) and (1, b) is a + b, and its gradient needs no atomics.
        let ones = of_source.ones_like();
        let source = Tensor::cat(vec![of_source, ones.clone()], 2);
        let target = Tensor::cat(vec![ones, of_target], 2);
        let mut shares = named_edge_dot(LAYER, source, target, graph);
        if graph.edges() > 0 {
            let mut scores = leaky_relu(shares, self.negative_slope);
            if let Some(mask) = is_replaced {
                let shape = scores.dims();
                scores = scores.mask_fill(mask.expand(shape), f32::NEG_INFINITY);
            }
            shares = self
                .dropout
                .forward(named_edge_softmax(LAYER, scores, graph));
        }
        named_weighted_aggregate(LAYER, rows, shares, graph)
    }
}
