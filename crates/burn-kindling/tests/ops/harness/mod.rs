mod compare;
mod device;
mod process;
mod public;
mod samples;
mod scans;

pub use compare::*;
pub use device::*;
pub use kindling_catalogue::Array;
pub use process::*;
pub use public::*;
pub use samples::*;
pub use scans::*;
