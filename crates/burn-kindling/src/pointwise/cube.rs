use burn::backend::tensor::FloatTensor;
use burn_cubecl::CubeBackend;
use kindling_kernels::activation::{self as kernels, Pointwise};

use super::backend::{PointwiseGradOps, PointwiseOps};
use crate::backend::cube::{LaunchContext, handle};
use crate::backend::optional::MaybeFloat;

const OP: &str = "an activation";

impl PointwiseOps for CubeBackend {
    fn pointwise(
        x: FloatTensor<Self>,
        up: MaybeFloat<Self>,
        function: Pointwise,
    ) -> FloatTensor<Self> {
        let up = up.handle();
        LaunchContext::of(OP, &x).run(|on| kernels::forward(on, handle(x), up.as_ref(), function))
    }
}

impl PointwiseGradOps for CubeBackend {
    fn pointwise_backward(
        x: FloatTensor<Self>,
        up: MaybeFloat<Self>,
        grad: FloatTensor<Self>,
        function: Pointwise,
    ) -> (FloatTensor<Self>, MaybeFloat<Self>) {
        let (context, up) = (LaunchContext::of(OP, &x), up.handle());
        let (of_x, of_up) = context
            .launch(|on| kernels::backward(on, &handle(x), up.as_ref(), handle(grad), function));
        (context.tensor(of_x), context.maybe(of_up))
    }
}
