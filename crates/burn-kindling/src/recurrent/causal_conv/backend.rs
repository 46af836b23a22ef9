use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, ExtensionType, backend_extension};

use crate::backend::autodiff::{Node, Slots, required, zeros_like};
use crate::backend::bounds::Bounds;
use crate::backend::burn;
use crate::backend::optional::MaybeFloat;
use crate::recurrent::output_specs;

/// The inputs, or their gradients.
#[derive(ExtensionType)]
#[extension_type(fusion)]
pub(super) struct Operands<B: Backend> {
    pub x: FloatTensor<B>,
    pub weight: FloatTensor<B>,
    #[extension_type]
    pub bias: MaybeFloat<B>,
    #[extension_type]
    pub initial: MaybeFloat<B>,
}

impl<B: Backend> Operands<B> {
    pub fn from_slots([x, weight, bias, initial]: Slots<B, 4>) -> Self {
        Self {
            x: required(x),
            weight: required(weight),
            bias: MaybeFloat::new(bias),
            initial: MaybeFloat::new(initial),
        }
    }

    pub fn into_slots(self) -> Slots<B, 4> {
        [
            Some(self.x),
            Some(self.weight),
            self.bias.get(),
            self.initial.get(),
        ]
    }
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait CausalConvOps: Backend {
    #[fusion(meta = |operands, _bounds, _silu, state_shape| output_specs(&operands.x, state_shape))]
    fn causal_conv1d(
        #[extension_type] operands: Operands<Self>,
        #[extension_type] bounds: Bounds<Self>,
        silu: bool,
        state_shape: [usize; 3],
    ) -> (FloatTensor<Self>, FloatTensor<Self>);
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait CausalConvGradOps: Backend {
    #[fusion(meta = |operands, _bounds, _grad, _of_finals, _silu| operands.clone())]
    fn causal_conv1d_backward(
        #[extension_type] operands: Operands<Self>,
        #[extension_type] bounds: Bounds<Self>,
        grad: FloatTensor<Self>,
        #[extension_type] of_finals: MaybeFloat<Self>,
        silu: bool,
    ) -> Operands<Self>;
}

impl<B: CausalConvOps + CausalConvGradOps, C: CheckpointStrategy> CausalConvOps for Autodiff<B, C> {
    fn causal_conv1d(
        operands: Operands<Self>,
        bounds: Bounds<Self>,
        silu: bool,
        state_shape: [usize; 3],
    ) -> (FloatTensor<Self>, FloatTensor<Self>) {
        let (bounds, kept) = bounds.for_both_passes();
        let node = Node::<B, C, 4, _>::of_slots(operands.into_slots()).keeping([true; 4]);
        let outputs = node.retained_pair(
            |inputs| {
                let operands = Operands::from_slots(inputs);
                (
                    B::causal_conv1d(operands, bounds, silu, state_shape).into(),
                    (),
                )
            },
            move |pass| {
                let (operands, [grad, of_finals]) =
                    (Operands::<B>::from_slots(pass.inputs), pass.grad);
                let grad = grad.unwrap_or_else(|| zeros_like::<B>(&operands.x));
                let of_finals = MaybeFloat::new(of_finals);
                B::causal_conv1d_backward(operands, kept, grad, of_finals, silu).into_slots()
            },
        );
        outputs.into()
    }
}
