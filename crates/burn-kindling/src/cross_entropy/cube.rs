use burn::backend::tensor::{FloatTensor, IntTensor};
use burn_cubecl::CubeBackend;
use kindling_kernels::cross_entropy::{self as kernels, Kept, LossOptions};

use super::OP;
use super::backend::{CrossEntropyGradOps, CrossEntropyOps};
use crate::backend::cube::{LaunchContext, handle};

impl CrossEntropyOps for CubeBackend {
    fn cross_entropy(
        logits: FloatTensor<Self>,
        targets: IntTensor<Self>,
        options: LossOptions,
    ) -> FloatTensor<Self> {
        Self::cross_entropy_with_stats(logits, targets, options).0
    }
}

impl CrossEntropyGradOps for CubeBackend {
    fn cross_entropy_with_stats(
        logits: FloatTensor<Self>,
        targets: IntTensor<Self>,
        options: LossOptions,
    ) -> (FloatTensor<Self>, FloatTensor<Self>, FloatTensor<Self>) {
        let context = LaunchContext::of(OP, &logits);
        let (loss, kept) =
            context.launch(|on| kernels::forward(on, &handle(logits), &handle(targets), &options));
        [loss, kept.stats, kept.factor]
            .map(|tensor| context.tensor(tensor))
            .into()
    }

    fn cross_entropy_backward(
        logits: FloatTensor<Self>,
        targets: IntTensor<Self>,
        stats: FloatTensor<Self>,
        factor: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        options: LossOptions,
    ) -> FloatTensor<Self> {
        let [targets, stats, factor, grad] = [targets, stats, factor, grad].map(handle);
        let kept = Kept { stats, factor };
        LaunchContext::of(OP, &logits)
            .run(|on| kernels::backward(on, handle(logits), &targets, &kept, &grad, &options))
    }
}
