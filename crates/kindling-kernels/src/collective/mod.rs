//! Combining values across the units of a plane or a cube, under any associative operator.

mod cube;
mod gang;
mod operator;
mod summary;

pub(crate) use cube::{Team, scan_cube};
pub(crate) use gang::{Gangs, sum_gang};
pub use operator::{Acc, Operator, State};
pub(crate) use operator::{Combiner, NoShortcut, Shortcut, Stored, Sum};
pub(crate) use summary::Summary;
