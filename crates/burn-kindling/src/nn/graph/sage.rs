use burn::config::Config;
use burn::module::Module;
use burn::nn::{Linear, LinearConfig};
use burn::tensor::{Device, Tensor};

use super::check_nodes;
use crate::elementwise::named_pairwise;
use crate::graph::{Rows, check_rows, named_aggregate};
use crate::nn::parameters::{check_linear_sizes, project};
use crate::{BinaryOp, Graph, Pooling};

const LAYER: &str = "SageConv";

/// Configuration of a [`SageConv`] layer.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct SageConvConfig {
    /// The width of the input.
    pub d_input: usize,
    /// The width of the output.
    pub d_output: usize,
    /// The width of the targets' rows in a bipartite graph, if that is not `d_input`.
    pub d_target: Option<usize>,
    /// How a node pools its neighbours.
    #[config(default = "Pooling::Mean")]
    pub pooling: Pooling,
    /// Whether to add a bias.
    #[config(default = true)]
    pub bias: bool,
}

impl SageConvConfig {
    /// Builds the layer.
    ///
    /// # Panics
    ///
    /// Panics if the parameters are [too large](crate#limits) for the device.
    #[track_caller]
    pub fn init(&self, device: &Device) -> SageConv {
        let d_target = self.d_target.unwrap_or(self.d_input);
        check_linear_sizes(
            LAYER,
            device,
            [self.d_input.max(d_target), self.d_output],
            2,
        );
        let linear = |inputs, bias| LinearConfig::new(inputs, self.d_output).with_bias(bias);
        SageConv {
            lin_l: linear(self.d_input, self.bias).init(device),
            lin_r: linear(d_target, false).init(device),
            pooling: self.pooling,
        }
    }
}

/// GraphSAGE, of Hamilton, Ying and Leskovec, which PyTorch Geometric calls `SAGEConv`.
///
/// Each node adds a projection of its own row to a projection of its neighbours' pooled rows.
///
/// ```
/// # use burn::module::Param;
/// # use burn::tensor::Tensor;
/// # use burn_kindling::{Graph, nn::SageConvConfig};
/// # let device = burn::tensor::Device::flex();
/// let mut layer = SageConvConfig::new(1, 1).with_bias(false).init(&device);
/// layer.lin_l.weight = Param::from_tensor(Tensor::from_floats([[10.0]], &device));
/// layer.lin_r.weight = Param::from_tensor(Tensor::from_floats([[1.0]], &device));
///
/// let graph = Graph::from_edges(&[0, 1], &[2, 2], 3, &device)?;
/// let y = layer.forward(Tensor::from_floats([[1.0], [3.0], [5.0]], &device), &graph);
/// assert_eq!(y.into_data().try_to_vec::<f32>()?, [1.0, 3.0, 25.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Module, Debug)]
pub struct SageConv {
    /// The projection of the pooled neighbours, with the bias.
    pub lin_l: Linear,
    /// The projection of the node itself.
    pub lin_r: Linear,
    #[module(skip)]
    pooling: Pooling,
}

impl SageConv {
    /// Maps `x`, of shape `[nodes, d_input]`, to shape `[nodes, d_output]`.
    ///
    /// # Panics
    ///
    /// Panics if `x` does not match the layer or the graph, or if the graph is bipartite.
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, graph: &Graph) -> Tensor<2> {
        check_nodes(LAYER, &x, graph);
        self.forward_bipartite(x.clone(), x, graph)
    }

    /// As [`Self::forward`], where the sources `x` and the `targets` are different nodes, as they
    /// are when neighbours are sampled. The result has a row for each target.
    ///
    /// # Panics
    ///
    /// Panics if `x` or `targets` does not match the layer or the graph.
    #[track_caller]
    pub fn forward_bipartite(&self, x: Tensor<2>, targets: Tensor<2>, graph: &Graph) -> Tensor<2> {
        check_rows(LAYER, "targets", &targets, graph, Rows::Targets);
        let ([_, found], [needed, _]) = (targets.dims(), self.lin_r.weight.shape().dims());
        assert!(
            found == needed,
            "{LAYER}: the targets' rows have width {found}, but {needed} is needed"
        );
        let pooled = named_aggregate(LAYER, x, graph, self.pooling);
        let neighbours = project(LAYER, &self.lin_l, pooled);
        let own = project(LAYER, &self.lin_r, targets);
        named_pairwise(LAYER, neighbours, own, BinaryOp::Add, None)
    }
}
