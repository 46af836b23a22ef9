mod compare;
mod device;
mod limits;
mod process;
mod public;
mod samples;

pub use compare::*;
pub use device::*;
pub use kindling_catalogue::samples::{random, random_lengths};
pub use kindling_catalogue::tolerance::usual as tolerances;
pub use kindling_catalogue::{Array, FLOATS, download, upload};
pub use limits::{LEAST_DEVICE, chosen_plane_size};
pub use process::*;
pub use public::*;
pub use samples::*;
