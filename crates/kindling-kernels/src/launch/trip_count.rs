//! The trip count of a loop that indexes a local array.
//!
//! On CUDA, CubeCL has LLVM unroll such a loop whole if its count is a constant, however large. The
//! time to compile then grows with the square of the count. So a large one is given at run time.

use cubecl::prelude::*;

use super::optional::{Optional, OptionalExpand};
use super::policy::MOST_CONSTANT_TRIPS;

#[derive(CubeType, CubeLaunch)]
pub(crate) struct TripCount {
    many: Optional<usize>,
    #[cube(comptime)]
    count: usize,
}

impl TripCount {
    pub fn arg(count: usize) -> TripCountLaunch {
        TripCountLaunch::new((count > MOST_CONSTANT_TRIPS).then_some(count), count)
    }
}

#[cube]
impl TripCount {
    pub fn get(&self) -> usize {
        #[comptime]
        match &self.many {
            Optional::Some(count) => *count,
            Optional::None => comptime!(self.count).runtime(),
        }
    }
}
