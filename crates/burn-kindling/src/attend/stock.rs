//! Attention as loops on the host, around Flex's matmul.
//!
//! It takes a block of one sequence's queries at a time, whose scores are no larger than the inputs.
//! The backward pass works them out again, so memory is linear in the rows.

use std::ops::Range;

use burn::tensor::Tensor;

use super::AttentionOptions;
use crate::Segments;
use crate::backend::direct::{self, Backward, Loops, Matrix, Real};
use crate::random::{host_seed, split_mix};
use crate::stock::{check_scratch, working_size};

/// Enough queries for a matmul to run well, and few enough that a mask wastes little of it.
const BLOCK_SLOTS: usize = 128;
/// A block may have this many scores, however small the inputs are.
const SMALL_BLOCK: usize = 1 << 14;

#[track_caller]
pub(super) fn attention(
    op: &str,
    inputs: [Tensor<3>; 3],
    [queries, keys]: [&Segments; 2],
    options: AttentionOptions,
) -> Tensor<3> {
    let [[rows, heads, dim], _, [_, key_heads, value_dim]] = inputs.each_ref().map(Tensor::dims);
    let (dtype, elements) = (
        inputs[0].dtype(),
        inputs.iter().map(|x| x.shape().num_elements()).sum(),
    );
    // A copy of the inputs, and a block's keys, values, scores and weights.
    check_scratch(op, &[(5 * working_size(dtype), elements)]);
    let loops = Attention {
        sequences: queries.spans().zip(keys.spans()).collect(),
        key_heads,
        group: heads / key_heads.max(1),
        dims: [dim, value_dim],
        most_scores: SMALL_BLOCK.max(elements),
        seed: (options.dropout() > 0.0).then(|| host_seed(&inputs[0].device())),
        options,
    };
    direct::run(
        op,
        loops,
        inputs.map(Into::into),
        ([rows, heads, value_dim], dtype),
    )
}

/// The query heads that share a key head are interleaved as rows of one matrix, called *slots*.
struct Attention {
    /// The rows of each sequence's queries, and of its keys.
    sequences: Vec<(Range<usize>, Range<usize>)>,
    key_heads: usize,
    group: usize,
    dims: [usize; 2],
    most_scores: usize,
    seed: Option<u64>,
    options: AttentionOptions,
}

/// Some slots of one sequence and one key head, each of which sees a key.
struct Block {
    /// The number of each slot's head, among all those of `q`.
    queries: Vec<usize>,
    /// Likewise for the keys that they see.
    keys: Vec<usize>,
    /// Which of those keys each slot sees.
    spans: Vec<Range<usize>>,
}

impl Attention {
    fn for_each_block(&self, mut visit: impl FnMut(&Block)) {
        for (queries, keys) in &self.sequences {
            let seen_by =
                |slot| (self.options).seen_by(slot / self.group, queries.len(), keys.len());
            let slots = queries.len() * self.group;
            let blind = (0..slots).take_while(|&slot| seen_by(slot).is_empty());
            let size = (self.most_scores / keys.len().max(1)).clamp(1, BLOCK_SLOTS);
            let firsts = (blind.count()..slots).step_by(size);
            for (head, first) in
                (0..self.key_heads).flat_map(|head| firsts.clone().map(move |first| (head, first)))
            {
                let slots = first..slots.min(first + size);
                let seen = seen_by(first).start..seen_by(slots.end - 1).end;
                let number = |row: usize| row * self.key_heads + head;
                let of_slot = |slot| {
                    number(queries.start + slot / self.group) * self.group + slot % self.group
                };
                let within = |span: Range<usize>| span.start - seen.start..span.end - seen.start;
                visit(&Block {
                    queries: slots.clone().map(of_slot).collect(),
                    keys: seen.clone().map(|key| number(keys.start + key)).collect(),
                    spans: slots.map(seen_by).map(within).collect(),
                });
            }
        }
    }

    /// The score of a dot product, and its slope.
    fn score<R: Real>(&self, product: R, scale: R) -> (R, R) {
        match self.options.softcap() {
            Some(cap) => {
                let share = (product.wide() * scale.wide() / cap).tanh();
                (R::of(cap * share), scale * R::of(1.0 - share * share))
            }
            None => (product * scale, scale),
        }
    }

