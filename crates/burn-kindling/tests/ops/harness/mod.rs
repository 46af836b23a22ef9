mod compare;
mod device;
mod public;
mod samples;

pub use compare::*;
pub use device::*;
pub use kindling_oracle::Array;
pub use public::*;
pub use samples::*;
