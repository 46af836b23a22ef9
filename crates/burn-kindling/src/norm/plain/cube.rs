use burn::backend::tensor::FloatTensor;
use burn_cubecl::CubeBackend;
use kindling_kernels::norm::plain::{self as kernels, PlainNorm};

use super::backend::{PlainNormGradOps, PlainNormOps};
use crate::backend::cube::{LaunchContext, handle};
use crate::backend::optional::MaybeFloat;

const OP: &str = "a norm";

impl PlainNormOps for CubeBackend {
    fn plain_norm(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        bias: MaybeFloat<Self>,
        norm: PlainNorm,
    ) -> FloatTensor<Self> {
        let (context, bias) = (LaunchContext::of(OP, &x), bias.handle());
        let [x, weight] = &[x, weight].map(handle);
        context
            .run(|on| kernels::forward(on, x, None, weight, bias.as_ref(), &norm).map(|(y, _)| y))
    }

    fn plain_norm_of_sum(
        x: FloatTensor<Self>,
        residual: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        bias: MaybeFloat<Self>,
        norm: PlainNorm,
    ) -> (FloatTensor<Self>, FloatTensor<Self>) {
        let (context, bias) = (LaunchContext::of(OP, &x), bias.handle());
        let [x, residual, weight] = &[x, residual, weight].map(handle);
        let (y, sum) = context
            .launch(|on| kernels::forward(on, x, Some(residual), weight, bias.as_ref(), &norm));
        let sum = sum.expect("a residual gives a sum");
        (context.tensor(y), context.tensor(sum))
    }
}

impl PlainNormGradOps for CubeBackend {
    fn plain_norm_backward(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        sum_grad: MaybeFloat<Self>,
        norm: PlainNorm,
        wanted: [bool; 3],
    ) -> (MaybeFloat<Self>, MaybeFloat<Self>, MaybeFloat<Self>) {
        let (context, sum_grad) = (LaunchContext::of(OP, &x), sum_grad.handle());
        let [x, weight, grad] = &[x, weight, grad].map(handle);
        let grads = context
            .launch(|on| kernels::backward(on, x, weight, grad, sum_grad.as_ref(), &norm, wanted));
        grads.map(|grad| context.maybe(grad)).into()
    }
}
