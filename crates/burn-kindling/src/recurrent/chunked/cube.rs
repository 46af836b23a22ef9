use burn::backend::cubecl::dtype_to_elem_type;
use burn::backend::tensor::FloatTensor;
use burn::tensor::Tensor;
use burn_cubecl::CubeBackend;
use kindling_kernels::recurrent::{self as kernels, Chunked, ChunkedSizes, Rule};
use kindling_kernels::{Launcher, TensorHandle};

use super::backend::{ChunkedGradOps, ChunkedOps, Operands};
use super::{delta, ssd};
use crate::backend::autodiff::required;
use crate::backend::bounds::Bounds;
use crate::backend::cube::{LaunchContext, handle};
use crate::backend::cube_client;
use crate::backend::optional::MaybeFloat;
use crate::check::{addressable, memory};

/// Checks that the device can hold what the kernels pass to each other, which is often more than
/// `v`.
#[track_caller]
pub(super) fn check_scratch(op: &str, sizes: ChunkedSizes, v: &Tensor<3>) {
    let (device, dtype) = (v.device(), dtype_to_elem_type(v.dtype()));
    let client = cube_client(&device).expect("the device runs kernels");
    for (size, elements) in sizes.scratch(&Launcher::new(&client), dtype, v.is_autodiff()) {
        addressable(op, &device, elements);
        if let Err(shortage) = memory::on_device(&device, memory::bytes(size, elements)) {
            panic!(
                "{op}: the scratch memory for {} rows is too large: {shortage}",
                sizes.rows
            );
        }
    }
}

fn name(rule: Rule) -> &'static str {
    if rule.corrects() { delta::OP } else { ssd::OP }
}

fn described(handles: &[Option<TensorHandle>; 8], rule: Rule) -> Chunked<'_> {
    let [always @ .., skip, delta_bias, initial] = handles.each_ref().map(Option::as_ref);
    let [v, q, k, first, second] = always.map(required);
    let mut scan = Chunked::new(rule, [q, k, v], [first, second]);
    (scan.skip, scan.delta_bias, scan.initial) = (skip, delta_bias, initial);
    scan
}

impl ChunkedOps for CubeBackend {
    fn chunked_scan(
        operands: Operands<Self>,
        bounds: Bounds<Self>,
        rule: Rule,
        _state_shape: [usize; 4],
    ) -> (FloatTensor<Self>, FloatTensor<Self>) {
        let context = LaunchContext::of(name(rule), &operands.v);
        let handles = operands.into_slots().map(|input| input.map(handle));
        let scan = described(&handles, rule);
        let outputs = context.launch(|on| kernels::chunked_scan(on, scan, &bounds.segments()));
        outputs.map(|output| context.tensor(output)).into()
    }
}

impl ChunkedGradOps for CubeBackend {
    fn chunked_scan_backward(
        operands: Operands<Self>,
        bounds: Bounds<Self>,
        grad: FloatTensor<Self>,
        of_finals: MaybeFloat<Self>,
        rule: Rule,
    ) -> Operands<Self> {
        let context = LaunchContext::of(name(rule), &grad);
        let handles = operands.into_slots().map(|input| input.map(handle));
        let (scan, segments) = (described(&handles, rule), bounds.segments());
        let (grad, of_finals) = (handle(grad), of_finals.handle());
        let of = context.launch(|on| {
            kernels::chunked_scan_backward(on, scan, &segments, &grad, of_finals.as_ref())
        });
        let [v, q, k] = [of.v, of.q, of.k].map(Some);
        let [first, second] = of.gates.map(Some);
        let grads = [v, q, k, first, second, of.skip, of.delta_bias, of.initial];
        Operands::from_slots(grads.map(|grad| grad.map(|grad| context.tensor(grad))))
    }
}
