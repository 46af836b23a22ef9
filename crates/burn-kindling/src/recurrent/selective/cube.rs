use burn::backend::tensor::FloatTensor;
use burn_cubecl::CubeBackend;
use kindling_kernels::TensorHandle;
use kindling_kernels::recurrent::{self as kernels, Selective};

use super::OP;
use super::backend::{Operands, SelectiveGradOps, SelectiveOps};
use crate::backend::autodiff::required;
use crate::backend::bounds::Bounds;
use crate::backend::cube::{LaunchContext, handle};
use crate::backend::optional::MaybeFloat;

fn described(handles: &[Option<TensorHandle>; 9], softplus: bool) -> Selective<'_> {
    let [always @ .., skip, gate, delta_bias, initial] = handles.each_ref().map(Option::as_ref);
    let [x, delta, a, b, c] = always.map(required);
    let mut scan = Selective::new(x, delta, a, b, c);
    (scan.skip, scan.gate, scan.delta_bias) = (skip, gate, delta_bias);
    (scan.initial, scan.softplus) = (initial, softplus);
    scan
}

impl SelectiveOps for CubeBackend {
    fn selective_scan(
        operands: Operands<Self>,
        bounds: Bounds<Self>,
        softplus: bool,
        _state_shape: [usize; 3],
    ) -> (FloatTensor<Self>, FloatTensor<Self>) {
        let context = LaunchContext::of(OP, &operands.x);
        let handles = operands.into_slots().map(|input| input.map(handle));
        let scan = described(&handles, softplus);
        let outputs = context.launch(|on| kernels::selective_scan(on, scan, &bounds.segments()));
        outputs.map(|output| context.tensor(output)).into()
    }
}

impl SelectiveGradOps for CubeBackend {
    fn selective_scan_backward(
        operands: Operands<Self>,
        bounds: Bounds<Self>,
        grad: FloatTensor<Self>,
        of_finals: MaybeFloat<Self>,
        softplus: bool,
    ) -> Operands<Self> {
        let context = LaunchContext::of(OP, &grad);
        let handles = operands.into_slots().map(|input| input.map(handle));
        let (scan, grad, of_finals) = (
            described(&handles, softplus),
            handle(grad),
            of_finals.handle(),
        );
        let grads = context.launch(|on| {
            kernels::selective_scan_backward(
                on,
                scan,
                &bounds.segments(),
                &grad,
                of_finals.as_ref(),
            )
        });
        let [x, delta, a, b, c] = [grads.x, grads.delta, grads.a, grads.b, grads.c].map(Some);
        let grads = [
            x,
            delta,
            a,
            b,
            c,
            grads.skip,
            grads.gate,
            grads.delta_bias,
            grads.initial,
        ];
        Operands::from_slots(grads.map(|grad| grad.map(|grad| context.tensor(grad))))
    }
}
