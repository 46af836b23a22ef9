//! Ops with two differentiable outputs, such as a recurrence's results and its final states.
//!
//! A node of Burn's has one output. So the op is a node that the caller never sees, and each output
//! is a child of it. Children step before their parent, and these only leave their gradients where
//! it finds them. Nothing is copied, and no zeros are made for an output that the loss ignores.

use std::fmt::Debug;
use std::sync::mpsc;

use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::CheckpointStrategy};
use burn::backend::autodiff::ops::{Backward, Ops};
use burn::backend::autodiff::{Autodiff, grads::Gradients};
use burn::backend::{Backend, TensorMetadata, tensor::FloatTensor};

use super::step::{Grads, Pass, Replay, Slots, Step};
use super::{Node, required};

impl<B: Backend, C: CheckpointStrategy, const N: usize, I: 'static> Node<B, C, N, I> {
    /// As [`Self::retained_with`], for two outputs. `backward` runs once, with the gradient of each
    /// output that the loss depends on.
    pub fn retained_pair<S: Clone + Debug + Send + 'static>(
        self,
        forward: impl FnOnce(I) -> ([FloatTensor<B>; 2], S),
        backward: impl FnOnce(Pass<B, N, S, Slots<B, 2>>) -> Grads<B, N> + Send + 'static,
    ) -> [FloatTensor<Autodiff<B, C>>; 2] {
        let (op, outputs) = self.hidden_node(forward, backward);
        outputs.map(|(tensor, step)| step.retained::<C>(&op, tensor))
    }

    /// As [`Self::retained_pair`], where checkpointing may let the first output go, and compute it
    /// from the second with `first_of_second`.
    pub fn recomputable_pair<S: Clone + Debug + Send + 'static>(
        self,
        forward: impl FnOnce(I) -> ([FloatTensor<B>; 2], S),
        first_of_second: impl Fn(FloatTensor<B>) -> FloatTensor<B> + Send + 'static,
        backward: impl FnOnce(Pass<B, N, S, Slots<B, 2>>) -> Grads<B, N> + Send + 'static,
    ) -> [FloatTensor<Autodiff<B, C>>; 2] {
        let (op, [(first, of_first), (second, of_second)]) = self.hidden_node(forward, backward);
        let again = move |[second]: Slots<B, 1>| first_of_second(required(second));
        let first = of_first
            .prepare::<C>([op.node()])
            .memory_bound()
            .retro_forward(Replay::<B, 1, _>::new([Some(op.id())], again))
            .parents([&op])
            .stateless(first);
        [first, of_second.retained::<C>(&op, second)]
    }

    /// Records the op's own node, which holds the second output. Also gives each output's tensor
    /// and backward step.
    fn hidden_node<S: Clone + Debug + Send + 'static>(
        self,
        forward: impl FnOnce(I) -> ([FloatTensor<B>; 2], S),
        backward: impl FnOnce(Pass<B, N, S, Slots<B, 2>>) -> Grads<B, N> + Send + 'static,
    ) -> (FloatTensor<Autodiff<B, C>>, Outputs<B>) {
        let [(to_first, first), (to_second, second)] = [(); 2].map(|()| mpsc::channel());
        let step = Step::fetching(
            move |_| [first, second].map(|grad| grad.try_recv().ok()),
            backward,
        );
        let mut outputs = None;
        let (op, _) = self.retain(step, |inputs| {
            let (results, saved) = forward(inputs);
            (outputs.insert(results)[1].clone(), saved)
        });
        let [first, second] = outputs.expect("`forward` has run");
        (op, [(first, Output(to_first)), (second, Output(to_second))])
    }
}

type Outputs<B> = [(FloatTensor<B>, Output<B>); 2];

/// The gradient of an output that the loss ignores, for a kernel that cannot do without it.
pub(crate) fn zeros_like<B: Backend>(tensor: &FloatTensor<B>) -> FloatTensor<B> {
    B::float_zeros(tensor.shape(), &tensor.device(), tensor.dtype().into())
}

/// The backward step of one output.
#[derive(Debug)]
struct Output<B: Backend>(mpsc::Sender<FloatTensor<B>>);

impl<B: Backend> Output<B> {
    fn retained<C: CheckpointStrategy>(
        self,
        op: &FloatTensor<Autodiff<B, C>>,
        tensor: FloatTensor<B>,
    ) -> FloatTensor<Autodiff<B, C>> {
        let prep = self.prepare::<C>([op.node()]);
        prep.compute_bound().stateless(tensor)
    }
}

impl<B: Backend> Backward<B, 1> for Output<B> {
    type State = ();

    fn backward(self, ops: Ops<(), 1>, grads: &mut Gradients, _: &mut Checkpointer) {
        let sent = self.0.send(grads.consume::<B>(&ops.node));
        sent.expect("the op steps after its outputs");
    }
}