    /// The weights of a block, from its dot products.
    fn weights<R: Real>(&self, block: &Block, products: &[R]) -> Vec<R> {
        let (width, scale) = (block.keys.len(), R::of(self.options.scale(self.dims[0])));
        let mut weights = vec![R::zero(); products.len()];
        for (slot, span) in block.spans.iter().enumerate() {
            let row = &mut weights[slot * width..][span.clone()];
            for (weight, &product) in row.iter_mut().zip(&products[slot * width..][span.clone()]) {
                *weight = self.score(product, scale).0;
            }
            let largest = row.iter().copied().fold(R::min_value(), R::max);
            row.iter_mut()
                .for_each(|weight| *weight = (*weight - largest).exp());
            // A sum is at least 1 unless every weight is 0.
            let sum: f64 = row.iter().map(|weight| weight.wide()).sum();
            let inverse = R::of(if sum == 0.0 { 0.0 } else { sum.recip() });
            row.iter_mut().for_each(|weight| *weight *= inverse);
        }
        weights
    }

    /// Applies dropout. Its mask is a hash, so that both passes find the same one.
    fn dropped<R: Real>(&self, block: &Block, mut values: Vec<R>) -> Vec<R> {
        let Some(seed) = self.seed else {
            return values;
        };
        let dropout = self.options.dropout();
        let (threshold, boost) = (
            (dropout * 2f64.powi(64)) as u64,
            R::of((1.0 - dropout).recip()),
        );
        for (row, &query) in values
            .chunks_exact_mut(block.keys.len())
            .zip(&block.queries)
        {
            let of_query = split_mix(seed, query as u64);
            for (value, &key) in row.iter_mut().zip(&block.keys) {
                let is_kept = split_mix(of_query, key as u64) >= threshold;
                *value = if is_kept { *value * boost } else { R::zero() };
            }
        }
        values
    }
}

impl Loops<3> for Attention {
    type Saved = ();

    fn forward<R: Real>(&self, [q, k, v]: [&[R]; 3], [output]: [&mut [R]; 1]) {
        let [dim, value_dim] = self.dims;
        self.for_each_block(|block| {
            let products =
                gather(q, &block.queries, dim).times(&gather(k, &block.keys, dim).transposed());
            let weights = self.dropped(block, self.weights(block, products.elements()));
            let weights = Matrix::new(weights, products.shape());
            add_to(
                output,
                &block.queries,
                &weights.times(&gather(v, &block.keys, value_dim)),
            );
        });
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, (), 3>, [of_q, of_k, of_v]: [&mut [R]; 3]) {
        let ([q, k, v], [dim, value_dim]) = (pass.inputs, self.dims);
        let scale = R::of(self.options.scale(dim));
        self.for_each_block(|block| {
            let (queries, keys) = (gather(q, &block.queries, dim), gather(k, &block.keys, dim));
            let grad = gather(pass.grads[0], &block.queries, value_dim);
            let products = queries.times(&keys.transposed());
            let shape @ [_, width] = products.shape();
            let weights = self.weights(block, products.elements());

            let of_weights = grad.times(&gather(v, &block.keys, value_dim).transposed());
            let of_weights = self.dropped(block, of_weights.elements().to_vec());
            let mut of_products = vec![R::zero(); weights.len()];
            for (slot, span) in block.spans.iter().enumerate() {
                let places = slot * width + span.start..slot * width + span.end;
                let terms = places
                    .clone()
                    .map(|at| (weights[at] * of_weights[at]).wide());
                let mean = R::of(terms.sum());
                let products = products.elements();
                for at in places {
                    let (_, slope) = self.score(products[at], scale);
                    of_products[at] = weights[at] * (of_weights[at] - mean) * slope;
                }
            }
            let of_products = Matrix::new(of_products, shape);
            add_to(of_q, &block.queries, &of_products.times(&keys));
            add_to(of_k, &block.keys, &of_products.transposed().times(&queries));
            let weights = Matrix::new(self.dropped(block, weights), shape);
            add_to(of_v, &block.keys, &weights.transposed().times(&grad));
        });
    }
}

/// Some `heads` of `x`, each of `dim` elements, as the rows of a matrix.
fn gather<R: Real>(x: &[R], heads: &[usize], dim: usize) -> Matrix<R> {
    let mut elements = Vec::with_capacity(heads.len() * dim);
    (heads.iter()).for_each(|head| elements.extend_from_slice(&x[head * dim..][..dim]));
    Matrix::new(elements, [heads.len(), dim])
}

/// Adds the rows of `terms` to some `heads` of `x`.
fn add_to<R: Real>(x: &mut [R], heads: &[usize], terms: &Matrix<R>) {
    let [_, dim] = terms.shape();
    for (head, row) in heads.iter().zip(terms.elements().chunks_exact(dim)) {
        (x[head * dim..].iter_mut().zip(row)).for_each(|(sum, &term)| *sum += term);
    }
}
