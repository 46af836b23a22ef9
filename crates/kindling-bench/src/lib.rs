//! What the op benchmark and the model benchmark share.

pub mod launches;
pub mod results;
pub mod stock;
