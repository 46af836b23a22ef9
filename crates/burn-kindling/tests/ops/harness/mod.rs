mod compare;
mod device;
mod public;
mod samples;
mod scans;

pub use compare::*;
pub use device::*;
pub use kindling_oracle::Array;
pub use public::*;
pub use samples::*;
pub use scans::*;
