use burn::backend::tensor::FloatTensor;
use burn_cubecl::CubeBackend;
use kindling_kernels::scan::{self as kernels, Gating};

use super::backend::{RecurrenceGradOps, RecurrenceOps};
use crate::backend::cube::{LaunchContext, handle};
use crate::backend::optional::MaybeFloat;
use crate::scan::params::{Restarts, ScanParams};

impl RecurrenceOps for CubeBackend {
    fn linear_recurrence(
        gates: FloatTensor<Self>,
        inputs: FloatTensor<Self>,
        initial: MaybeFloat<Self>,
        restarts: Restarts<Self>,
        gating: Gating,
        params: ScanParams,
    ) -> FloatTensor<Self> {
        let (initial, segments) = (initial.handle(), restarts.segments());
        let kernel = match gating {
            Gating::Given => kernels::linear_recurrence,
            Gating::Logits => kernels::gated_recurrence,
        };
        LaunchContext::of("recurrence", &gates).run(|on| {
            kernel(
                on,
                &handle(gates),
                handle(inputs),
                initial.as_ref(),
                &params.spec(&segments),
            )
        })
    }
}

impl RecurrenceGradOps for CubeBackend {
    fn recurrence_backward(
        gates: FloatTensor<Self>,
        states: MaybeFloat<Self>,
        inputs: MaybeFloat<Self>,
        initial: MaybeFloat<Self>,
        grad: FloatTensor<Self>,
        restarts: Restarts<Self>,
        gating: Gating,
        params: ScanParams,
    ) -> (MaybeFloat<Self>, FloatTensor<Self>, MaybeFloat<Self>) {
        let (context, segments) = (LaunchContext::of("recurrence", &grad), restarts.segments());
        let [states, inputs, initial] = &[states, inputs, initial].map(MaybeFloat::handle);
        let (states, initial, spec) = (states.as_ref(), initial.as_ref(), &params.spec(&segments));
        let (gates, grad) = (&handle(gates), handle(grad));
        let grads = context.launch(|on| match gating {
            Gating::Given => {
                kernels::linear_recurrence_backward(on, gates, states, initial, grad, spec)
            }
            Gating::Logits => {
                let both = states.zip(inputs.as_ref());
                kernels::gated_recurrence_backward(on, gates, both, initial, grad, spec)
            }
        });
        (
            context.maybe(grads.gates),
            context.tensor(grads.inputs),
            context.maybe(grads.initial),
        )
    }
}
