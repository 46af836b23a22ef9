//! The ops of a transformer on packed sequences.
//!
//! | Step | Ops |
//! |---|---|
//! | Normalize each row | [`rms_norm`] and [`layer_norm`] |
//! | Add the residual, and then normalize | [`add_rms_norm`] and [`add_layer_norm`] |
//! | Give queries and keys their positions | [`rotary()`] and [`rotary_at`] |
//! | Attend within each sequence | [`attention()`] and [`cross_attention`] |
//! | Gate the feed-forward block | [`swiglu`], [`geglu`] and [`geglu_tanh`] |
//! | Score the predictions | [`cross_entropy()`] and [`linear_cross_entropy()`] |
//!
//! The ops that hold no matmul make one pass over their rows forward, and one backward. Parameters
//! may stay f32 beside f16 or bf16 activations.
//!
//! # Examples
//!
//! A block adds its output to the residual, and normalizes the sum for the next block. Here the
//! normalized row then serves as the logits of two classes.
//!
//! ```
//! use burn::tensor::{Device, Tensor};
//! use burn_kindling::transformers::{LossOptions, add_rms_norm, cross_entropy};
//!
//! let device = Device::flex();
//! let output = Tensor::<2>::from_floats([[1.0, 3.0]], &device);
//! let residual = Tensor::from_floats([[3.0, 1.0]], &device);
//! let (logits, residual) = add_rms_norm(output, residual, Tensor::ones([2], &device), 0.0);
//! assert_eq!(residual.into_data().try_to_vec::<f32>()?, [4.0, 4.0]);
//! assert_eq!(logits.to_data().try_to_vec::<f32>()?, [1.0, 1.0]);
//!
//! let loss = cross_entropy(logits, Tensor::from_ints([0], &device), LossOptions::new());
//! assert!((loss.into_scalar::<f32>() - 2f32.ln()).abs() < 1e-6);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use kindling_kernels::cross_entropy::{LossOptions, LossReduction};

pub use crate::attend::{AttentionOptions, attention, cross_attention};
pub use crate::cross_entropy::cross_entropy;
pub use crate::gated::{geglu, geglu_tanh, swiglu};
pub use crate::linear_cross_entropy::linear_cross_entropy;
pub use crate::norm::{add_layer_norm, add_rms_norm, layer_norm, rms_norm};
pub use crate::rotary::{RotaryOptions, rotary, rotary_at};
