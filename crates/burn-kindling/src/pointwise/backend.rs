use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::{Backend, backend_extension, tensor::FloatTensor};
use kindling_kernels::activation::Pointwise;

use crate::backend::autodiff::Node;
use crate::backend::burn;
use crate::backend::optional::MaybeFloat;

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait PointwiseOps: Backend {
    #[fusion(dtype = x, shape = x)]
    fn pointwise(
        x: FloatTensor<Self>,
        #[extension_type] up: MaybeFloat<Self>,
        function: Pointwise,
    ) -> FloatTensor<Self>;
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait PointwiseGradOps: Backend {
    /// The gradients of `x` and `up`.
    #[fusion(meta = |x, up, _grad, _function| (x.clone(), up.clone()))]
    fn pointwise_backward(
        x: FloatTensor<Self>,
        #[extension_type] up: MaybeFloat<Self>,
        grad: FloatTensor<Self>,
        function: Pointwise,
    ) -> (FloatTensor<Self>, MaybeFloat<Self>);
}

impl<B: PointwiseOps + PointwiseGradOps, C: CheckpointStrategy> PointwiseOps for Autodiff<B, C> {
    fn pointwise(
        x: FloatTensor<Self>,
        up: MaybeFloat<Self>,
        function: Pointwise,
    ) -> FloatTensor<Self> {
        let node = Node::<B, C, 2, _>::with_optional([x], [up.get()]);
        node.keeping([true; 2]).recomputable(
            move |([x], [up])| B::pointwise(x, MaybeFloat::new(up), function),
            move |pass| {
                let [x, up] = pass.inputs;
                let x = x.expect("`x` was kept");
                let (of_x, of_up) =
                    B::pointwise_backward(x, MaybeFloat::new(up), pass.grad, function);
                [Some(of_x), of_up.get()]
            },
        )
    }
}
