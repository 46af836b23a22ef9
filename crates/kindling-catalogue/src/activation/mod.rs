//! Maxout and mish.

pub mod oracle;
