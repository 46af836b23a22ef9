//! Our scan, for Burn's cumulative ops.

use burn::backend::ir::{DimOpIr, NumericOperationIr, OperationIr};
use burn_cubecl::fusion::CubeFusionHandle;
use burn_fusion::stream::Context;
use kindling_kernels::scan::{ScanOp, ScanSpec, scan};

use super::stand_in::{StandIn, input, set_output};
use crate::backend::cube::{LaunchContext, handle, row_major_under_fusion};

pub(super) const STAND_IN: StandIn = StandIn {
    takes: |operation| as_scan(operation).is_some(),
    run,
};

fn as_scan(operation: &OperationIr) -> Option<(ScanOp, &DimOpIr)> {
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

fn run(context: &mut Context<CubeFusionHandle>, operation: &OperationIr) {
    let (op, operands) = as_scan(operation).expect("it takes only scans");
    let (x, dims) = (input(context, &operands.input), [operands.axis]);
    let scanned =
        LaunchContext::of("scan", &x).run(|on| scan(on, handle(x), op, &ScanSpec::new(&dims)));
    set_output(context, &operands.out, row_major_under_fusion(scanned));
}
