use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{DType, cubecl::dtype_to_elem_type};
use burn_cubecl::CubeBackend;
use kindling_kernels::TensorHandle;
use kindling_kernels::norm::{self as kernels, NormInputs, NormSpec};

use super::OP;
use super::backend::{NormGradOps, NormOps, Operands, Picked};
use crate::backend::cube::{LaunchContext, handle};
use crate::backend::optional::MaybeFloat;

impl Operands<CubeBackend> {
    /// Calls `kernel` with the inputs that both passes take, `beta` and the residual.
    fn pass_to<T>(
        self,
        kernel: impl FnOnce(NormInputs, &TensorHandle, Option<&TensorHandle>) -> T,
    ) -> T {
        let [bias, gamma, beta] = &[self.bias, self.gamma, self.beta].map(handle);
        let [residual, seed] = [self.residual, self.seed].map(MaybeFloat::handle);
        let seed = seed.as_ref();
        kernel(NormInputs { bias, gamma, seed }, beta, residual.as_ref())
    }
}

impl NormOps for CubeBackend {
    fn activation_norm(
        x: FloatTensor<Self>,
        operands: Operands<Self>,
        spec: NormSpec,
    ) -> FloatTensor<Self> {
        let (context, x) = (LaunchContext::of(OP, &x), handle(x));
        operands.pass_to(|inputs, beta, residual| {
            context.run(|on| kernels::forward(on, &x, inputs, beta, residual, &spec))
        })
    }
}

impl NormGradOps for CubeBackend {
    fn activation_norm_with_picks(
        x: FloatTensor<Self>,
        operands: Operands<Self>,
        spec: NormSpec,
        index: DType,
    ) -> (FloatTensor<Self>, FloatTensor<Self>, IntTensor<Self>) {
        let (context, x, index) = (
            LaunchContext::of(OP, &x),
            handle(x),
            dtype_to_elem_type(index),
        );
        let (result, picks) = operands.pass_to(|inputs, beta, residual| {
            context.launch(|on| {
                kernels::forward_with_picks(on, &x, inputs, beta, residual, &spec, index)
            })
        });
        [result, picks.values, picks.pieces]
            .map(|tensor| context.tensor(tensor))
            .into()
    }

    fn activation_norm_backward(
        picked: Picked<Self>,
        bias: FloatTensor<Self>,
        gamma: FloatTensor<Self>,
        seed: MaybeFloat<Self>,
        grad: FloatTensor<Self>,
        spec: NormSpec,
        wanted: [bool; 2],
    ) -> (
        MaybeFloat<Self>,
        MaybeFloat<Self>,
        MaybeFloat<Self>,
        MaybeFloat<Self>,
    ) {
        let (context, seed) = (LaunchContext::of(OP, &grad), seed.handle());
        let (values, pieces) = match picked {
            Picked::Whole(x) => (x, None),
            Picked::Pieces(values, pieces) => (values, Some(handle(pieces))),
        };
        let [values, bias, gamma, grad] = &[values, bias, gamma, grad].map(handle);
        let inputs = NormInputs {
            bias,
            gamma,
            seed: seed.as_ref(),
        };
        let grads = context.launch(|on| {
            kernels::backward(on, values, pieces.as_ref(), inputs, grad, &spec, wanted)
        });
        let [bias, gamma, beta] = grads
            .parameters
            .map_or([const { None }; 3], |all| all.map(Some));
        [grads.x, bias, gamma, beta]
            .map(|grad| context.maybe(grad))
            .into()
    }
}
