//! Unfolding and folding images.

pub mod oracle;
