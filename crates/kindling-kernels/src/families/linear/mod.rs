//! Linear layers of very many rows.
//!
//! The functions here serve a caller that has a matmul of its own, and wants split-K for a weight's
//! gradient. Kindling's own products are reached through `burn-kindling`.

mod backward;
mod forward;
mod policy;
mod rows;
mod split_k;

#[doc(hidden)]
pub use self::{
    backward::{input_gradient, parameter_gradients},
    forward::{forward, forward_with_maxout},
    rows::Rows,
};
#[doc(hidden)]
pub use crate::primitives::matmul::MOST_FUSED_PIECES;
pub use split_k::{finish_weight_gradient, split_k_count, split_k_view};
