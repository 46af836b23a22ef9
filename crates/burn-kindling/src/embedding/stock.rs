//! Bags of embeddings, and the hash, from stock ops.

use burn::tensor::{DType, Int, Tensor, TensorData};
use kindling_kernels::embedding::{BagMode, HASH_MULTIPLIERS, Hashing};

use super::{Bags, Ids};
use crate::check::require;
use crate::ragged::named_pool;
use crate::stock::{INDEX, check_scratch, degenerate, widen, working_size};
use crate::{Pooling, Segments};

#[track_caller]
pub(super) fn embedding_bag(
    op: &str,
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
    let (dtype, float) = (table.dtype(), working_size(table.dtype()));
    let looked_up = ids.len().saturating_mul(width);
    check_scratch(
        op,
        &[
            (float, table.shape().num_elements()),
            (4 * float, looked_up),
            (INDEX, ids.len()),
        ],
    );
    // Widening before the lookup sums the table's gradient in full precision too.
    let mut rows = widen(table).select(0, ids.to_tensor());
    if let Some(weights) = weights {
        rows = rows * widen(weights).unsqueeze_dim(1);
    }
    let pooling = match mode {
        BagMode::Sum => Pooling::Sum,
        BagMode::Mean => Pooling::Mean,
        BagMode::Max => Pooling::Max,
        other => panic!("{op}: {other:?} needs a newer burn-kindling"),
    };
    let pooled = match bags {
        Bags::OfSize(size) => pool_equal(op, rows.reshape([count, size, width]), pooling),
        Bags::Ragged(segments) => named_pool(op, rows, segments, pooling),
    };
    pooled.cast(dtype)
}

#[track_caller]
fn pool_equal(op: &str, bags: Tensor<3>, pooling: Pooling) -> Tensor<2> {
    match pooling {
        Pooling::Sum => bags.sum_dim(1).squeeze_dim(1),
        Pooling::Mean => bags.mean_dim(1).squeeze_dim(1),
        // Backends differ on NaNs and ties in `max_dim`.
        _ => {
            let [count, size, _] = bags.dims();
            let segments = Segments::from_lengths(&vec![size; count], &bags.device());
            named_pool(op, bags.flatten(0, 1), &require(op, segments), pooling)
        }
    }
}

#[track_caller]
pub(super) fn hash_ids(op: &str, keys: Tensor<2, Int>, hashing: Hashing) -> Tensor<1, Int> {
    let (device, [tokens, features]) = (keys.device(), keys.dims());
    if tokens * features == 0 {
        return Tensor::empty([0], (&device, DType::I32));
    }
    check_scratch(
        op,
        &[(5 * size_of::<i32>(), tokens * features * hashing.hashes)],
    );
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
