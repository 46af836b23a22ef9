use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{Backend, DType, ExtensionType, Shape, TensorMetadata, backend_extension};
use kindling_kernels::norm::NormSpec;

use super::OP;
use crate::backend::autodiff::{Node, narrowest_index, resized};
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
        let (bias, gamma, beta) = (operands.bias, operands.gamma, operands.beta);
        let seed = operands.seed.get().map(|seed| seed.into_primitive());
        match operands.residual.get() {
            Some(residual) => record::<B, C, 5>([x, bias, gamma, beta, residual], seed, spec),
            None => record::<B, C, 4>([x, bias, gamma, beta], seed, spec),
        }
    }
}

/// `tensors` are `x`, the three parameters and, if there are five, the residual.
fn record<B: NormOps + NormGradOps, C: CheckpointStrategy, const N: usize>(
    tensors: [FloatTensor<Autodiff<B, C>>; N],
    seed: Option<FloatTensor<B>>,
    spec: NormSpec,
) -> FloatTensor<Autodiff<B, C>> {
    let wanted = [&tensors[..1], &tensors[1..4]].map(|group| group.iter().any(|t| t.is_tracked()));
    let (pieces, reads) = (spec.activation.pieces(), wanted.contains(&true));
    // Maxout's picks are smaller than `x`.
    let index = (reads && pieces > 1).then(|| narrowest_index::<B>(&tensors[0].device(), pieces));
    let keep = std::array::from_fn(|i| reads && matches!((i, index), (0, None) | (1 | 2, _)));
    let kept_seed = MaybeFloat::new(seed.clone());
    let (result, _) = Node::<B, C, N>::new(tensors).keeping(keep).retained_with(
        |tensors| {
            let [Some(x), Some(bias), Some(gamma), Some(beta), residual] =
                resized(tensors.map(Some))
            else {
                unreachable!("there are at least four tensors");
            };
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
            let (result, values, pieces) = B::activation_norm_with_picks(x, operands, spec, index);
            (result, Some(Picked::<B>::Pieces(values, pieces)))
        },
        move |pass| {
            let [x, bias, gamma] = resized(pass.inputs);
            let (picked, grad) = (pass.saved.or(x.map(Picked::Whole)), pass.grad.clone());
            let mut grads = [const { None }; 4];
            if let (Some(picked), Some(bias), Some(gamma)) = (picked, bias, gamma) {
                let found =
                    B::activation_norm_backward(picked, bias, gamma, kept_seed, grad, spec, wanted);
                grads = <[_; 4]>::from(found).map(MaybeFloat::get);
            }
            let [x, bias, gamma, beta] = grads;
            resized([x, bias, gamma, beta, Some(pass.grad)])
        },
    );
    result
}
