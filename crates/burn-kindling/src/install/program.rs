//! Running the ops that the fuser claimed: some on our kernels, and the rest as Burn would.

use burn::backend::ir::OperationIr;
use burn_cubecl::CubeDevice;
use burn_cubecl::fusion::{
    CubeFusionHandle, CubeOptimization, FallbackOperation, FusedOperation, FusionCubeRuntime,
};
use burn_fusion::stream::Context;
use burn_fusion::{FuserStatus, FusionRuntime};

use super::stand_in::StandIn;

/// Ops in Fusion's relative form, which Burn caches and runs again on other tensors and shapes.
pub(super) struct Program {
    device: CubeDevice,
    operations: Vec<OperationIr>,
    /// Planned at the first run. Planning needs Burn's registry, which is locked during a restore.
    steps: Option<Vec<Step>>,
}

enum Step {
    Ours(StandIn),
    Fused(CubeOptimization),
    Unfused,
}

impl Step {
    fn len(&self) -> usize {
        match self {
            Self::Fused(optimization) => optimization.num_ops_fused(),
            Self::Ours(_) | Self::Unfused => 1,
        }
    }
}

impl Program {
    pub fn new(device: &CubeDevice, operations: Vec<OperationIr>) -> Self {
        Self {
            device: device.clone(),
            operations,
            steps: None,
        }
    }
}

impl FusedOperation for Program {
    const NAME: &'static str = "KindlingScan";

    type State = Vec<OperationIr>;

    fn num_ops_fused(&self) -> usize {
        self.operations.len()
    }

    fn run(
        &mut self,
        context: &mut Context<CubeFusionHandle>,
        fallback: &dyn Fn(usize) -> Box<dyn FallbackOperation>,
    ) {
        let mut done = 0;
        for step in self
            .steps
            .get_or_insert_with(|| plan(&self.device, &self.operations))
        {
            match step {
                Step::Ours(stand_in) => (stand_in.run)(context, &self.operations[done]),
                Step::Fused(optimization) => {
                    optimization.run(context, &|index| fallback(done + index))
                }
                Step::Unfused => fallback(done).run(context),
            }
            done += step.len();
        }
    }

    fn to_state(&self) -> Self::State {
        self.operations.clone()
    }

    fn from_state(device: &CubeDevice, operations: Self::State) -> Self {
        Self::new(device, operations)
    }
}

fn plan(device: &CubeDevice, mut operations: &[OperationIr]) -> Vec<Step> {
    let mut steps = Vec::new();
    while let Some(head) = operations.first() {
        let step = match StandIn::of(head) {
            Some(stand_in) => Step::Ours(stand_in),
            None => best_fusion(device, operations).map_or(Step::Unfused, Step::Fused),
        };
        operations = &operations[step.len()..];
        steps.push(step);
    }
    steps
}

/// What Burn's search would make of the head of `operations`. It is shown no op that we take,
/// so our own fuser is never ready.
fn best_fusion(device: &CubeDevice, operations: &[OperationIr]) -> Option<CubeOptimization> {
    let mut fusers = FusionCubeRuntime::fusers(device.clone());
    for operation in operations
        .iter()
        .take_while(|operation| StandIn::of(operation).is_none())
    {
        fusers.iter_mut().for_each(|fuser| fuser.fuse(operation));
        if fusers
            .iter()
            .all(|fuser| matches!(fuser.status(), FuserStatus::Closed))
        {
            break;
        }
    }
    let bids = fusers.into_iter().map(|fuser| (fuser.properties(), fuser));
    let worthwhile = bids.filter(|(bid, _)| bid.ready && bid.score > 0);
    // Reversed, so that the first wins a tie.
    let (_, mut best) = worthwhile.rev().max_by_key(|(bid, _)| bid.score)?;
    Some(best.finish())
}
