//! Bags of embeddings.

use anyhow::Result;
use burn::tensor::{Device, Tensor};
use burn_kindling::{BagMode, Ids};
use kindling_catalogue::Array;
use kindling_catalogue::embedding::oracle::{self as oracle, Bags, Mode};

use super::arrays::{incoming_gradient, random};
use super::trial::{Comparison, Trial};

const TABLE: [usize; 2] = [300, 32];
const BAGS: usize = 80;
const SIZE: usize = 4;

pub fn embedding_bag(device: &Device) -> Result<Comparison> {
    let (table, bags) = (random(&TABLE, 0), bags());
    let ids = Ids::from_slice(&bags.ids, TABLE[0], device)?;
    let (value, grad, [table_grad, _]) = reference(&table, None, &bags);
    let trial = Trial {
        inputs: [table],
        input_grads: [table_grad],
        value,
        grad,
    };
    trial.compare(
        device,
        |[table]| burn_kindling::embedding_bag(table, &ids, SIZE, BagMode::Sum),
        |[table]| stock_sum(table.select(0, ids.to_tensor())),
    )
}

pub fn weighted_embedding_bag(device: &Device) -> Result<Comparison> {
    // A trial's inputs share one rank, so the weights are a column.
    let (table, weights, bags) = (random(&TABLE, 0), random(&[BAGS * SIZE, 1], 1), bags());
    let ids = Ids::from_slice(&bags.ids, TABLE[0], device)?;
    let (value, grad, [table_grad, weights_grad]) = reference(&table, Some(&weights), &bags);
    let trial = Trial {
        input_grads: [table_grad, Array::new(&weights.shape, weights_grad.data)],
        inputs: [table, weights],
        value,
        grad,
    };
    trial.compare(
        device,
        |[table, weights]| {
            let weights = weights.squeeze_dim(1);
            burn_kindling::weighted_embedding_bag(table, &ids, weights, SIZE, BagMode::Sum)
        },
        |[table, weights]| stock_sum(table.select(0, ids.to_tensor()) * weights),
    )
}

/// Low ids are the most frequent, and some rows are never named.
fn bags() -> Bags {
    let mut rng = fastrand::Rng::with_seed(0);
    let id = |_| rng.usize(..TABLE[0]) >> rng.usize(..8);
    Bags {
        ids: (0..BAGS * SIZE).map(id).collect(),
        lengths: vec![SIZE; BAGS],
    }
}

/// The sums, a gradient for them, and from that the gradients of the table and the weights.
fn reference(table: &Array, weights: Option<&Array>, bags: &Bags) -> (Array, Array, [Array; 2]) {
    let value = oracle::embedding_bag(table, weights, bags, Mode::Sum);
    let grad = incoming_gradient(&value.shape);
    let input_grads = oracle::embedding_bag_backward(table, weights, bags, Mode::Sum, &grad);
    (value, grad, input_grads)
}

fn stock_sum(rows: Tensor<2>) -> Tensor<2> {
    let bags = rows.reshape([BAGS, SIZE, TABLE[1]]);
    bags.sum_dim(1).squeeze_dim(1)
}
