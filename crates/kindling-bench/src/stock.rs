//! The stock baselines that the model benchmark shares with the op benchmark.

pub use kindling_catalogue::scan::baselines::{delayed, recurrence};
