use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, TensorMetadata, backend_extension};
use kindling_kernels::norm::plain::PlainNorm;

use crate::backend::autodiff::Node;
use crate::backend::burn;
use crate::backend::optional::{MaybeFloat, MaybeFloatMetadata};

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait PlainNormOps: Backend {
    #[fusion(dtype = x, shape = x)]
    fn plain_norm(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        #[extension_type] bias: MaybeFloat<Self>,
        norm: PlainNorm,
    ) -> FloatTensor<Self>;

    /// The norm of `x + residual`, and that sum.
    #[fusion(meta = |x, _residual, _weight, _bias, _norm| (x.clone(), x.clone()))]
    fn plain_norm_of_sum(
        x: FloatTensor<Self>,
        residual: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        #[extension_type] bias: MaybeFloat<Self>,
        norm: PlainNorm,
    ) -> (FloatTensor<Self>, FloatTensor<Self>);
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait PlainNormGradOps: Backend {
    /// The gradients of `x`, the weight and the bias, as `wanted`.
    #[fusion(meta = |x, weight, _grad, _sum_grad, _norm, wanted| {
        (
            MaybeFloatMetadata::present_if(wanted[0], x.clone()),
            MaybeFloatMetadata::present_if(wanted[1], weight.clone()),
            MaybeFloatMetadata::present_if(wanted[2], weight.clone()),
        )
    })]
    fn plain_norm_backward(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        #[extension_type] sum_grad: MaybeFloat<Self>,
        norm: PlainNorm,
        wanted: [bool; 3],
    ) -> (MaybeFloat<Self>, MaybeFloat<Self>, MaybeFloat<Self>);
}

impl<B: PlainNormOps + PlainNormGradOps, C: CheckpointStrategy> PlainNormOps for Autodiff<B, C> {
    fn plain_norm(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        bias: MaybeFloat<Self>,
        norm: PlainNorm,
    ) -> FloatTensor<Self> {
        let node = Node::<B, C, 3, _>::with_optional([x, weight], [bias.get()]);
        let wanted = node.tracked();
        node.keeping([true, true, false]).recomputable(
            move |([x, weight], [bias])| B::plain_norm(x, weight, MaybeFloat::new(bias), norm),
            move |pass| {
                let [Some(x), Some(weight), _] = pass.inputs else {
                    unreachable!("both were kept");
                };
                let grads =
                    B::plain_norm_backward(x, weight, pass.grad, MaybeFloat::Absent, norm, wanted);
                <[_; 3]>::from(grads).map(MaybeFloat::get)
            },
        )
    }

    fn plain_norm_of_sum(
        x: FloatTensor<Self>,
        residual: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        bias: MaybeFloat<Self>,
        norm: PlainNorm,
    ) -> (FloatTensor<Self>, FloatTensor<Self>) {
        let bias = bias.get();
        let parameters = (
            weight.primitive().clone(),
            bias.as_ref().map(|bias| bias.primitive().clone()),
        );
        let node = Node::<B, C, 4, _>::with_optional([x, residual, weight], [bias]);
        let [for_x, for_residual, for_weight, for_bias] = node.tracked();
        let wanted = [for_x || for_residual, for_weight, for_bias];
        let outputs = node.keeping([false, false, true, false]).recomputable_pair(
            |([x, residual, weight], [bias])| {
                let (y, sum) =
                    B::plain_norm_of_sum(x, residual, weight, MaybeFloat::new(bias), norm);
                ([y, sum.clone()], sum)
            },
            move |sum| {
                let (weight, bias) = parameters.clone();
                B::plain_norm(sum, weight, MaybeFloat::new(bias), norm)
            },
            move |pass| {
                let ([_, _, weight, _], [grad, sum_grad], sum) =
                    (pass.inputs, pass.grad, pass.saved);
                let weight = weight.expect("the weight was kept");
                let zeros = || B::float_zeros(sum.shape(), &sum.device(), sum.dtype().into());
                let (grad, sum_grad) = (grad.unwrap_or_else(zeros), MaybeFloat::new(sum_grad));
                let grads = B::plain_norm_backward(sum, weight, grad, sum_grad, norm, wanted);
                let [of_sum, of_weight, of_bias] = <[_; 3]>::from(grads).map(MaybeFloat::get);
                [of_sum.clone(), of_sum, of_weight, of_bias]
            },
        );
        outputs.into()
    }
}
