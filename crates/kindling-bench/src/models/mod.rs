//! The model benchmark's figures: what each worker process records, and the rows made of that.

pub mod job;
mod kept;
pub mod record;
mod row;
pub mod summary;
