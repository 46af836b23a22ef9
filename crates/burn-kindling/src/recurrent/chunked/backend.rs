use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, ExtensionType, backend_extension};
use kindling_kernels::recurrent::Rule;

use crate::backend::autodiff::{Node, Slots, required, zeros_like};
use crate::backend::bounds::Bounds;
use crate::backend::burn;
use crate::backend::optional::MaybeFloat;
use crate::recurrent::output_specs;

/// The inputs, or their gradients.
#[derive(ExtensionType)]
#[extension_type(fusion)]
pub(super) struct Operands<B: Backend> {
    pub v: FloatTensor<B>,
    pub q: FloatTensor<B>,
    pub k: FloatTensor<B>,
    pub first_gate: FloatTensor<B>,
    pub second_gate: FloatTensor<B>,
    #[extension_type]
    pub skip: MaybeFloat<B>,
    #[extension_type]
    pub delta_bias: MaybeFloat<B>,
    #[extension_type]
    pub initial: MaybeFloat<B>,
}

impl<B: Backend> Operands<B> {
    pub fn from_slots([always @ .., skip, delta_bias, initial]: Slots<B, 8>) -> Self {
        let [v, q, k, first_gate, second_gate] = always.map(required);
        let [skip, delta_bias, initial] = [skip, delta_bias, initial].map(MaybeFloat::new);
        Self {
            v,
            q,
            k,
            first_gate,
            second_gate,
            skip,
            delta_bias,
            initial,
        }
    }

    pub fn into_slots(self) -> Slots<B, 8> {
        let [v, q, k] = [self.v, self.q, self.k].map(Some);
        let [first, second] = [self.first_gate, self.second_gate].map(Some);
        let [skip, bias, initial] = [self.skip, self.delta_bias, self.initial].map(MaybeFloat::get);
        [v, q, k, first, second, skip, bias, initial]
    }
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait ChunkedOps: Backend {
    #[fusion(meta = |operands, _bounds, _rule, state_shape| output_specs(&operands.v, state_shape))]
    fn chunked_scan(
        #[extension_type] operands: Operands<Self>,
        #[extension_type] bounds: Bounds<Self>,
        rule: Rule,
        state_shape: [usize; 4],
    ) -> (FloatTensor<Self>, FloatTensor<Self>);
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait ChunkedGradOps: Backend {
    #[fusion(meta = |operands, _bounds, _grad, _of_finals, _rule| operands.clone())]
    fn chunked_scan_backward(
        #[extension_type] operands: Operands<Self>,
        #[extension_type] bounds: Bounds<Self>,
        grad: FloatTensor<Self>,
        #[extension_type] of_finals: MaybeFloat<Self>,
        rule: Rule,
    ) -> Operands<Self>;
}

impl<B: ChunkedOps + ChunkedGradOps, C: CheckpointStrategy> ChunkedOps for Autodiff<B, C> {
    fn chunked_scan(
        operands: Operands<Self>,
        bounds: Bounds<Self>,
        rule: Rule,
        state_shape: [usize; 4],
    ) -> (FloatTensor<Self>, FloatTensor<Self>) {
        let (bounds, kept) = bounds.for_both_passes();
        let node = Node::<B, C, 8, _>::of_slots(operands.into_slots()).keeping([true; 8]);
        let outputs = node.retained_pair(
            |inputs| {
                let operands = Operands::from_slots(inputs);
                (
                    B::chunked_scan(operands, bounds, rule, state_shape).into(),
                    (),
                )
            },
            move |pass| {
                let operands = Operands::<B>::from_slots(pass.inputs);
                let [grad, of_finals] = pass.grad;
                let grad = grad.unwrap_or_else(|| zeros_like::<B>(&operands.v));
                let of_finals = MaybeFloat::new(of_finals);
                B::chunked_scan_backward(operands, kept, grad, of_finals, rule).into_slots()
            },
        );
        outputs.into()
    }
}
