//! One call of any of the graph ops.

use burn_kindling::{Graph, Pooling};
use kindling_kernels::graph::{self as kernels, End};

use super::baselines::Stock;
use super::edges::Edges;
use super::oracle::Lists;
use crate::prelude::*;
use crate::tolerance;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Kind {
    Aggregate,
    ScatterPool,
    WeightedAggregate,
    EdgeSoftmax,
    EdgeDot,
    /// A softmax of scores, and then a sum that it weights.
    Attention,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct GraphOp {
    kind: Kind,
    #[serde(flatten)]
    graph: Edges,
    /// The two poolings take rows of `heads * dim`.
    heads: usize,
    dim: usize,
    /// A sum, in the other ops.
    pooling: Pooling,
    /// Whether each call makes its graph from ids on the device, as a batch of new graphs must.
    #[serde(default)]
    pub builds_graph: bool,
}

impl Kind {
    /// A call on a graph of `[sources, targets, edges]`.
    pub fn on(self, mut counts: [usize; 3], [heads, dim]: [usize; 2], pooling: Pooling) -> GraphOp {
        if self == Self::ScatterPool {
            counts[0] = counts[2];
        }
        GraphOp {
            kind: self,
            graph: Edges::new(counts),
            heads,
            dim,
            pooling,
            builds_graph: false,
        }
    }

    pub fn pools(self) -> bool {
        matches!(self, Self::Aggregate | Self::ScatterPool)
    }
}

impl GraphOp {
    fn ends(&self) -> [Vec<usize>; 2] {
        let sources = match self.kind {
            Kind::ScatterPool => (0..self.graph.edges).collect(),
            _ => self.graph.source_ids(),
        };
        [sources, self.graph.target_ids()]
    }

    fn of_nodes(&self, name: &'static str, nodes: usize) -> Operand {
        match self.kind.pools() {
            true => Operand::new(name, &[nodes, self.heads * self.dim]),
            false => Operand::new(name, &[nodes, self.heads, self.dim]),
        }
    }

    fn of_edges(&self, name: &'static str) -> Operand {
        Operand::new(name, &[self.graph.edges, self.heads])
    }
}

impl Op for GraphOp {
    fn inputs(&self) -> Vec<Operand> {
        let x = self.of_nodes("x", self.graph.sources);
        let scores = |name| self.of_edges(name).allowing(tolerance::cancelling);
        match self.kind {
            Kind::Aggregate | Kind::ScatterPool => vec![x],
            Kind::WeightedAggregate => vec![x, self.of_edges("weights").parameter()],
            Kind::EdgeSoftmax => vec![scores("x")],
            Kind::EdgeDot => vec![x, self.of_nodes("target", self.graph.targets)],
            // If `x` repeated one row, all of a node's shares would get the same gradient. That of
            // the scores would then cancel to nothing, and test nothing.
            Kind::Attention => vec![x.varied(), scores("scores")],
        }
    }

    fn outputs(&self) -> Vec<Operand> {
        match self.kind {
            // One gradient for all edges would cancel to nothing.
            Kind::EdgeSoftmax => vec![self.of_edges("y").varied()],
            Kind::EdgeDot => vec![self.of_edges("y")],
            _ => vec![self.of_nodes("y", self.graph.targets)],
        }
    }

    fn function(&self, device: &Device) -> Function {
        use burn_kindling::{aggregate, edge_dot, edge_softmax, scatter_pool, weighted_aggregate};

        let (kind, pooling) = (self.kind, self.pooling);
        if kind == Kind::ScatterPool {
            let ids = self.graph.groups(device);
            return Function::unary(move |x| scatter_pool(x, &ids, pooling));
        }
        let (built, builds_graph) = (self.graph.graph(device), self.builds_graph);
        Function::of(move |inputs| -> AnyTensor {
            let graph = match builds_graph {
                true => Graph::from_ids(built.sources(), built.targets()).expect("it fitted once"),
                false => built.clone(),
            };
            match kind {
                Kind::Aggregate | Kind::ScatterPool => {
                    aggregate(inputs.float(), &graph, pooling).into()
                }
                Kind::WeightedAggregate => {
                    weighted_aggregate(inputs.float(), inputs.float(), &graph).into()
                }
                Kind::EdgeSoftmax => edge_softmax(inputs.float(), &graph).into(),
                Kind::EdgeDot => edge_dot(inputs.float(), inputs.float(), &graph).into(),
                Kind::Attention => {
                    let (x, scores) = (inputs.float(), inputs.float());
                    weighted_aggregate(x, edge_softmax(scores, &graph), &graph).into()
                }
            }
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let [sources, targets] = self.ends();
        let lists = Lists::new(sources, &targets, self.graph.targets);
        let (x, grad) = (&inputs[0], &incoming[0]);
        let alone = |[y, of_x]: [Array; 2]| Outcome::new([y], [of_x]);
        match self.kind {
            Kind::Aggregate | Kind::ScatterPool => alone(lists.aggregate(x, self.pooling, grad)),
            Kind::EdgeSoftmax => alone(lists.softmax(x, grad)),
            Kind::WeightedAggregate => {
                let [of_x, of_weights, y] = lists.trilinear([x, &inputs[1], grad]);
                Outcome::new([y], [of_x, of_weights])
            }
            Kind::EdgeDot => {
                let [of_x, y, of_target] = lists.trilinear([x, grad, &inputs[1]]);
                Outcome::new([y], [of_x, of_target])
            }
            Kind::Attention => {
                let scores = &inputs[1];
                let [shares, _] = lists.softmax(scores, scores);
                let [of_x, of_shares, y] = lists.trilinear([x, &shares, grad]);
                let [_, of_scores] = lists.softmax(scores, &of_shares);
                Outcome::new([y], [of_x, of_scores])
            }
        }
    }

    fn baselines(&self, device: &Device, _: DType) -> Vec<Baseline> {
        let (kind, pooling) = (self.kind, self.pooling);
        let stock = Stock::new(self.ends(), self.graph.targets, pooling, device);
        let version = |name, parts| {
            let stock = stock.clone();
            let function = Function::of(move |inputs| -> AnyTensor {
                match kind {
                    Kind::Aggregate => stock.aggregate(inputs.float(), pooling, parts).into(),
                    Kind::ScatterPool => stock.pool(inputs.float(), pooling).into(),
                    Kind::WeightedAggregate => {
                        let (x, weights) = (inputs.float(), inputs.float());
                        stock.weighted_aggregate(x, weights, parts).into()
                    }
                    Kind::EdgeSoftmax => stock.softmax(inputs.float()).into(),
                    Kind::EdgeDot => stock.dot(inputs.float(), inputs.float()).into(),
                    Kind::Attention => {
                        let (x, shares) = (inputs.float(), stock.softmax(inputs.float()));
                        stock.weighted_aggregate(x, shares, parts).into()
                    }
                }
            });
            let messages = self.graph.edges * self.heads * self.dim;
            Baseline::new(name, function)
                .storing(messages / parts)
                .in_f32()
        };
        let mut versions = vec![version("gather and scatter", 1)];
        if matches!(kind, Kind::Aggregate | Kind::Attention) {
            versions.push(version("gather and scatter, in halves", 2));
        }
        versions
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        let (x, graph) = (
            &inputs[0],
            &self.graph.build(on, self.kind != Kind::ScatterPool)?,
        );
        let sum = |weights| kernels::weighted_aggregate(on, x, weights, graph, End::Target);
        Ok(vec![match self.kind {
            Kind::Aggregate | Kind::ScatterPool => {
                kernels::aggregate(on, x, graph, self.pooling, false)?.0
            }
            Kind::WeightedAggregate => sum(&inputs[1])?,
            Kind::EdgeSoftmax => kernels::edge_softmax(on, x, graph)?,
            Kind::EdgeDot => kernels::edge_dot(on, x, &inputs[1], graph, x.dtype)?,
            Kind::Attention => {
                let shares = kernels::edge_softmax(on, &inputs[1], graph)?;
                kernels::weighted_aggregate(on, x, &shares, graph, End::Target)?
            }
        }])
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let (kind, pooling) = (self.kind, self.pooling);
        let graph = self.graph.build(on, kind != Kind::ScatterPool)?;
        let (x, mut last) = (inputs[0].clone(), inputs[inputs.len() - 1].clone());
        let (mut outputs, mut winners) = (Vec::new(), None);
        if pooling.has_winner() {
            let (extrema, places) = kernels::aggregate(on, &x, &graph, pooling, true)?;
            (outputs, winners) = (vec![extrema], places);
        }
        if matches!(kind, Kind::EdgeSoftmax | Kind::Attention) {
            last = kernels::edge_softmax(on, &last, &graph)?;
        }
        Backward::found(outputs, move |[grad]| {
            let sum = |x, weights, into| kernels::weighted_aggregate(on, x, weights, &graph, into);
            let dot = |grad| kernels::edge_dot(on, &x, grad, &graph, last.dtype);
            let of_scores = |grad| kernels::edge_softmax_backward(on, &last, grad, &graph);
            Ok(match kind {
                Kind::Aggregate | Kind::ScatterPool => {
                    let winners = winners.as_ref();
                    vec![kernels::aggregate_backward(
                        on, &grad, &graph, pooling, winners,
                    )?]
                }
                Kind::WeightedAggregate => vec![sum(&grad, &last, End::Source)?, dot(&grad)?],
                Kind::EdgeSoftmax => vec![of_scores(grad)?],
                Kind::EdgeDot => vec![
                    sum(&last, &grad, End::Source)?,
                    sum(&x, &grad, End::Target)?,
                ],
                Kind::Attention => vec![sum(&grad, &last, End::Source)?, of_scores(dot(&grad)?)?],
            })
        })
    }

    /// Each tensor moves once, with two ids for each edge. A gathered row may come from the cache.
    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        let [inputs, outputs] =
            [self.inputs(), self.outputs()].map(|all| Operand::bytes(&all, dtype));
        let forward = inputs + outputs + 2 * self.graph.edges * size_of::<u32>();
        let read_again = if self.kind.pools() { 0 } else { inputs };
        [forward, forward + read_again].map(Cost::moving)
    }

    fn is_linear(&self) -> bool {
        !self.pooling.has_winner() && !matches!(self.kind, Kind::EdgeSoftmax | Kind::Attention)
    }

    /// A softmax's gradient is all rounding if a node's edges get the same gradient.
    fn is_ill_conditioned(&self, repeating: &[bool]) -> bool {
        self.kind == Kind::Attention && repeating[0]
    }
}
