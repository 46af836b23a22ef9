// An extension trait takes its tensors one by one.
#![allow(clippy::too_many_arguments)]

use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, backend_extension};
use kindling_kernels::scan::Gating;

use crate::backend::autodiff::Node;
use crate::backend::burn;
use crate::backend::optional::MaybeFloat;
use crate::scan::params::{Restarts, ScanParams};

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait RecurrenceOps: Backend {
    #[fusion(dtype = inputs, shape = inputs)]
    fn linear_recurrence(
        gates: FloatTensor<Self>,
        inputs: FloatTensor<Self>,
        #[extension_type] initial: MaybeFloat<Self>,
        #[extension_type] restarts: Restarts<Self>,
        gating: Gating,
        params: ScanParams,
    ) -> FloatTensor<Self>;
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait RecurrenceGradOps: Backend {
    /// The gradients of the gates, if `states` are given; of the inputs; and of `initial`.
    #[fusion(meta = |_gates, states, _inputs, initial, grad, _restarts, _gating, _params| (states.clone(), grad.clone(), initial.clone()))]
    fn recurrence_backward(
        gates: FloatTensor<Self>,
        #[extension_type] states: MaybeFloat<Self>,
        #[extension_type] inputs: MaybeFloat<Self>,
        #[extension_type] initial: MaybeFloat<Self>,
        grad: FloatTensor<Self>,
        #[extension_type] restarts: Restarts<Self>,
        gating: Gating,
        params: ScanParams,
    ) -> (MaybeFloat<Self>, FloatTensor<Self>, MaybeFloat<Self>);
}

impl<B: RecurrenceOps + RecurrenceGradOps, C: CheckpointStrategy> RecurrenceOps for Autodiff<B, C> {
    fn linear_recurrence(
        gates: FloatTensor<Self>,
        inputs: FloatTensor<Self>,
        initial: MaybeFloat<Self>,
        restarts: Restarts<Self>,
        gating: Gating,
        params: ScanParams,
    ) -> FloatTensor<Self> {
        let restarts = restarts.inner();
        let (kept_restarts, kept_params) = (restarts.clone(), params.clone());
        let gates_tracked = gates.is_tracked();
        let reads_inputs = gates_tracked && gating == Gating::Logits;
        let node = Node::<B, C, 3, _>::with_optional([gates, inputs], [initial.get()]);
        let (states, _) = node.keeping([true, reads_inputs, true]).retained_with(
            |([gates, inputs], [initial])| {
                let initial = MaybeFloat::new(initial);
                let states = B::linear_recurrence(gates, inputs, initial, restarts, gating, params);
                let saved = gates_tracked.then(|| states.clone());
                (states, saved)
            },
            move |pass| {
                let [gates, inputs, initial] = pass.inputs;
                let (of_gates, of_inputs, of_initial) = B::recurrence_backward(
                    gates.expect("the gates are kept"),
                    MaybeFloat::new(pass.saved),
                    MaybeFloat::new(inputs),
                    MaybeFloat::new(initial),
                    pass.grad,
                    kept_restarts,
                    gating,
                    kept_params,
                );
                [of_gates.get(), Some(of_inputs), of_initial.get()]
            },
        );
        states
    }
}
