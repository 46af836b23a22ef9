//! Maxout, mish, the other activations of one element, and the gated activations.

mod maxout;
mod mish;
pub mod oracle;
mod pointwise;

pub(crate) use pointwise::{geglu, pointwise, stock, swiglu};
pub(crate) use {maxout::max_in_pairs, maxout::maxout, mish::mish};
