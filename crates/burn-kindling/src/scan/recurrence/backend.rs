// An extension trait takes its tensors one by one.
#![allow(clippy::too_many_arguments)]

use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, Shape, backend_extension};
use kindling_kernels::scan::Gating;

use crate::backend::autodiff::{Grads, Node, Pass, zeros_like};
use crate::backend::bounds::MaybeBounds;
use crate::backend::burn;
use crate::backend::optional::MaybeFloat;
use crate::scan::params::ScanParams;

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait RecurrenceOps: Backend {
    #[fusion(dtype = inputs, shape = inputs)]
    fn linear_recurrence(
        gates: FloatTensor<Self>,
        inputs: FloatTensor<Self>,
        #[extension_type] initial: MaybeFloat<Self>,
        #[extension_type] restarts: MaybeBounds<Self>,
        gating: Gating,
        params: ScanParams,
    ) -> FloatTensor<Self>;

    /// Every state, and the final ones, which have `state_shape`.
    #[fusion(meta = |_gates, inputs, _initial, _restarts, _gating, _params, state_shape| {
        (inputs.clone(), TensorSpec::new(Shape::from(&state_shape[..]), inputs.dtype))
    })]
    fn recurrence_with_state(
        gates: FloatTensor<Self>,
        inputs: FloatTensor<Self>,
        #[extension_type] initial: MaybeFloat<Self>,
        #[extension_type] restarts: MaybeBounds<Self>,
        gating: Gating,
        params: ScanParams,
        state_shape: Vec<usize>,
    ) -> (FloatTensor<Self>, FloatTensor<Self>);
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait RecurrenceGradOps: Backend {
    /// The gradients of the gates, if `states` are given; of the inputs; and of `initial`.
    #[fusion(meta = |_gates, states, _inputs, initial, grad, _of_finals, _restarts, _gating, _params| (states.clone(), grad.clone(), initial.clone()))]
    fn recurrence_backward(
        gates: FloatTensor<Self>,
        #[extension_type] states: MaybeFloat<Self>,
        #[extension_type] inputs: MaybeFloat<Self>,
        #[extension_type] initial: MaybeFloat<Self>,
        grad: FloatTensor<Self>,
        #[extension_type] of_finals: MaybeFloat<Self>,
        #[extension_type] restarts: MaybeBounds<Self>,
        gating: Gating,
        params: ScanParams,
    ) -> (MaybeFloat<Self>, FloatTensor<Self>, MaybeFloat<Self>);
}

impl<B: RecurrenceOps + RecurrenceGradOps, C: CheckpointStrategy> RecurrenceOps for Autodiff<B, C> {
    fn linear_recurrence(
        gates: FloatTensor<Self>,
        inputs: FloatTensor<Self>,
        initial: MaybeFloat<Self>,
        restarts: MaybeBounds<Self>,
        gating: Gating,
        params: ScanParams,
    ) -> FloatTensor<Self> {
        let restarts = restarts.inner();
        let kept = (restarts.clone(), gating, params.clone());
        let (node, gates_tracked) = node::<B, C>(gates, inputs, initial, gating);
        let (states, _) = node.retained_with(
            |([gates, inputs], [initial])| {
                let initial = MaybeFloat::new(initial);
                let states = B::linear_recurrence(gates, inputs, initial, restarts, gating, params);
                let saved = gates_tracked.then(|| states.clone());
                (states, saved)
            },
            move |pass| gradients::<B>(pass, None, kept),
        );
        states
    }

    fn recurrence_with_state(
        gates: FloatTensor<Self>,
        inputs: FloatTensor<Self>,
        initial: MaybeFloat<Self>,
        restarts: MaybeBounds<Self>,
        gating: Gating,
        params: ScanParams,
        state_shape: Vec<usize>,
    ) -> (FloatTensor<Self>, FloatTensor<Self>) {
        let restarts = restarts.inner();
        let kept = (restarts.clone(), gating, params.clone());
        let (node, gates_tracked) = node::<B, C>(gates, inputs, initial, gating);
        let outputs = node.retained_pair(
            |([gates, inputs], [initial])| {
                let initial = MaybeFloat::new(initial);
                let (states, finals) = B::recurrence_with_state(
                    gates,
                    inputs,
                    initial,
                    restarts,
                    gating,
                    params,
                    state_shape,
                );
                let saved = gates_tracked.then(|| states.clone());
                ([states, finals], saved)
            },
            move |pass| {
                let Pass {
                    grad: [grad, of_finals],
                    inputs,
                    saved,
                } = pass;
                let gates = inputs[0].as_ref().expect("the gates are kept");
                let grad = grad.unwrap_or_else(|| zeros_like::<B>(gates));
                gradients::<B>(
                    Pass {
                        grad,
                        inputs,
                        saved,
                    },
                    of_finals,
                    kept,
                )
            },
        );
        outputs.into()
    }
}

/// The gates and the inputs, and then the initial states.
type Inputs<B> = ([FloatTensor<B>; 2], [Option<FloatTensor<B>>; 1]);

/// The node, and whether the gates want a gradient, which is all that the states are saved for.
fn node<B: Backend, C: CheckpointStrategy>(
    gates: FloatTensor<Autodiff<B, C>>,
    inputs: FloatTensor<Autodiff<B, C>>,
    initial: MaybeFloat<Autodiff<B, C>>,
    gating: Gating,
) -> (Node<B, C, 3, Inputs<B>>, bool) {
    let gates_tracked = gates.is_tracked();
    let reads_inputs = gates_tracked && gating == Gating::Logits;
    let node = Node::<B, C, 3, _>::with_optional([gates, inputs], [initial.get()]);
    (node.keeping([true, reads_inputs, true]), gates_tracked)
}

fn gradients<B: RecurrenceGradOps>(
    pass: Pass<B, 3, Option<FloatTensor<B>>>,
    of_finals: Option<FloatTensor<B>>,
    (restarts, gating, params): (MaybeBounds<B>, Gating, ScanParams),
) -> Grads<B, 3> {
    let [gates, inputs, initial] = pass.inputs;
    let (of_gates, of_inputs, of_initial) = B::recurrence_backward(
        gates.expect("the gates are kept"),
        MaybeFloat::new(pass.saved),
        MaybeFloat::new(inputs),
        MaybeFloat::new(initial),
        pass.grad,
        MaybeFloat::new(of_finals),
        restarts,
        gating,
        params,
    );
    [of_gates.get(), Some(of_inputs), of_initial.get()]
}
