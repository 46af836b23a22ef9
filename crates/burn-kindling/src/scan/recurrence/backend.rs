// An extension trait takes its tensors one by one.
#![allow(clippy::too_many_arguments)]

use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, backend_extension};
use kindling_kernels::scan::Gating;

use crate::backend::autodiff::{Node, resized};
use crate::backend::burn;
use crate::backend::optional::MaybeFloat;
use crate::scan::course::{Course, Restarts};

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait RecurrenceOps: Backend {
    #[fusion(dtype = inputs, shape = inputs)]
    fn linear_recurrence(
        gates: FloatTensor<Self>,
        inputs: FloatTensor<Self>,
        #[extension_type] initial: MaybeFloat<Self>,
        #[extension_type] restarts: Restarts<Self>,
        gating: Gating,
        course: Course,
    ) -> FloatTensor<Self>;
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait RecurrenceGradOps: Backend {
    /// The gradients of the gates, if `states` are given; of the inputs; and of `initial`.
    #[fusion(meta = |_gates, states, _inputs, initial, grad, _restarts, _gating, _course| (states.clone(), grad.clone(), initial.clone()))]
    fn recurrence_backward(
        gates: FloatTensor<Self>,
        #[extension_type] states: MaybeFloat<Self>,
        #[extension_type] inputs: MaybeFloat<Self>,
        #[extension_type] initial: MaybeFloat<Self>,
        grad: FloatTensor<Self>,
        #[extension_type] restarts: Restarts<Self>,
        gating: Gating,
        course: Course,
    ) -> (MaybeFloat<Self>, FloatTensor<Self>, MaybeFloat<Self>);
}

impl<B: RecurrenceOps + RecurrenceGradOps, C: CheckpointStrategy> RecurrenceOps for Autodiff<B, C> {
    fn linear_recurrence(
        gates: FloatTensor<Self>,
        inputs: FloatTensor<Self>,
        initial: MaybeFloat<Self>,
        restarts: Restarts<Self>,
        gating: Gating,
        course: Course,
    ) -> FloatTensor<Self> {
        let restarts = restarts.inner();
        match initial.get() {
            Some(initial) => record::<B, C, 3>([gates, inputs, initial], restarts, gating, course),
            None => record::<B, C, 2>([gates, inputs], restarts, gating, course),
        }
    }
}

/// `tensors` are the gates, the inputs and, if there are three, the initial state.
fn record<B: RecurrenceOps + RecurrenceGradOps, C: CheckpointStrategy, const N: usize>(
    tensors: [FloatTensor<Autodiff<B, C>>; N],
    restarts: Restarts<B>,
    gating: Gating,
    course: Course,
) -> FloatTensor<Autodiff<B, C>> {
    const INPUTS: usize = 1;
    let gates_tracked = tensors[0].is_tracked();
    let (kept_restarts, kept_course) = (restarts.clone(), course.clone());
    let reads_inputs = gates_tracked && gating == Gating::Logits;
    let keep = std::array::from_fn(|i| i != INPUTS || reads_inputs);
    let node = Node::<B, C, N>::new(tensors).keeping(keep);
    let (states, _) = node.retained_with(
        |tensors| {
            let [gates, inputs, initial] = resized(tensors.map(Some));
            let (gates, inputs) = gates.zip(inputs).expect("there are at least two tensors");
            let states = B::linear_recurrence(
                gates,
                inputs,
                MaybeFloat::new(initial),
                restarts,
                gating,
                course,
            );
            let saved = gates_tracked.then(|| states.clone());
            (states, saved)
        },
        move |pass| {
            let [gates, inputs, initial] = resized(pass.inputs);
            let (gates, states) = (
                gates.expect("the gates are kept"),
                MaybeFloat::new(pass.saved),
            );
            let (of_gates, of_inputs, of_initial) = B::recurrence_backward(
                gates,
                states,
                MaybeFloat::new(inputs),
                MaybeFloat::new(initial),
                pass.grad,
                kept_restarts,
                gating,
                kept_course,
            );
            resized([of_gates.get(), Some(of_inputs), of_initial.get()])
        },
    );
    states
}
