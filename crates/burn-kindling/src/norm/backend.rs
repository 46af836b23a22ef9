use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{Backend, DType, ExtensionType, Shape, TensorMetadata, backend_extension};
use kindling_kernels::norm::NormSpec;

use super::OP;
use crate::backend::autodiff::{Node, narrowest_index};
use crate::backend::burn;
use crate::backend::optional::{MaybeFloat, MaybeFloatMetadata};
use crate::check::require;

/// The forward pass's tensors, other than `x`.
#[derive(ExtensionType)]
#[extension_type(fusion)]
pub(super) struct Operands<B: Backend> {
    pub bias: FloatTensor<B>,
    pub gamma: FloatTensor<B>,
    pub beta: FloatTensor<B>,
    #[extension_type]
    pub residual: MaybeFloat<B>,
    /// Present if there is dropout.
    #[extension_type]
    pub seed: MaybeFloat<B>,
}

/// What the activation picked from `x`.
#[derive(Clone, Debug, ExtensionType)]
#[extension_type(fusion)]
pub(super) enum Picked<B: Backend> {
    Whole(FloatTensor<B>),
    Pieces(FloatTensor<B>, IntTensor<B>),
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait NormOps: Backend {
    #[fusion(dtype = x, shape = narrowed(x, spec))]
    fn activation_norm(
        x: FloatTensor<Self>,
        #[extension_type] operands: Operands<Self>,
        spec: NormSpec,
    ) -> FloatTensor<Self>;
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait NormGradOps: Backend {
    /// The result, then the picks' values and pieces.
    #[fusion(meta = |x, _operands, spec, index| {
        let like = |dtype| TensorSpec::new(narrowed(&x.shape, spec), dtype);
        (like(x.dtype), like(x.dtype), like(*index))
    })]
    fn activation_norm_with_picks(
        x: FloatTensor<Self>,
        #[extension_type] operands: Operands<Self>,
        spec: NormSpec,
        index: DType,
    ) -> (FloatTensor<Self>, FloatTensor<Self>, IntTensor<Self>);

    /// The gradient of `x` and those of the three parameters, as `wanted`.
    #[fusion(meta = |_picked, bias, gamma, _seed, grad, _spec, wanted| {
        let x = TensorSpec::new(Shape::new([grad.shape[0], bias.shape[0]]), grad.dtype);
        let [bias, gamma] = [bias, gamma].map(|own| MaybeFloatMetadata::present_if(wanted[1], own.clone()));
        (MaybeFloatMetadata::present_if(wanted[0], x), bias, gamma.clone(), gamma)
    })]
    fn activation_norm_backward(
        #[extension_type] picked: Picked<Self>,
        bias: FloatTensor<Self>,
        gamma: FloatTensor<Self>,
        #[extension_type] seed: MaybeFloat<Self>,
        grad: FloatTensor<Self>,
        spec: NormSpec,
        wanted: [bool; 2],
    ) -> (
        MaybeFloat<Self>,
        MaybeFloat<Self>,
        MaybeFloat<Self>,
        MaybeFloat<Self>,
    );
}

fn narrowed(shape: &Shape, spec: &NormSpec) -> Shape {
    require(OP, spec.output_shape(shape)).into()
}

impl<B: NormOps + NormGradOps, C: CheckpointStrategy> NormOps for Autodiff<B, C> {
    fn activation_norm(
        x: FloatTensor<Self>,
        operands: Operands<Self>,
        spec: NormSpec,
    ) -> FloatTensor<Self> {
        let (pieces, device) = (spec.activation.pieces(), x.device());
        let seed = operands.seed.get().map(|seed| seed.into_primitive());
        let kept_seed = MaybeFloat::new(seed.clone());
        let node = Node::<B, C, 5, _>::with_optional(
            [x, operands.bias, operands.gamma, operands.beta],
            [operands.residual.get()],
        );
        let [for_x, for_parameters @ .., _] = node.tracked();
        let wanted = [for_x, for_parameters.contains(&true)];
        let reads = wanted.contains(&true);
        // Maxout's picks are smaller than `x`.
        let index = (reads && pieces > 1).then(|| narrowest_index::<B>(&device, pieces));
        let keep = [reads && index.is_none(), reads, reads, false, false];
        let (result, _) = node.keeping(keep).retained_with(
            |([x, bias, gamma, beta], [residual])| {
                let operands = Operands {
                    bias,
                    gamma,
                    beta,
                    residual: MaybeFloat::new(residual),
                    seed: MaybeFloat::new(seed),
                };
                let Some(index) = index else {
                    return (B::activation_norm(x, operands, spec), None);
                };
                let (result, values, pieces) =
                    B::activation_norm_with_picks(x, operands, spec, index);
                (result, Some(Picked::<B>::Pieces(values, pieces)))
            },
            move |pass| {
                let [x, bias, gamma, ..] = pass.inputs;
                let (picked, grad) = (pass.saved.or(x.map(Picked::Whole)), pass.grad.clone());
                let mut grads = [const { None }; 4];
                if let (Some(picked), Some(bias), Some(gamma)) = (picked, bias, gamma) {
                    let found = B::activation_norm_backward(
                        picked, bias, gamma, kept_seed, grad, spec, wanted,
                    );
                    grads = <[_; 4]>::from(found).map(MaybeFloat::get);
                }
                let [x, bias, gamma, beta] = grads;
                [x, bias, gamma, beta, Some(pass.grad)]
            },
        );
        result
    }
}
