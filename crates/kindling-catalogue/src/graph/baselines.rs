//! The graph ops in stock Burn, which gathers a row for each edge and scatters it.

use std::collections::BTreeSet;

use burn::tensor::{IndexingUpdateOp, Int};
use burn_kindling::Pooling;

use crate::prelude::*;

#[derive(Clone)]
pub(super) struct Stock {
    sources: Tensor<1, Int>,
    targets: Tensor<1, Int>,
    /// The edges into each node, as a column.
    degrees: Tensor<2>,
}

fn gather(x: Tensor<2>, rows: &Tensor<1, Int>) -> Tensor<2> {
    let shape = [rows.dims()[0], x.dims()[1]];
    x.gather(0, rows.clone().unsqueeze_dim::<2>(1).expand(shape))
}

/// Runs `op` on each of `parts` along dim 1, so that no one tensor has a whole row for each edge.
fn in_parts<const N: usize, const D: usize>(
    inputs: [Tensor<D>; N],
    parts: usize,
    op: impl Fn([Tensor<D>; N]) -> Tensor<D>,
) -> Tensor<D> {
    if parts == 1 {
        return op(inputs);
    }
    let chunks = inputs.map(|input| input.chunk(parts, 1));
    let of_part = |part: usize| op(chunks.each_ref().map(|chunks| chunks[part].clone()));
    Tensor::cat((0..chunks[0].len()).map(of_part).collect(), 1)
}

impl Stock {
    /// An extremum leaves repeated edges out, since each of them would win.
    pub fn new(ends: [Vec<usize>; 2], nodes: usize, pooling: Pooling, device: &Device) -> Self {
        let (mut seen, [sources, targets]) = (BTreeSet::new(), ends);
        let mut edges = Vec::from_iter(sources.into_iter().zip(targets));
        edges.retain(|&edge| !pooling.has_winner() || seen.insert(edge));
        let mut degrees = vec![0; nodes];
        edges.iter().for_each(|edge| degrees[edge.1] += 1);
        let degrees = baseline::indices(degrees.into_iter(), device);
        Self {
            sources: baseline::indices(edges.iter().map(|edge| edge.0), device),
            targets: baseline::indices(edges.iter().map(|edge| edge.1), device),
            degrees: degrees.float().unsqueeze_dim(1),
        }
    }

    pub fn aggregate(&self, x: Tensor<2>, pooling: Pooling, parts: usize) -> Tensor<2> {
        in_parts([x], parts, |[x]| {
            self.pool(gather(x, &self.sources), pooling)
        })
    }

    /// Pools a row for each edge. Burn leaves the gradient of a scattered extremum undefined where
    /// indices repeat, so training finds the winners first, and then adds them up.
    pub fn pool(&self, rows: Tensor<2>, pooling: Pooling) -> Tensor<2> {
        if !pooling.has_winner() || !rows.is_autodiff() {
            return self.scatter(rows, pooling);
        }
        let extrema = gather(self.scatter(rows.clone().detach(), pooling), &self.targets);
        let loses = rows.clone().not_equal(extrema);
        self.scatter(rows.mask_fill(loses, 0), Pooling::Sum)
    }

    fn scatter(&self, rows: Tensor<2>, pooling: Pooling) -> Tensor<2> {
        let shape = [self.degrees.dims()[0], rows.dims()[1]];
        let (start, update) = match pooling {
            Pooling::Max => (f32::MIN, IndexingUpdateOp::Max),
            Pooling::Min => (f32::MAX, IndexingUpdateOp::Min),
            _ => (0.0, IndexingUpdateOp::Add),
        };
        let targets = self.targets.clone().unsqueeze_dim::<2>(1);
        let start = Tensor::full(shape, start, &rows.device());
        let pooled = start.scatter(0, targets.expand(rows.dims()), rows, update);
        match pooling {
            Pooling::Sum => pooled,
            Pooling::Mean => pooled / self.degrees.clone().clamp_min(1),
            _ => pooled.mask_fill(self.degrees.clone().equal_elem(0).expand(shape), 0),
        }
    }

    fn heads_of(x: Tensor<3>, nodes: &Tensor<1, Int>) -> Tensor<3> {
        let [_, heads, dim] = x.dims();
        gather(x.flatten(1, 2), nodes).reshape([nodes.dims()[0], heads, dim])
    }

    pub fn weighted_aggregate(&self, x: Tensor<3>, weights: Tensor<2>, parts: usize) -> Tensor<3> {
        in_parts([x, weights.unsqueeze_dim(2)], parts, |[x, weights]| {
            let [_, heads, dim] = x.dims();
            let messages = Self::heads_of(x, &self.sources) * weights;
            let sums = self.pool(messages.flatten(1, 2), Pooling::Sum);
            sums.reshape([self.degrees.dims()[0], heads, dim])
        })
    }

    pub fn softmax(&self, scores: Tensor<2>) -> Tensor<2> {
        let largest = self.scatter(scores.clone().detach(), Pooling::Max);
        let exps = (scores - gather(largest, &self.targets)).exp();
        exps.clone() / gather(self.pool(exps, Pooling::Sum), &self.targets)
    }

    pub fn dot(&self, source: Tensor<3>, target: Tensor<3>) -> Tensor<2> {
        let products =
            Self::heads_of(source, &self.sources) * Self::heads_of(target, &self.targets);
        products.sum_dim(2).squeeze_dim(2)
    }
}
