//! Scans: running sums, products, maxima and more, along any dims, with their gradients.
//!
//! One engine serves every [`Operator`]. It is deterministic, and never waits without bound.

mod backward;
mod engine;
mod forward;
mod operators;
mod policy;
mod recurrence;
mod spec;

pub use crate::primitives::math::infinity;
pub use crate::primitives::operator::{Operator, State};
pub use crate::primitives::types::Acc;
pub use backward::scan_backward;
pub use forward::{scan, scan_with};
pub use recurrence::{
    RecurrenceGrads, gated_recurrence, gated_recurrence_backward, linear_recurrence,
    linear_recurrence_backward,
};
pub use spec::{Gating, ScanOp, ScanSpec, Strategy, check_dims, initial_shape};
