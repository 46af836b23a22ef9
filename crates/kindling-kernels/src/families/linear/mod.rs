//! Linear layers on Kindling's own matmul, and split-K for a caller that has another.

mod backward;
mod forward;
mod policy;
mod rows;
mod split_k;

pub use self::{
    backward::{add_input_gradient, input_gradient, parameter_gradients},
    forward::{forward, forward_with_maxout},
    rows::Rows,
};
pub use crate::primitives::matmul::MOST_FUSED_PIECES;
pub use split_k::{finish_weight_gradient, split_k_count};
