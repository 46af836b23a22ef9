use burn::backend::tensor::FloatTensor;
use burn_cubecl::CubeBackend;
use kindling_kernels::TensorHandle;
use kindling_kernels::recurrent::{self as kernels, CausalConv};

use super::OP;
use super::backend::{CausalConvGradOps, CausalConvOps, Operands};
use crate::backend::autodiff::required;
use crate::backend::bounds::Bounds;
use crate::backend::cube::{LaunchContext, handle};
use crate::backend::optional::MaybeFloat;

fn described(handles: &[Option<TensorHandle>; 4], silu: bool) -> CausalConv<'_> {
    let [x, weight, bias, initial] = handles.each_ref().map(Option::as_ref);
    let mut conv = CausalConv::new(required(x), required(weight));
    (conv.bias, conv.initial, conv.silu) = (bias, initial, silu);
    conv
}

impl CausalConvOps for CubeBackend {
    fn causal_conv1d(
        operands: Operands<Self>,
        bounds: Bounds<Self>,
        silu: bool,
        _state_shape: [usize; 3],
    ) -> (FloatTensor<Self>, FloatTensor<Self>) {
        let context = LaunchContext::of(OP, &operands.x);
        let handles = operands.into_slots().map(|input| input.map(handle));
        let conv = described(&handles, silu);
        let outputs = context.launch(|on| kernels::causal_conv1d(on, conv, &bounds.segments()));
        outputs.map(|output| context.tensor(output)).into()
    }
}

impl CausalConvGradOps for CubeBackend {
    fn causal_conv1d_backward(
        operands: Operands<Self>,
        bounds: Bounds<Self>,
        grad: FloatTensor<Self>,
        of_finals: MaybeFloat<Self>,
        silu: bool,
    ) -> Operands<Self> {
        let context = LaunchContext::of(OP, &grad);
        let handles = operands.into_slots().map(|input| input.map(handle));
        let (conv, grad, of_finals) = (described(&handles, silu), handle(grad), of_finals.handle());
        let grads = context.launch(|on| {
            kernels::causal_conv1d_backward(on, conv, &bounds.segments(), &grad, of_finals.as_ref())
        });
        let grads = [Some(grads.x), Some(grads.weight), grads.bias, grads.initial];
        Operands::from_slots(grads.map(|grad| grad.map(|grad| context.tensor(grad))))
    }
}
