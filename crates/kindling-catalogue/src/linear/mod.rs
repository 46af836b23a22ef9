//! Matrix products.

pub mod oracle;
