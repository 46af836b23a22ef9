//! The bottom layer: what every op needs to get from tensors to a launch. That is checks, geometry
//! and strided access.

mod buffer;
pub(crate) mod check;
mod device;
mod error;
mod launcher;
mod layout;
mod matrix;
mod optional;
mod policy;
mod source;
mod target;
mod tile_kind;
mod tile_support;
mod trip_count;

pub(crate) use buffer::buffer;
pub use cubecl::std::tensor::TensorHandle;
pub(crate) use device::{may_assume_no_nan, most_turns, ptx_architecture};
pub use error::KernelError;
pub(crate) use launcher::{Grid, accumulator};
pub use launcher::{Launcher, launches};
pub(crate) use layout::{Axis, Layout, Order};
pub(crate) use matrix::{Matrix, MatrixLaunch, RowVectors, rows_are_vectors};
pub(crate) use optional::{Optional, OptionalExpand};
pub(crate) use policy::{PREFETCH_BYTES, VECTOR_BYTES};
pub(crate) use source::{Source, Strided, read_or, starts_aligned};
pub(crate) use target::{Output, Target, scratch, stand_in, write_any};
pub use tile_kind::{MatmulPrecision, TileKind};
pub(crate) use trip_count::TripCount;
