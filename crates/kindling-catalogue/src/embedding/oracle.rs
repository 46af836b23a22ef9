//! Bags of embeddings: look rows up, weigh them, and pool them as [`ragged`] does.

use burn_kindling::BagMode;
use serde::{Deserialize, Serialize};

use crate::Array;
use crate::ragged::oracle as ragged;

/// Ids, in bags.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bags {
    /// Rows of the table.
    pub ids: Vec<usize>,
    /// The ids in each bag.
    pub lengths: Vec<usize>,
}

impl Bags {
    /// Bags in which half the ids are one of `rows`, and the rest fall off as in Zipf's law.
    pub fn skewed(lengths: Vec<usize>, rows: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(rows as u64);
        let id = |_| {
            let rank = (rows as f64 + 1.0).powf(rng.f64()) as usize;
            if rng.bool() { rows / 3 } else { rows - rank }
        };
        let ids = (0..lengths.iter().sum()).map(id).collect();
        Self { ids, lengths }
    }

    /// These bags with `padding_id` taken out, and the positions of the ids that are left.
    pub fn without(&self, padding_id: Option<usize>) -> (Self, Vec<usize>) {
        let stays = |position: &usize| Some(self.ids[*position]) != padding_id;
        let kept = Vec::from_iter((0..self.ids.len()).filter(stays));
        let spans = ragged::spans(&self.lengths).into_iter();
        let bags = Self {
            ids: kept.iter().map(|&position| self.ids[position]).collect(),
            lengths: spans.map(|span| span.filter(stays).count()).collect(),
        };
        (bags, kept)
    }

    /// The size of every bag, if they have one.
    pub fn common_size(&self) -> Option<usize> {
        let size = *self.lengths.first()?;
        (size > 0 && self.lengths.iter().all(|&len| len == size)).then_some(size)
    }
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
pub fn embedding_bag(table: &Array, weights: Option<&Array>, bags: &Bags, mode: BagMode) -> Array {
    let rows = weighted_rows(table, &bags.ids, weights);
    match mode {
        BagMode::Sum => ragged::sum(&rows, &bags.lengths),
        BagMode::Mean => ragged::mean(&rows, &bags.lengths),
        BagMode::Max => ragged::max(&rows, &bags.lengths).0,
        other => panic!("the oracle lacks {other:?}"),
    }
}

/// The gradients of [`embedding_bag`]: the table's, then the weights'.
pub fn embedding_bag_backward(
    table: &Array,
    weights: Option<&Array>,
    bags: &Bags,
    mode: BagMode,
    grad: &Array,
) -> [Array; 2] {
    let Bags { ids, lengths } = bags;
    let shares = match mode {
        BagMode::Sum => ragged::sum_backward(lengths, grad),
        BagMode::Mean => ragged::mean_backward(lengths, grad),
        BagMode::Max => ragged::max_backward(&weighted_rows(table, ids, weights), lengths, grad),
        other => panic!("the oracle lacks {other:?}"),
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
