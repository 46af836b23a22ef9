//! Scans: running sums, products, maxima and more, along any dims, with their gradients.
//!
//! [`scan()`] runs a built-in operator, [`scan_with`] runs an [`Operator`] of your own, and
//! [`linear_recurrence`] runs a recurrence. One engine serves them all. It gives the same bits on
//! every run, and no part of a kernel ever waits for another without bound.

mod backward;
#[doc(hidden)]
pub mod custom;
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
#[doc(hidden)]
pub use recurrence::{KeptRecurrence, recurrence_backward, recurrence_with_state};
pub use recurrence::{
    RecurrenceGrads, gated_recurrence, gated_recurrence_backward, linear_recurrence,
    linear_recurrence_backward,
};
pub use spec::{Gating, ScanOp, ScanSpec, Strategy, check_dims, initial_shape};
