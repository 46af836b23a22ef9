//! Claiming the ops that have a [`StandIn`] in Burn's search for fusions.
//!
//! The search divides queued ops into blocks, and lets the best fuser take the head of each.
//! Claiming only a head that is such an op would miss most, as Burn runs unfused:
//!
//! - the op after a head that is not worth fusing, as in `(x * 2).cumsum(0)`;
//! - at a read, all that follows a fused head;
//! - every block, if the ops left over from some cannot be put in order.
//!
//! So once a search has met such an op, this fuser claims each of its blocks whole, and
//! [`Program`] hands the other ops back to the other fusers. Any other search is left alone.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use burn::backend::ir::OperationIr;
use burn_cubecl::CubeDevice;
use burn_cubecl::fusion::{self, CubeFuser, CubeOptimization, OptimizationProvider, RegistryError};
use burn_fusion::{FuserProperties, FuserStatus, OperationFuser};

use super::InstallError;
use super::program::Program;
use super::stand_in::StandIn;

pub(super) fn register(stand_in: StandIn) -> Result<(), InstallError> {
    match fusion::register(Provider) {
        // One fuser serves every stand-in, so it may be there already.
        Ok(()) | Err(RegistryError::DuplicateOptimization { .. }) => {
            stand_in.install();
            Ok(())
        }
        Err(RegistryError::ServiceRunning) => Err(InstallError::TooLate),
    }
}

struct Provider;

impl OptimizationProvider for Provider {
    type Operation = Program;

    fn fuser(&self, device: &CubeDevice) -> CubeFuser {
        CubeFuser::new(Fuser {
            device: device.clone(),
            seen: Vec::new(),
            met_ours: Arc::default(),
        })
    }
}

#[derive(Clone)]
struct Fuser {
    device: CubeDevice,
    seen: Vec<OperationIr>,
    /// Shared with the clones that serve the other blocks of the same search.
    met_ours: Arc<AtomicBool>,
}

impl OperationFuser<CubeOptimization> for Fuser {
    fn fuse(&mut self, operation: &OperationIr) {
        self.seen.push(operation.clone());
        if StandIn::of(operation).is_some() {
            self.met_ours.store(true, Ordering::Relaxed);
        }
    }

    fn finish(&mut self) -> CubeOptimization {
        CubeOptimization::new(Program::new(&self.device, self.seen.clone()))
    }

    fn reset(&mut self) {
        self.seen.clear();
        self.met_ours = Arc::default();
    }

    /// Waiting for more ops gains our kernels nothing, and would delay every program. A block shows its
    /// ops to closed fusers too.
    fn status(&self) -> FuserStatus {
        FuserStatus::Closed
    }

    fn properties(&self) -> FuserProperties {
        // It must win, as it includes whatever the others would have made of the head.
        FuserProperties {
            score: u64::from(u32::MAX),
            ready: !self.seen.is_empty() && self.met_ours.load(Ordering::Relaxed),
        }
    }

    fn len(&self) -> usize {
        self.seen.len()
    }

    fn clone_dyn(&self) -> Box<dyn OperationFuser<CubeOptimization>> {
        Box::new(self.clone())
    }
}
