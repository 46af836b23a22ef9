use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{Backend, Shape, backend_extension};
use kindling_kernels::cross_entropy::{LossOptions, STATS};

use crate::backend::autodiff::Node;
use crate::backend::burn;
use crate::check::types::accumulator;

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait CrossEntropyOps: Backend {
    #[fusion(meta = |logits, _targets, options| beside(logits, [options.output_len(logits.shape[0])]))]
    fn cross_entropy(
        logits: FloatTensor<Self>,
        targets: IntTensor<Self>,
        options: LossOptions,
    ) -> FloatTensor<Self>;
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait CrossEntropyGradOps: Backend {
    /// The loss, then the rows' stats and the reduction's factor.
    #[fusion(meta = |logits, _targets, options| {
        let rows = logits.shape[0];
        (beside(logits, [options.output_len(rows)]), beside(logits, [rows, STATS]), beside(logits, [1]))
    })]
    fn cross_entropy_with_stats(
        logits: FloatTensor<Self>,
        targets: IntTensor<Self>,
        options: LossOptions,
    ) -> (FloatTensor<Self>, FloatTensor<Self>, FloatTensor<Self>);

    #[fusion(dtype = logits, shape = logits)]
    fn cross_entropy_backward(
        logits: FloatTensor<Self>,
        targets: IntTensor<Self>,
        stats: FloatTensor<Self>,
        factor: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        options: LossOptions,
    ) -> FloatTensor<Self>;
}

/// A result of `shape`, in the type of the loss.
fn beside<const D: usize>(logits: &TensorSpec, shape: [usize; D]) -> TensorSpec {
    TensorSpec::new(Shape::new(shape), accumulator(logits.dtype))
}

impl<B: CrossEntropyGradOps, C: CheckpointStrategy> CrossEntropyOps for Autodiff<B, C> {
    fn cross_entropy(
        logits: FloatTensor<Self>,
        targets: IntTensor<Self>,
        options: LossOptions,
    ) -> FloatTensor<Self> {
        let kept = targets.clone();
        let (loss, _) = Node::<B, C, 1>::new([logits])
            .keeping([true])
            .retained_with(
                |[logits]| {
                    let (loss, stats, factor) =
                        B::cross_entropy_with_stats(logits, targets, options);
                    (loss, (stats, factor))
                },
                move |pass| {
                    let ([logits], (stats, factor), grad) = (pass.inputs, pass.saved, pass.grad);
                    [logits.map(|logits| {
                        B::cross_entropy_backward(logits, kept, stats, factor, grad, options)
                    })]
                },
            );
        loss
    }
}
