//! Everything that follows the linear layer of an encoder block, in one pass each way: `residual +
//! dropout(layer_norm(activation(x + bias)))`.
//!
//! A group of units holds one row in registers. The backward pass computes the row's mean, variance
//! and dropout mask again, so the forward pass need save only the elements that the activation
//! picked. The plain RMS and layer norms are the same two kernels with steps left out.

mod backward;
mod forward;
mod moments;
#[doc(hidden)]
pub mod plain;
mod policy;
mod row;
mod spec;

pub use crate::primitives::activation::clipped::ClippedLinear;
pub use backward::{NormGrads, backward};
pub use forward::{Picks, forward, forward_with_picks};
pub use spec::{Activation, NormInputs, NormSpec, WIDEST_ROW};
