//! The maths of the activations, for their own ops and for those that fuse them.

pub(crate) mod clipped;
pub(crate) mod curves;
pub(crate) mod maxout;
pub(crate) mod mish;
pub(crate) mod pointwise;
