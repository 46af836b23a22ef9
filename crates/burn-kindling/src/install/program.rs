//! Running the ops that the fuser claimed: cumulative ones on our scan, the rest as Burn would.

use burn::backend::ir::{DimOpIr, NumericOperationIr, OperationIr, TensorIr};
use burn_cubecl::fusion::{
    CubeFusionHandle, CubeOptimization, FallbackOperation, FusedOperation, FusionCubeRuntime,
};
use burn_cubecl::{CubeBackend, CubeDevice};
use burn_fusion::stream::Context;
use burn_fusion::{FuserStatus, FusionRuntime};
use kindling_kernels::scan::{ScanOp, ScanSpec, scan};

use crate::backend::cube::{LaunchContext, handle, row_major_under_fusion};

/// The scan that `operation` is, if it is one.
pub(super) fn as_scan(operation: &OperationIr) -> Option<(ScanOp, &DimOpIr)> {
    let (OperationIr::NumericFloat(_, numeric) | OperationIr::NumericInt(_, numeric)) = operation
    else {
        return None;
    };
    match numeric {
        NumericOperationIr::CumSum(operands) => Some((ScanOp::Sum, operands)),
        NumericOperationIr::CumProd(operands) => Some((ScanOp::Prod, operands)),
        NumericOperationIr::CumMax(operands) => Some((ScanOp::Max, operands)),
        NumericOperationIr::CumMin(operands) => Some((ScanOp::Min, operands)),
        _ => None,
    }
}

/// Ops in Fusion's relative form, which Burn caches and runs again on other tensors and shapes.
pub(super) struct Program {
    device: CubeDevice,
    operations: Vec<OperationIr>,
    /// Planned at the first run. Planning needs Burn's registry, which is locked during a restore.
    steps: Option<Vec<Step>>,
}

enum Step {
    Scan(ScanOp, DimOpIr),
    Fused(CubeOptimization),
    Unfused,
}

impl Step {
    fn len(&self) -> usize {
        match self {
            Self::Fused(optimization) => optimization.num_ops_fused(),
            Self::Scan(..) | Self::Unfused => 1,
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
                Step::Scan(op, operands) => run_scan(context, *op, operands),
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
        let step = match as_scan(head) {
            Some((op, operands)) => Step::Scan(op, operands.clone()),
            None => best_fusion(device, operations).map_or(Step::Unfused, Step::Fused),
        };
        operations = &operations[step.len()..];
        steps.push(step);
    }
    steps
}

/// What Burn's search would make of the head of `operations`. It is shown no scan, so our own
/// fuser is never ready.
fn best_fusion(device: &CubeDevice, operations: &[OperationIr]) -> Option<CubeOptimization> {
    let mut fusers = FusionCubeRuntime::fusers(device.clone());
    for operation in operations
        .iter()
        .take_while(|operation| as_scan(operation).is_none())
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

fn run_scan(context: &mut Context<CubeFusionHandle>, op: ScanOp, operands: &DimOpIr) {
    // The status must be this op's own. Only at a tensor's last use does it hand the buffer over,
    // which is what lets the scan work in place.
    let input = TensorIr {
        status: operands.input.status,
        ..context.tensors[&operands.input.id].clone()
    };
    let output = context.tensors[&operands.out.id].id;
    // This backend has one tensor type, so the float accessors serve integers too.
    let x = context.handles.get_float_tensor::<CubeBackend>(&input);
    let dims = [operands.axis];
    let scanned =
        LaunchContext::of("scan", &x).run(|on| scan(on, handle(x), op, &ScanSpec::new(&dims)));
    context
        .handles
        .register_float_tensor::<CubeBackend>(&output, row_major_under_fusion(scanned));
}
