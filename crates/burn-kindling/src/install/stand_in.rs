//! The kernels that have been asked to stand in for ops of Burn's.

use std::sync::RwLock;

use burn::backend::ir::{OperationIr, TensorIr};
use burn_cubecl::fusion::CubeFusionHandle;
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use burn_fusion::stream::Context;

const UNPOISONED: &str = "nothing panics under this lock";

static INSTALLED: RwLock<Vec<StandIn>> = RwLock::new(Vec::new());

/// A kernel of ours for some of Burn's ops, which it sees in Fusion's relative form.
#[derive(Clone, Copy)]
pub(super) struct StandIn {
    pub takes: fn(&OperationIr) -> bool,
    /// Runs an op that it takes.
    pub run: fn(&mut Context<CubeFusionHandle>, &OperationIr),
}

impl StandIn {
    pub fn install(self) {
        INSTALLED.write().expect(UNPOISONED).push(self);
    }

    /// The installed one that takes `operation`, if any.
    pub fn of(operation: &OperationIr) -> Option<Self> {
        let installed = INSTALLED.read().expect(UNPOISONED);
        installed
            .iter()
            .copied()
            .find(|stand_in| (stand_in.takes)(operation))
    }
}

/// An op's input. This backend has one tensor type, so the float accessors serve integers too.
pub(super) fn input(context: &mut Context<CubeFusionHandle>, relative: &TensorIr) -> CubeTensor {
    // The status must be this op's own. Only at a tensor's last use does it hand the buffer over,
    // which is what lets a kernel work in place.
    let tensor = TensorIr {
        status: relative.status,
        ..context.tensors[&relative.id].clone()
    };
    context.handles.get_float_tensor::<CubeBackend>(&tensor)
}

pub(super) fn set_output(
    context: &mut Context<CubeFusionHandle>,
    relative: &TensorIr,
    tensor: CubeTensor,
) {
    let id = context.tensors[&relative.id].id;
    context
        .handles
        .register_float_tensor::<CubeBackend>(&id, tensor);
}
