//! Layer normalization, fused with the steps on either side of it.
//!
//! An encoder block usually follows its matmul with five steps: it adds a bias, applies an
//! activation, normalizes each row, drops some values and adds the block's input back. As separate
//! ops, each step reads and writes the whole tensor. [`activation_norm`] does all five in one pass
//! over memory. [`NormOptions`] chooses the activation, the norm's epsilon and the dropout.
//!
//! [`nn::WindowEncoder`](crate::nn::WindowEncoder) is a stack of such blocks. The plain
//! [`layer_norm`](crate::layer_norm) and [`rms_norm`](crate::rms_norm) run on the same kernels.
//!
//! # Examples
//!
//! Maxout turns the row into `[5, 7]`, the norm turns that into `[-1, 1]`, `gamma` doubles it, and
//! the residual adds 10.
//!
//! ```
//! use burn::tensor::{Device, Tensor};
//! use burn_kindling::normalization::{Activation, NormOptions, activation_norm};
//!
//! let device = Device::flex();
//! let x = Tensor::<2>::from_floats([[1.0, 5.0, 7.0, 2.0]], &device);
//! let bias = Tensor::zeros([4], &device);
//! let (gamma, beta) = (Tensor::full([2], 2.0, &device), Tensor::zeros([2], &device));
//! let residual = Tensor::full([1, 2], 10.0, &device);
//!
//! let options = NormOptions::new(Activation::Maxout { pieces: 2 }).with_epsilon(0.0);
//! let y = activation_norm(x, bias, gamma, beta, Some(residual), options);
//! assert_eq!(y.into_data().try_to_vec::<f32>()?, [8.0, 12.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use kindling_kernels::norm::Activation;

pub use crate::norm::{NormOptions, activation_norm};
