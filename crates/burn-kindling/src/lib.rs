//! Ragged sequences, scans and fused ops for [Burn](https://burn.dev), with their own gradients.
//!
//! Each op is a plain function on [`Tensor`](burn::tensor::Tensor). On a CubeCL device it runs one
//! of our kernels forward and another backward. On any other backend it gives the same values and
//! gradients through stock ops; [`is_accelerated`] tells which. The layers are in [`nn`].
//!
//! ```
//! use burn::tensor::{Device, Tensor};
//! use burn_kindling::{Segments, segment_mean, seq2col};
//!
//! # let device = Device::flex();
//! // Two sentences, of two words and one, with no padding.
//! let segments = Segments::from_lengths(&[2, 1], &device)?;
//! let words = Tensor::<2>::from_floats([[1.0], [2.0], [3.0]], &device);
//! let sentences = segment_mean(seq2col(words, &segments, 1), &segments);
//! assert_eq!(sentences.into_data().to_vec::<f32>()?, [0.5, 1.5, 1.0, 0.0, 3.0, 0.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Misuse panics at the call, as in Burn, with the op, the argument and the numbers.

// With no runtime, every op takes its stock path and the rest goes unused.
#![cfg_attr(not(feature = "_cube"), allow(unused))]

mod backend;
mod check;
mod elementwise;
mod embedding;
mod install;
mod linear;
#[cfg(doctest)]
mod manual;
mod maxout;
mod mish;
pub mod nn;
mod norm;
pub mod optim;
mod patches;
mod ragged;
mod scan;
mod stock;

pub use backend::{is_accelerated, kernel_launches};
pub use elementwise::{affine, bias, pairwise, pairwise_scalar, scale, scale_bias};
pub use embedding::{BagMode, Bags, Ids, IdsError, embedding_bag, weighted_embedding_bag};
pub use install::{InstallError, install};
pub use kindling_kernels::elementwise::{BinaryOp, Condition};
pub use kindling_kernels::norm::Activation;
pub use kindling_kernels::ragged::Pooling;
pub use kindling_kernels::scan::ScanOp;
pub use linear::{tall_linear, window_linear};
pub use maxout::{maxout, maxout_with_indices};
pub use mish::{mish, mish_with_threshold};
pub use norm::{NormOptions, activation_norm};
pub use patches::{PatchOptions, col2im, im2col};
pub use ragged::{
    PadOptions, Segments, SegmentsError, pad, padding_mask, segment_broadcast, segment_first,
    segment_last, segment_max, segment_max_with_indices, segment_mean, segment_min,
    segment_min_with_indices, segment_softmax, segment_sum, seq2col, unpad,
};
pub use scan::{
    ScanOptions, cummax, cummin, cumprod, cumsum, gated_recurrence, linear_recurrence,
    logcumsumexp, scan,
};

#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Readme;
