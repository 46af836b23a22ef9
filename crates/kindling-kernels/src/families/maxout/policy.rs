//! The tuning of maxout.

/// Few enough that backward's staged vectors fit the least shared memory that a runtime has.
pub const STAGING_UNITS: usize = 128;
