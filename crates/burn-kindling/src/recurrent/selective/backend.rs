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
    pub delta: FloatTensor<B>,
    pub a: FloatTensor<B>,
    pub b: FloatTensor<B>,
    pub c: FloatTensor<B>,
    #[extension_type]
    pub skip: MaybeFloat<B>,
    #[extension_type]
    pub gate: MaybeFloat<B>,
    #[extension_type]
    pub delta_bias: MaybeFloat<B>,
    #[extension_type]
    pub initial: MaybeFloat<B>,
}

impl<B: Backend> Operands<B> {
    pub fn from_slots([x, delta, a, b, c, optional @ ..]: Slots<B, 9>) -> Self {
        let [x, delta, a, b, c] = [x, delta, a, b, c].map(required);
        let [skip, gate, delta_bias, initial] = optional.map(MaybeFloat::new);
        Self {
            x,
            delta,
            a,
            b,
            c,
            skip,
            gate,
            delta_bias,
            initial,
        }
    }

    pub fn into_slots(self) -> Slots<B, 9> {
        let [x, delta, a, b, c] = [self.x, self.delta, self.a, self.b, self.c].map(Some);
        let optional = [self.skip, self.gate, self.delta_bias, self.initial];
        let [skip, gate, delta_bias, initial] = optional.map(MaybeFloat::get);
        [x, delta, a, b, c, skip, gate, delta_bias, initial]
    }
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait SelectiveOps: Backend {
    #[fusion(meta = |operands, _bounds, _softplus, state_shape| output_specs(&operands.x, state_shape))]
    fn selective_scan(
        #[extension_type] operands: Operands<Self>,
        #[extension_type] bounds: Bounds<Self>,
        softplus: bool,
        state_shape: [usize; 3],
    ) -> (FloatTensor<Self>, FloatTensor<Self>);
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait SelectiveGradOps: Backend {
    #[fusion(meta = |operands, _bounds, _grad, _of_finals, _softplus| operands.clone())]
    fn selective_scan_backward(
        #[extension_type] operands: Operands<Self>,
        #[extension_type] bounds: Bounds<Self>,
        grad: FloatTensor<Self>,
        #[extension_type] of_finals: MaybeFloat<Self>,
        softplus: bool,
    ) -> Operands<Self>;
}

impl<B: SelectiveOps + SelectiveGradOps, C: CheckpointStrategy> SelectiveOps for Autodiff<B, C> {
    fn selective_scan(
        operands: Operands<Self>,
        bounds: Bounds<Self>,
        softplus: bool,
        state_shape: [usize; 3],
    ) -> (FloatTensor<Self>, FloatTensor<Self>) {
        let (bounds, kept) = bounds.for_both_passes();
        let node = Node::<B, C, 9, _>::of_slots(operands.into_slots()).keeping([true; 9]);
        let outputs = node.retained_pair(
            |inputs| {
                let operands = Operands::from_slots(inputs);
                (
                    B::selective_scan(operands, bounds, softplus, state_shape).into(),
                    (),
                )
            },
            move |pass| {
                let (operands, [grad, of_finals]) =
                    (Operands::<B>::from_slots(pass.inputs), pass.grad);
                let grad = grad.unwrap_or_else(|| zeros_like::<B>(&operands.x));
                let of_finals = MaybeFloat::new(of_finals);
                B::selective_scan_backward(operands, kept, grad, of_finals, softplus).into_slots()
            },
        );
        outputs.into()
    }
}
