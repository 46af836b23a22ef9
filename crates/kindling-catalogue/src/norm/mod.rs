//! Bias, activation and layer norm.

pub mod oracle;
