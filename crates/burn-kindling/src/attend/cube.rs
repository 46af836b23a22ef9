use burn::backend::tensor::FloatTensor;
use burn_cubecl::CubeBackend;
use kindling_kernels::KernelError;
use kindling_kernels::attention::{self as kernels, AttentionInputs};

use super::AttentionOptions;
use super::backend::{Attended, AttentionGradOps, AttentionOps, KeyBounds, Pattern};
use crate::backend::cube::{LaunchContext, handle};
use crate::backend::optional::MaybeFloat;

const OP: &str = "attention";

impl Pattern<CubeBackend> {
    /// Calls `kernel` with the inputs that both passes take.
    fn pass_to<T>(
        self,
        tensors: [FloatTensor<CubeBackend>; 3],
        options: AttentionOptions,
        kernel: impl FnOnce(&AttentionInputs) -> Result<T, KernelError>,
    ) -> Result<T, KernelError> {
        let [q, k, v] = &tensors.map(handle);
        let (queries, seed) = (self.queries.segments(), self.seed.handle());
        let keys = match self.keys {
            KeyBounds::Same => None,
            KeyBounds::Own(keys) => Some(keys.segments()),
        };
        let mut inputs = AttentionInputs::new(q, k, v, &queries, options);
        (inputs.keys, inputs.seed) = (keys.as_ref(), seed.as_ref());
        kernel(&inputs)
    }
}

impl AttentionOps for CubeBackend {
    fn packed_attention(
        q: FloatTensor<Self>,
        k: FloatTensor<Self>,
        v: FloatTensor<Self>,
        pattern: Pattern<Self>,
        options: AttentionOptions,
    ) -> FloatTensor<Self> {
        let (output, _) = Self::packed_attention_for_training(q, k, v, pattern, options);
        output
    }
}

impl AttentionGradOps for CubeBackend {
    fn packed_attention_for_training(
        q: FloatTensor<Self>,
        k: FloatTensor<Self>,
        v: FloatTensor<Self>,
        pattern: Pattern<Self>,
        options: AttentionOptions,
    ) -> (FloatTensor<Self>, FloatTensor<Self>) {
        let context = LaunchContext::of(OP, &q);
        let attended = context.launch(|on| {
            pattern.pass_to([q, k, v], options, |inputs| kernels::forward(on, inputs))
        });
        [attended.output, attended.normalizers]
            .map(|tensor| context.tensor(tensor))
            .into()
    }

    fn packed_attention_backward(
        q: FloatTensor<Self>,
        k: FloatTensor<Self>,
        v: FloatTensor<Self>,
        attended: Attended<Self>,
        grad: FloatTensor<Self>,
        pattern: Pattern<Self>,
        options: AttentionOptions,
        wanted: [bool; 3],
    ) -> (MaybeFloat<Self>, MaybeFloat<Self>, MaybeFloat<Self>) {
        let (context, grad) = (LaunchContext::of(OP, &q), handle(grad));
        let attended =
            kernels::Attended::new(handle(attended.output), handle(attended.normalizers));
        let grads = context.launch(|on| {
            pattern.pass_to([q, k, v], options, |inputs| {
                kernels::backward(on, inputs, &attended, &grad, wanted)
            })
        });
        grads.map(|grad| context.maybe(grad)).into()
    }
}
