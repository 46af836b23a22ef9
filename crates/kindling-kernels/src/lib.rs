//! CubeCL kernels, forward and backward, for ragged sequences, scans and fused element-wise ops.
//!
//! This crate knows nothing of Burn; `burn-kindling` is the extension built on it. Each function
//! takes a [`Launcher`] and tensors of any strides, checks them, allocates its outputs and queues
//! its kernels. Nothing reads back from the device. A tensor passed by value may be overwritten,
//! if no other handle shares its buffer.

// `#[cube]` code is lowered, not run: it has no iterators, let chains, `div_ceil` or
// `is_multiple_of`. The macro also generates public items with no docs, and binds type parameters
// that a body need not name.
#![allow(
    missing_docs,
    clippy::collapsible_if,
    clippy::extra_unused_type_parameters,
    clippy::needless_range_loop,
    clippy::manual_div_ceil,
    clippy::manual_is_multiple_of,
    clippy::too_many_arguments
)]

pub mod adamw;
#[doc(hidden)]
pub mod any_float;
mod collective;
pub mod elementwise;
pub mod embedding;
mod error;
mod launch;
#[doc(hidden)]
pub mod linear;
mod math;
pub mod maxout;
pub mod mish;
pub mod norm;
pub mod patches;
pub mod ragged;
pub mod scan;

pub use cubecl::std::tensor::TensorHandle;
pub use error::KernelError;
pub use launch::{Launcher, launches};
