//! Bags of embeddings, and the hash, from stock ops.

use burn::tensor::{DType, Int, Tensor, TensorData};
use kindling_kernels::embedding::{BagMode, HASH_MULTIPLIERS, Hashing};

use super::{Bags, Ids};
use crate::stock::{degenerate, in_full_precision, widen};
use crate::{Segments, segment_max, segment_mean, segment_sum};

pub(super) fn embedding_bag(
    table: Tensor<2>,
    ids: &Ids,
    weights: Option<Tensor<1>>,
    bags: Bags,
    count: usize,
    mode: BagMode,
) -> Tensor<2> {
    let [_, width] = table.dims();
    if ids.is_empty() || width == 0 {
        let zeros = degenerate(table, [count, width]);
        return match weights {
            Some(weights) => zeros + degenerate(weights, [count, width]),
            None => zeros,
        };
    }
    // Widening before the lookup sums the table's gradient in full precision too.
    in_full_precision(table, |table| {
        let mut rows = table.select(0, ids.to_tensor());
        if let Some(weights) = weights {
            rows = rows * widen(weights).unsqueeze_dim(1);
        }
        match bags {
            Bags::OfSize(size) => pool_equal(rows.reshape([count, size, width]), mode),
            Bags::Ragged(segments) => pool_ragged(rows, segments, mode),
        }
    })
}

fn pool_equal(bags: Tensor<3>, mode: BagMode) -> Tensor<2> {
    match mode {
        BagMode::Sum => bags.sum_dim(1).squeeze_dim(1),
        BagMode::Mean => bags.mean_dim(1).squeeze_dim(1),
        // Backends differ on NaNs and ties in `max_dim`.
        BagMode::Max => {
            let [count, size, _] = bags.dims();
            let segments = Segments::from_lengths(&vec![size; count], &bags.device());
            segment_max(
                bags.flatten(0, 1),
                &segments.expect("ids have a lower limit"),
            )
        }
        other => unknown(other),
    }
}

fn pool_ragged(rows: Tensor<2>, segments: &Segments, mode: BagMode) -> Tensor<2> {
    match mode {
        BagMode::Sum => segment_sum(rows, segments),
        BagMode::Mean => segment_mean(rows, segments),
        BagMode::Max => segment_max(rows, segments),
        other => unknown(other),
    }
}

fn unknown(mode: BagMode) -> ! {
    panic!("embedding_bag: {mode:?} needs a newer burn-kindling")
}

pub(super) fn hash_ids(keys: Tensor<2, Int>, hashing: Hashing) -> Tensor<1, Int> {
    let (device, [tokens, features]) = (keys.device(), keys.dims());
    if tokens * features == 0 {
        return Tensor::empty([0], (&device, DType::I32));
    }
    let salts = (0..(features * hashing.hashes) as u32).map(|n| salt(hashing.seed, n) as i32);
    let salts = TensorData::new(salts.collect(), [1, features, hashing.hashes]);
    let salts = Tensor::<3, Int>::from_data(salts, (&device, DType::I32));

    let salted = keys.cast(DType::I32).unsqueeze_dim::<3>(2) + salts;
    let mixed = HASH_MULTIPLIERS.into_iter().fold(salted, |hash, factor| {
        let product = hash * factor as i32;
        // The mask undoes the sign extension of the shift.
        let high = product
            .clone()
            .bitwise_right_shift_scalar(16)
            .bitwise_and_scalar(0xffff);
        product.bitwise_xor(high)
    });
    mixed
        .bitwise_and_scalar(i32::MAX)
        .remainder_scalar(hashing.limit as i32)
        .flatten(0, 2)
}

/// A well-spread constant for the `n`th hash function under `seed`.
fn salt(seed: u32, n: u32) -> u32 {
    let mix = |value: u32| {
        HASH_MULTIPLIERS.into_iter().fold(value, |hash, factor| {
            let product = hash.wrapping_mul(factor);
            product ^ (product >> 16)
        })
    };
    mix(mix(seed).wrapping_add(n + 1))
}
