use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, Shape, backend_extension};
use kindling_kernels::ragged::SoftmaxForm;

use crate::backend::autodiff::Node;
use crate::backend::bounds::Bounds;
use crate::backend::burn;

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait SoftmaxOps: Backend {
    #[fusion(dtype = x, shape = Shape::new([form.rows(&bounds.counts), x[1]]))]
    fn segment_softmax(
        x: FloatTensor<Self>,
        #[extension_type] bounds: Bounds<Self>,
        form: SoftmaxForm,
    ) -> FloatTensor<Self>;
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait SoftmaxGradOps: Backend {
    #[fusion(dtype = x, shape = x)]
    fn segment_softmax_backward(
        x: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        #[extension_type] bounds: Bounds<Self>,
        form: SoftmaxForm,
    ) -> FloatTensor<Self>;
}

impl<B: SoftmaxOps + SoftmaxGradOps, C: CheckpointStrategy> SoftmaxOps for Autodiff<B, C> {
    fn segment_softmax(
        x: FloatTensor<Self>,
        bounds: Bounds<Self>,
        form: SoftmaxForm,
    ) -> FloatTensor<Self> {
        let (bounds, kept) = bounds.for_both_passes();
        Node::<B, C, 1>::new([x]).keeping([true]).recomputable(
            move |[x]| B::segment_softmax(x, bounds.clone(), form),
            move |pass| {
                let [x] = pass.inputs;
                [x.map(|x| B::segment_softmax_backward(x, pass.grad, kept, form))]
            },
        )
    }
}
