//! Training steps that are recorded once and replayed, and the dropout that they can hold.
//!
//! With small batches, a GPU finishes each kernel before the host has queued the next. A
//! [`TrainingStep`] records the launches of a whole step, and replays them on each new batch for
//! the price of a few. The batches may differ in size: the step's inputs have a fixed capacity, and
//! the rows to spare are kept out of the loss. [`TrainingStep`] has an example.

pub use crate::capture::{
    CaptureStatus, RefillError, RowBuffer, StepInputs, StepOutput, TrainingStep,
};
pub use crate::dropout::dropout;
pub use crate::random::seeded;
