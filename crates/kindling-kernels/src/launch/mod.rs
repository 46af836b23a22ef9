//! What every op needs to get from tensors to a launch: checks, geometry and strided access.

pub(crate) mod check;
mod launcher;
mod layout;
mod prefetch;
mod source;
mod target;

pub(crate) use launcher::{Grid, accumulator};
pub use launcher::{Launcher, launches};
pub(crate) use layout::{Axis, Order};
pub(crate) use prefetch::{PREFETCH_BYTES, Prefetch};
pub(crate) use source::{Source, Strided, read_or};
pub(crate) use target::{Output, Target, buffer, scratch, stand_in, stored_len};
