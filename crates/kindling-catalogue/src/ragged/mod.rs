//! Ops on `[rows, width]` arrays whose rows fall into segments of the given lengths.

pub mod oracle;
