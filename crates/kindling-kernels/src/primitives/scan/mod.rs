//! Scans across the units of a cube, under any associative operator.

mod aggregate;
mod cube;

pub(crate) use aggregate::Aggregate;
pub(crate) use cube::{ScanGroup, scan_cube};
