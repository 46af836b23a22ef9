//! The top layer: one module for each family of ops, with its forward and backward passes side by
//! side and its tuning in `policy`. A family never imports another. What two of them need belongs
//! in [`crate::primitives`].

pub mod adamw;
pub mod elementwise;
pub mod embedding;
#[doc(hidden)]
pub mod linear;
pub mod maxout;
pub mod mish;
pub mod norm;
pub mod patches;
pub mod ragged;
pub mod scan;
