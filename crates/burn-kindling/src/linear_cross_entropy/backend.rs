use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{Backend, DType, Shape, TensorMetadata, backend_extension};
use kindling_kernels::cross_entropy::{LossOptions, LossReduction};

use crate::MatmulPrecision;
use crate::backend::autodiff::Node;
use crate::backend::burn;
use crate::backend::optional::{MaybeFloat, MaybeFloatMetadata};
use crate::check::types::accumulator;

#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub options: LossOptions,
    pub precision: MatmulPrecision,
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait LinearLossOps: Backend {
    #[fusion(meta = |x, _weight, _targets, settings| loss(x, settings))]
    fn linear_cross_entropy(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        targets: IntTensor<Self>,
        settings: Settings,
    ) -> FloatTensor<Self>;
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait LinearLossGradOps: Backend {
    /// The loss, the reduction's factor, and the unscaled gradients of `x` and `weight`, as `wanted`.
    #[fusion(meta = |x, weight, _targets, settings, wanted| {
        let wide = accumulator(x.dtype);
        (
            loss(x, settings),
            TensorSpec::new(Shape::new([1]), wide),
            MaybeFloatMetadata::present_if(wanted[0], x.clone()),
            MaybeFloatMetadata::present_if(wanted[1], TensorSpec::new(weight.shape.clone(), wide)),
        )
    })]
    fn linear_cross_entropy_with_grads(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        targets: IntTensor<Self>,
        settings: Settings,
        wanted: [bool; 2],
    ) -> (
        FloatTensor<Self>,
        FloatTensor<Self>,
        MaybeFloat<Self>,
        MaybeFloat<Self>,
    );

    #[fusion(meta = |unscaled, _factor, _grad, dtype| TensorSpec::new(unscaled.shape.clone(), *dtype))]
    fn linear_cross_entropy_scaled(
        unscaled: FloatTensor<Self>,
        factor: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        dtype: DType,
    ) -> FloatTensor<Self>;

    /// For a loss of each row.
    #[fusion(meta = |x, weight, _targets, _grad, _settings, wanted| (
        MaybeFloatMetadata::present_if(wanted[0], x.clone()),
        MaybeFloatMetadata::present_if(wanted[1], weight.clone()),
    ))]
    fn linear_cross_entropy_backward(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        targets: IntTensor<Self>,
        grad: FloatTensor<Self>,
        settings: Settings,
        wanted: [bool; 2],
    ) -> (MaybeFloat<Self>, MaybeFloat<Self>);
}

fn loss(x: &TensorSpec, settings: &Settings) -> TensorSpec {
    let len = settings.options.output_len(x.shape[0]);
    TensorSpec::new(Shape::new([len]), accumulator(x.dtype))
}

impl<B: LinearLossOps + LinearLossGradOps, C: CheckpointStrategy> LinearLossOps for Autodiff<B, C> {
    fn linear_cross_entropy(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        targets: IntTensor<Self>,
        settings: Settings,
    ) -> FloatTensor<Self> {
        let dtypes = [x.dtype(), weight.dtype()];
        let node = Node::<B, C, 2>::new([x, weight]);
        let wanted = node.tracked();
        if settings.options.reduction() == LossReduction::None {
            let kept = targets.clone();
            return node.keeping([true; 2]).retained(
                |[x, weight]| B::linear_cross_entropy(x, weight, targets, settings),
                move |pass| {
                    let [x, weight] = pass.inputs.map(|input| input.expect("both are kept"));
                    let grads = B::linear_cross_entropy_backward(
                        x, weight, kept, pass.grad, settings, wanted,
                    );
                    <[_; 2]>::from(grads).map(MaybeFloat::get)
                },
            );
        }
        let (loss, _) = node.retained_with(
            |[x, weight]| {
                let (loss, factor, of_x, of_weight) =
                    B::linear_cross_entropy_with_grads(x, weight, targets, settings, wanted);
                (loss, (factor, [of_x.get(), of_weight.get()]))
            },
            move |pass| {
                let ((factor, [of_x, of_weight]), grad) = (pass.saved, pass.grad);
                [(of_x, dtypes[0]), (of_weight, dtypes[1])].map(|(unscaled, dtype)| {
                    let (factor, grad) = (factor.clone(), grad.clone());
                    Some(B::linear_cross_entropy_scaled(
                        unscaled?, factor, grad, dtype,
                    ))
                })
            },
        );
        loss
    }
}
