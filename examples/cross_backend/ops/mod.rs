//! For each public op: its inputs, its reference, and the same thing in plain Burn.
//!
//! The stock versions use no matmul or convolution and few reductions, because Burn takes seconds
//! to tune each of those. The benchmark has the fastest stock versions, at realistic sizes.
//! For the same reason `tall_linear` and `window_linear`, which are Burn's matmul, are left out.

mod activation;
mod elementwise;
mod embedding;
mod patches;
mod ragged;
mod scan;

use anyhow::Result;
use burn::tensor::Device;

use super::{arrays, trial};

type Measure = fn(&Device) -> Result<trial::Comparison>;

macro_rules! by_name {
    ($($family:ident: $($op:ident),+;)+) => {
        &[$($((stringify!($op), $family::$op),)+)+]
    };
}

pub const ALL: &[(&str, Measure)] = by_name! {
    activation: mish, mish_with_threshold, maxout, maxout_with_indices, activation_norm;
    ragged: seq2col, segment_sum, segment_mean, segment_max, segment_max_with_indices;
    ragged: segment_min, segment_min_with_indices, segment_first, segment_last, segment_broadcast;
    ragged: segment_softmax, pad, unpad;
    scan: cumsum, cumprod, cummax, cummin, logcumsumexp, scan, linear_recurrence, gated_recurrence;
    embedding: embedding_bag, weighted_embedding_bag;
    patches: im2col, col2im;
    elementwise: scale_bias, scale, bias, affine, pairwise, pairwise_scalar;
};
