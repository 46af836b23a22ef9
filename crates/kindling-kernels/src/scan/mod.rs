//! Scans: running sums, products, maxima and more, along any dims, with their gradients.
//!
//! One engine serves every [`Operator`]. It is deterministic, and never waits without bound.

mod backward;
mod engine;
mod forward;
mod operators;
mod recurrence;
mod spec;

pub use crate::collective::{Acc, Operator, State};
pub use crate::math::infinity;
pub use backward::scan_backward;
pub use forward::{scan, scan_with};
pub use recurrence::{
    RecurrenceGrads, gated_recurrence, gated_recurrence_backward, linear_recurrence,
    linear_recurrence_backward,
};
pub use spec::{Gating, ScanOp, ScanSpec, Strategy, check_dims, initial_shape};
