//! Combining values across the units of a plane, a cube or a launch.

mod butterfly;
mod cube;
mod gang;
mod grid;
mod market;
mod operator;
mod summary;

pub(crate) use butterfly::{Butterfly, join};
pub(crate) use cube::{Team, scan_cube};
pub(crate) use gang::{Gangs, sum_gang};
pub(crate) use grid::sum_partials;
pub(crate) use market::{Market, Trading, first_moved};
pub use operator::{Acc, Operator, State};
pub(crate) use operator::{Combiner, NoShortcut, Shortcut, Stored, Sum};
pub(crate) use summary::Summary;
