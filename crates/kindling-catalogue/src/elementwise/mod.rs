//! The binary ops, with broadcasting.

pub mod oracle;
