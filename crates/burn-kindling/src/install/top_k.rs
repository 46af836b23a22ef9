//! Our `top_k`, for Burn's three forms of it.

use burn::backend::ir::{NumericOperationIr, OperationIr, TensorIr};
use burn::backend::{DType, cubecl::dtype_to_elem_type};
use burn_cubecl::fusion::CubeFusionHandle;
use burn_fusion::stream::Context;
use kindling_kernels::sort::{SortSpec, sort};

use super::stand_in::{StandIn, input, set_output};
use crate::backend::cube::{LaunchContext, handle};

pub(super) const STAND_IN: StandIn = StandIn {
    takes: |operation| TopK::of(operation).is_some(),
    run,
};

struct TopK<'a> {
    x: &'a TensorIr,
    spec: SortSpec,
    values: Option<&'a TensorIr>,
    indices: Option<&'a TensorIr>,
}

impl<'a> TopK<'a> {
    fn of(operation: &'a OperationIr) -> Option<Self> {
        use NumericOperationIr as Numeric;
        let (OperationIr::NumericFloat(_, numeric) | OperationIr::NumericInt(_, numeric)) =
            operation
        else {
            return None;
        };
        let (x, k, dim, values, indices) = match numeric {
            Numeric::TopK(op) => (&op.input, op.accumulator_len, op.axis, Some(&op.out), None),
            Numeric::ArgTopK(op) => (&op.input, op.accumulator_len, op.axis, None, Some(&op.out)),
            Numeric::TopKWithIndices(op) => (
                &op.tensor,
                op.k,
                op.dim,
                Some(&op.out),
                Some(&op.out_indices),
            ),
            _ => return None,
        };
        let spec = SortSpec::top(k, dim);
        Some(Self {
            x,
            spec,
            values,
            indices,
        })
    }
}

fn run(context: &mut Context<CubeFusionHandle>, operation: &OperationIr) {
    let call = TopK::of(operation).expect("it takes only top-k");
    let x = input(context, call.x);
    let index = dtype_to_elem_type(call.indices.map_or(DType::U32, |indices| indices.dtype));
    let launch = LaunchContext::of("topk", &x);
    let (values, indices) = launch.launch(|on| sort(on, &handle(x), None, &call.spec, index));
    for (wanted, result) in [(call.values, values), (call.indices, indices)] {
        if let Some(wanted) = wanted {
            set_output(context, wanted, launch.tensor(result));
        }
    }
}
