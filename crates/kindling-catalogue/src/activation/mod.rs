//! Maxout and mish.

mod maxout;
mod mish;
pub mod oracle;

pub(crate) use {maxout::max_in_pairs, maxout::maxout, mish::mish};
