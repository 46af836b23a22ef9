//! The benchmarks' measurements and their result file.

pub mod launches;
pub mod models;
pub mod results;
