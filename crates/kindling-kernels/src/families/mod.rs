//! The top layer: one module for each family of ops, with its forward and backward passes side by
//! side and its tuning in `policy`. A family never imports another. What two of them need belongs
//! in [`crate::primitives`].

#[doc(hidden)]
pub mod activation;
pub mod adamw;
pub mod attention;
#[doc(hidden)]
pub mod cross_entropy;
pub mod dropout;
pub mod elementwise;
pub mod embedding;
#[doc(hidden)]
pub mod graph;
#[doc(hidden)]
pub mod linear;
#[doc(hidden)]
pub mod linear_cross_entropy;
pub mod maxout;
pub mod norm;
pub mod patches;
pub mod ragged;
pub mod recurrent;
#[doc(hidden)]
pub mod rotary;
pub mod scan;
pub mod sort;

#[doc(inline)]
pub use activation::mish;
