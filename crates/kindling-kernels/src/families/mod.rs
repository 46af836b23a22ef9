//! The top layer: one module for each family of ops, with its forward and backward passes side by
//! side and any tuning in `policy`. A family never imports another. What two of them need belongs
//! in [`crate::primitives`].

pub mod adamw;
pub mod elementwise;
pub mod embedding;
pub mod maxout;
pub mod norm;
pub mod patches;
pub mod ragged;
pub mod scan;

// These launches serve `burn-kindling`. What their forward passes keep and their backward passes take
// follows the kernels' design, so it is not promised.
#[doc(hidden)]
pub mod activation;
#[doc(hidden)]
pub mod attention;
#[doc(hidden)]
pub mod cross_entropy;
#[doc(hidden)]
pub mod dropout;
#[doc(hidden)]
pub mod graph;
#[doc(hidden)]
pub mod linear;
#[doc(hidden)]
pub mod linear_cross_entropy;
#[doc(hidden)]
pub mod recurrent;
#[doc(hidden)]
pub mod rotary;
#[doc(hidden)]
pub mod sort;

#[doc(inline)]
pub use activation::mish;
