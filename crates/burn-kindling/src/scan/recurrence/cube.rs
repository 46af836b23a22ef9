use burn::backend::tensor::FloatTensor;
use burn_cubecl::CubeBackend;
use kindling_kernels::scan::{self as kernels, Gating, KeptRecurrence};

use super::backend::{RecurrenceGradOps, RecurrenceOps};
use crate::backend::bounds::MaybeBounds;
use crate::backend::cube::{LaunchContext, handle};
use crate::backend::optional::MaybeFloat;
use crate::scan::params::ScanParams;

impl RecurrenceOps for CubeBackend {
    fn linear_recurrence(
        gates: FloatTensor<Self>,
        inputs: FloatTensor<Self>,
        initial: MaybeFloat<Self>,
        restarts: MaybeBounds<Self>,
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

    fn recurrence_with_state(
        gates: FloatTensor<Self>,
        inputs: FloatTensor<Self>,
        initial: MaybeFloat<Self>,
        restarts: MaybeBounds<Self>,
        gating: Gating,
        params: ScanParams,
        _state_shape: Vec<usize>,
    ) -> (FloatTensor<Self>, FloatTensor<Self>) {
        let (context, segments) = (LaunchContext::of("recurrence", &gates), restarts.segments());
        let (gates, initial, spec) = (&handle(gates), initial.handle(), &params.spec(&segments));
        let outputs = context.launch(|on| {
            kernels::recurrence_with_state(
                on,
                (gates, gating),
                handle(inputs),
                initial.as_ref(),
                spec,
            )
        });
        outputs.map(|output| context.tensor(output)).into()
    }
}

impl RecurrenceGradOps for CubeBackend {
    fn recurrence_backward(
        gates: FloatTensor<Self>,
        states: MaybeFloat<Self>,
        inputs: MaybeFloat<Self>,
        initial: MaybeFloat<Self>,
        grad: FloatTensor<Self>,
        of_finals: MaybeFloat<Self>,
        restarts: MaybeBounds<Self>,
        gating: Gating,
        params: ScanParams,
    ) -> (MaybeFloat<Self>, FloatTensor<Self>, MaybeFloat<Self>) {
        let (context, segments) = (LaunchContext::of("recurrence", &grad), restarts.segments());
        let optional = [states, inputs, initial, of_finals].map(MaybeFloat::handle);
        let [states, inputs, initial, of_finals] = optional.each_ref().map(Option::as_ref);
        let (gates, spec) = (&handle(gates), &params.spec(&segments));
        let kept = KeptRecurrence {
            gates,
            gating,
            states,
            inputs,
            initial,
        };
        let grads = context
            .launch(|on| kernels::recurrence_backward(on, kept, handle(grad), of_finals, spec));
        (
            context.maybe(grads.gates),
            context.tensor(grads.inputs),
            context.maybe(grads.initial),
        )
    }
}
