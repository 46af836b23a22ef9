use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::fusion::custom::TensorSpec;
use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, ExtensionType, Shape, backend_extension};

use super::AttentionOptions;
use crate::backend::autodiff::Node;
use crate::backend::bounds::Bounds;
use crate::backend::burn;
use crate::backend::optional::{MaybeFloat, MaybeFloatMetadata};
use crate::check::types::accumulator;

/// What decides which weights there are, besides the options.
#[derive(ExtensionType)]
#[extension_type(fusion)]
pub(super) struct Pattern<B: Backend> {
    #[extension_type]
    pub queries: Bounds<B>,
    #[extension_type]
    pub keys: KeyBounds<B>,
    /// Present if there is dropout.
    #[extension_type]
    pub seed: MaybeFloat<B>,
}

#[derive(Clone, ExtensionType)]
#[extension_type(fusion)]
pub(super) enum KeyBounds<B: Backend> {
    /// Those of the queries.
    Same,
    Own(#[extension_type] Bounds<B>),
}

/// What the backward pass reads of the forward pass's work.
#[derive(Clone, Debug, ExtensionType)]
#[extension_type(fusion)]
pub(super) struct Attended<B: Backend> {
    pub output: FloatTensor<B>,
    pub normalizers: FloatTensor<B>,
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait AttentionOps: Backend {
    #[fusion(dtype = q, shape = output_shape(q, v))]
    fn packed_attention(
        q: FloatTensor<Self>,
        k: FloatTensor<Self>,
        v: FloatTensor<Self>,
        #[extension_type] pattern: Pattern<Self>,
        options: AttentionOptions,
    ) -> FloatTensor<Self>;
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
pub(super) trait AttentionGradOps: Backend {
    /// The result, and the normalizers.
    #[fusion(meta = |q, _k, v, _pattern, _options| {
        (
            TensorSpec::new(output_shape(&q.shape, &v.shape), q.dtype),
            TensorSpec::new(Shape::new([q.shape[0] * q.shape[1]]), accumulator(q.dtype)),
        )
    })]
    fn packed_attention_for_training(
        q: FloatTensor<Self>,
        k: FloatTensor<Self>,
        v: FloatTensor<Self>,
        #[extension_type] pattern: Pattern<Self>,
        options: AttentionOptions,
    ) -> (FloatTensor<Self>, FloatTensor<Self>);

    /// The gradients of `q`, `k` and `v`, as `wanted`.
    #[fusion(meta = |q, k, v, _attended, _grad, _pattern, _options, wanted| {
        let like = |input: usize, own: &TensorSpec| MaybeFloatMetadata::present_if(wanted[input], own.clone());
        (like(0, q), like(1, k), like(2, v))
    })]
    // Not `expect`, because the macro copies it to places where the lint is silent.
    #[allow(clippy::too_many_arguments)]
    fn packed_attention_backward(
        q: FloatTensor<Self>,
        k: FloatTensor<Self>,
        v: FloatTensor<Self>,
        #[extension_type] attended: Attended<Self>,
        grad: FloatTensor<Self>,
        #[extension_type] pattern: Pattern<Self>,
        options: AttentionOptions,
        wanted: [bool; 3],
    ) -> (MaybeFloat<Self>, MaybeFloat<Self>, MaybeFloat<Self>);
}

fn output_shape(q: &Shape, v: &Shape) -> Shape {
    Shape::new([q[0], q[1], v[2]])
}

impl<B: Backend, C: CheckpointStrategy> Pattern<Autodiff<B, C>> {
    fn for_both_passes(self) -> [Pattern<B>; 2] {
        let queries = self.queries.inner();
        let keys = match self.keys {
            KeyBounds::Same => KeyBounds::Same,
            KeyBounds::Own(keys) => KeyBounds::Own(keys.inner()),
        };
        let seed = self.seed.get().map(|seed| seed.into_primitive());
        [(); 2].map(|()| Pattern {
            queries: queries.clone(),
            keys: keys.clone(),
            seed: MaybeFloat::new(seed.clone()),
        })
    }
}

impl<B: AttentionGradOps, C: CheckpointStrategy> AttentionOps for Autodiff<B, C> {
    fn packed_attention(
        q: FloatTensor<Self>,
        k: FloatTensor<Self>,
        v: FloatTensor<Self>,
        pattern: Pattern<Self>,
        options: AttentionOptions,
    ) -> FloatTensor<Self> {
        let [pattern, kept] = pattern.for_both_passes();
        let node = Node::<B, C, 3>::new([q, k, v]);
        let wanted = node.tracked();
        let (result, _) = node.keeping([true; 3]).retained_with(
            |[q, k, v]| {
                let (output, normalizers) =
                    B::packed_attention_for_training(q, k, v, pattern, options);
                let attended = Attended::<B> {
                    output,
                    normalizers,
                };
                (attended.output.clone(), attended)
            },
            move |pass| {
                let [q, k, v] = pass.inputs.map(|input| input.expect("all three are kept"));
                let (attended, grad) = (pass.saved, pass.grad);
                let grads =
                    B::packed_attention_backward(q, k, v, attended, grad, kept, options, wanted);
                <[_; 3]>::from(grads).map(MaybeFloat::get)
            },
        );
        result
    }
}
