//! Maxout and mish.

mod maxout;
mod mish;
pub mod oracle;

pub(crate) use {maxout::maxout, mish::mish};
