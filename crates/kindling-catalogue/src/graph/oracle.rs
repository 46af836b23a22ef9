//! The graph ops in f64, a node at a time.

use burn_kindling::Pooling;

use crate::{Array, first_max};

/// A graph as each target's list of edges.
pub(super) struct Lists {
    sources: Vec<usize>,
    incoming: Vec<Vec<usize>>,
}

impl Lists {
    pub fn new(sources: Vec<usize>, targets: &[usize], nodes: usize) -> Self {
        let mut incoming = vec![Vec::new(); nodes];
        for (edge, &target) in targets.iter().enumerate() {
            incoming[target].push(edge);
        }
        Self { sources, incoming }
    }

    /// The result and the gradient.
    pub fn aggregate(&self, x: &Array, pooling: Pooling, grad: &Array) -> [Array; 2] {
        let (width, mut of_x) = (x.shape[1], Array::full(&x.shape, 0.0));
        let y = Array::from_fn(&grad.shape, |i| {
            let edges = self.incoming[i / width].iter();
            let mut places = Vec::from_iter(edges.map(|&it| self.sources[it] * width + i % width));
            if pooling.has_winner() {
                let sign = if pooling == Pooling::Max { 1.0 } else { -1.0 };
                let winner = first_max(places.iter().map(|&place| sign * x.data[place]));
                places = Vec::from_iter(winner.map(|winner| places[winner]));
            }
            let is_mean = pooling == Pooling::Mean;
            let divisor = if is_mean { places.len().max(1) } else { 1 } as f64;
            for &place in &places {
                of_x.data[place] += grad.data[i] / divisor;
            }
            places.iter().map(|&place| x.data[place]).sum::<f64>() / divisor
        });
        [y, of_x]
    }

    /// The gradients of `source`, `weights` and `target` in the sum, over edges, heads and dims, of
    /// their product. The weighted sum and the dot product are two of them.
    pub fn trilinear(&self, [source, weights, target]: [&Array; 3]) -> [Array; 3] {
        let (heads, dim) = (source.shape[1], source.shape[2]);
        let mut grads = [source, weights, target].map(|it| Array::full(&it.shape, 0.0));
        for (node, edges) in self.incoming.iter().enumerate() {
            for &edge in edges {
                for column in 0..heads * dim {
                    let from = self.sources[edge] * heads * dim + column;
                    let (by, to) = (edge * heads + column / dim, node * heads * dim + column);
                    grads[0].data[from] += weights.data[by] * target.data[to];
                    grads[1].data[by] += source.data[from] * target.data[to];
                    grads[2].data[to] += source.data[from] * weights.data[by];
                }
            }
        }
        grads
    }

    /// The result and the gradient.
    pub fn softmax(&self, scores: &Array, grad: &Array) -> [Array; 2] {
        let heads = scores.shape[1];
        let [mut y, mut of_scores] = [scores.clone(), scores.clone()];
        for edges in &self.incoming {
            for head in 0..heads {
                let places = || edges.iter().map(|edge| edge * heads + head);
                let largest = places().map(|i| scores.data[i]).fold(f64::MIN, f64::max);
                let exp = |i: usize| (scores.data[i] - largest).exp();
                let sum: f64 = places().map(exp).sum();
                places().for_each(|i| y.data[i] = exp(i) / sum);
                let mean: f64 = places().map(|i| y.data[i] * grad.data[i]).sum();
                places().for_each(|i| of_scores.data[i] = y.data[i] * (grad.data[i] - mean));
            }
        }
        [y, of_scores]
    }
}
