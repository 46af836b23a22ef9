use burn::backend::tensor::FloatTensor;
use burn_cubecl::CubeBackend;
use kindling_kernels::elementwise::{self as kernels, Formula};

use super::backend::{ElementwiseGradOps, ElementwiseOps, OP, Wanted, WideSumOps};
use crate::backend::cube::{LaunchContext, handle};
use crate::backend::optional::MaybeFloat;

impl ElementwiseOps for CubeBackend {
    fn elementwise(
        x: FloatTensor<Self>,
        y: MaybeFloat<Self>,
        z: MaybeFloat<Self>,
        formula: Formula,
    ) -> FloatTensor<Self> {
        let [y, z] = [y, z].map(MaybeFloat::handle);
        LaunchContext::of(OP, &x)
            .run(|on| kernels::forward(on, &formula, handle(x), y.as_ref(), z.as_ref()))
    }
}

impl ElementwiseGradOps for CubeBackend {
    fn elementwise_backward(
        x: MaybeFloat<Self>,
        y: MaybeFloat<Self>,
        grad: FloatTensor<Self>,
        formula: Formula,
        wanted: Wanted,
    ) -> (MaybeFloat<Self>, MaybeFloat<Self>, MaybeFloat<Self>) {
        let (context, kept) = (LaunchContext::of(OP, &grad), [x, y].map(MaybeFloat::handle));
        let wanted = wanted.each_ref().map(|shape| shape.as_deref());
        let grads = context.launch(|on| {
            kernels::backward(
                on,
                &formula,
                kept.each_ref().map(Option::as_ref),
                wanted,
                handle(grad),
            )
        });
        grads.map(|grad| context.maybe(grad)).into()
    }
}

impl WideSumOps for CubeBackend {}
