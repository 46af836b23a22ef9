//! Bags of embeddings: look rows up, weigh them, and pool them as [`ragged`] does.

use crate::Array;
use crate::ragged::oracle as ragged;

/// How a bag's rows become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// As [`ragged::sum`].
    Sum,
    /// As [`ragged::mean`].
    Mean,
    /// As [`ragged::max`].
    Max,
}

/// Ids, in bags.
#[derive(Clone, Debug)]
pub struct Bags {
    /// Rows of the table.
    pub ids: Vec<usize>,
    /// The ids in each bag.
    pub lengths: Vec<usize>,
}

/// Each id's row of `table`, times its weight.
fn weighted_rows(table: &Array, ids: &[usize], weights: Option<&Array>) -> Array {
    let width = table.shape[1];
    Array::from_fn(&[ids.len(), width], |i| {
        table.data[ids[i / width] * width + i % width] * weight(weights, i / width)
    })
}

fn weight(weights: Option<&Array>, position: usize) -> f64 {
    weights.map_or(1.0, |weights| weights.data[position])
}

/// Each bag's weighted rows, pooled.
pub fn embedding_bag(table: &Array, weights: Option<&Array>, bags: &Bags, mode: Mode) -> Array {
    let rows = weighted_rows(table, &bags.ids, weights);
    match mode {
        Mode::Sum => ragged::sum(&rows, &bags.lengths),
        Mode::Mean => ragged::mean(&rows, &bags.lengths),
        Mode::Max => ragged::max(&rows, &bags.lengths).0,
    }
}

/// The gradients of [`embedding_bag`]: the table's, then the weights'.
pub fn embedding_bag_backward(
    table: &Array,
    weights: Option<&Array>,
    bags: &Bags,
    mode: Mode,
    grad: &Array,
) -> [Array; 2] {
    let Bags { ids, lengths } = bags;
    let shares = match mode {
        Mode::Sum => ragged::sum_backward(lengths, grad),
        Mode::Mean => ragged::mean_backward(lengths, grad),
        Mode::Max => ragged::max_backward(&weighted_rows(table, ids, weights), lengths, grad),
    };
    let width = table.shape[1];
    let mut table_grad = Array::full(&table.shape, 0.0);
    let mut weights_grad = Array::full(&[ids.len()], 0.0);
    for (i, share) in shares.data.into_iter().enumerate() {
        let (position, entry) = (i / width, ids[i / width] * width + i % width);
        table_grad.data[entry] += share * weight(weights, position);
        weights_grad.data[position] += share * table.data[entry];
    }
    [table_grad, weights_grad]
}

/// The id below `limit` that hash function number `function` under `seed` gives `key`.
pub fn hash(key: u32, seed: u32, function: u32, limit: u32) -> u32 {
    let round = |value: u32, factor: u32| {
        let product = value.wrapping_mul(factor);
        product ^ (product >> 16)
    };
    let mix = |value| round(round(value, 0x85eb_ca6b), 0xc2b2_ae35);
    let salt = mix(mix(seed).wrapping_add(function + 1));
    (mix(key.wrapping_add(salt)) & 0x7fff_ffff) % limit
}
