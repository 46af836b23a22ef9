//! The tail of an encoder block, in one pass each way:
//! `residual + dropout(layer_norm(activation(x + bias)))`.
//!
//! A group of units holds one row in registers. Backward works the row's statistics and its dropout
//! out again, so it needs only what the activation picked.

mod backward;
mod dropout;
mod forward;
mod policy;
mod row;
mod spec;
mod sums;

pub use backward::{NormGrads, backward};
pub use forward::{Picks, forward, forward_with_picks};
pub use spec::{Activation, NormInputs, NormSpec, WIDEST_ROW};
