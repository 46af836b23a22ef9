//! Maxout, mish, GELU and other activations.
//!
//! [`maxout`] splits the last dim into groups of adjacent elements, called pieces, and keeps the
//! largest of each group. After a linear layer, that makes a piecewise linear activation whose
//! shape is learned. [`mish`] is a smooth alternative to ReLU that keeps the shape of its input.
//!
//! [`gelu`], [`gelu_tanh`], [`swish`], [`dish`], [`hard_swish`], [`hard_swish_mobilenet`] and
//! [`clipped_linear`] run on the same kernel as mish.
//!
//! All of them save memory in training. Maxout keeps only which piece won, and the others keep only
//! their input. The layers [`nn::Maxout`](crate::nn::Maxout) and [`nn::Mish`](crate::nn::Mish) put
//! a linear layer before those two.
//!
//! # Examples
//!
//! Maxout over pairs turns four columns into two. The gradient goes only to the larger of each
//! pair.
//!
//! ```
//! use burn::tensor::{Device, Tensor};
//! use burn_kindling::activations::maxout;
//!
//! let device = Device::flex().autodiff();
//! let x = Tensor::<2>::from_floats([[1.0, 5.0, 7.0, 2.0]], &device).require_grad();
//! let y = maxout(x.clone(), 2);
//! assert_eq!(y.to_data().try_to_vec::<f32>()?, [5.0, 7.0]);
//!
//! let grad = x.grad(&y.sum().backward()).ok_or("x is tracked")?;
//! assert_eq!(grad.into_data().try_to_vec::<f32>()?, [0.0, 1.0, 1.0, 0.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use kindling_kernels::norm::ClippedLinear;

pub use crate::maxout::{maxout, maxout_with_indices};
pub use crate::mish::{mish, mish_with_threshold};
pub use crate::pointwise::{
    clipped_linear, dish, gelu, gelu_tanh, hard_swish, hard_swish_mobilenet, swish,
};
