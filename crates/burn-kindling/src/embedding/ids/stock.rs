//! The hash, as a direct loop for backends without CubeCL.

use burn::tensor::{DType, Int, Tensor, TensorData};
use kindling_kernels::embedding::{HASH_MULTIPLIERS, Hashing};

use crate::check::{integers, read, require};
use crate::stock::check_scratch;

#[track_caller]
pub(super) fn hash_ids(op: &str, keys: Tensor<2, Int>, hashing: Hashing) -> Tensor<1, Int> {
    let (device, [tokens, features]) = (keys.device(), keys.dims());
    let (functions, count) = (
        features * hashing.hashes,
        tokens * features * hashing.hashes,
    );
    if count == 0 {
        return Tensor::empty([0], (&device, DType::I32));
    }
    check_scratch(
        op,
        &[
            (3 * size_of::<i32>(), count),
            (size_of::<i64>(), tokens * features),
        ],
    );
    // A well-spread constant for each hash function.
    let salts = (1..=functions as u32).map(|number| mix(mix(hashing.seed).wrapping_add(number)));
    let salts: Vec<u32> = salts.collect();
    let (keys, mut ids) = (require(op, read(keys)), Vec::with_capacity(count));
    for (key, salts) in integers(&keys).zip(salts.chunks_exact(hashing.hashes).cycle()) {
        let hashes = salts.iter().map(|salt| mix(salt.wrapping_add(key as u32)));
        ids.extend(hashes.map(|hash| ((hash & 0x7fff_ffff) % hashing.limit as u32) as i32));
    }
    Tensor::from_data(TensorData::new(ids, [count]), (&device, DType::I32))
}

fn mix(value: u32) -> u32 {
    HASH_MULTIPLIERS.into_iter().fold(value, |hash, factor| {
        let product = hash.wrapping_mul(factor);
        product ^ (product >> 16)
    })
}
