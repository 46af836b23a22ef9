//! Our closures in the form of Burn's `Backward` and `RetroForward`.

use std::fmt::{self, Debug};
use std::marker::PhantomData;

use burn::backend::autodiff::checkpoint::{
    base::Checkpointer, retro_forward::RetroForward, state::BackwardStates,
};
use burn::backend::autodiff::ops::{Backward, Ops};
use burn::backend::autodiff::{NodeId, grads::Gradients};
use burn::backend::{Backend, tensor::FloatTensor};

/// A place for each of `N` tensors.
pub(crate) type Slots<B, const N: usize> = [Option<FloatTensor<B>>; N];

/// A gradient for each input. Those that nobody asked for may be `None`.
pub(crate) type Grads<B, const N: usize> = Slots<B, N>;

/// What a backward closure is given.
pub(crate) struct Pass<B: Backend, const N: usize, S, G = FloatTensor<B>> {
    /// The gradient of the output.
    pub grad: G,
    /// The inputs that the node kept.
    pub inputs: Slots<B, N>,
    /// Whatever else the forward closure left.
    pub saved: S,
}

/// The ids of the kept inputs, and what the forward closure left.
pub(super) type State<const N: usize, S> = ([Option<NodeId>; N], S);

/// Takes the node's own gradient out of the graph. It panics if there is none.
type Consume<'a, B> = &'a mut dyn FnMut() -> FloatTensor<B>;

type Closure<B, const N: usize, S> = dyn FnOnce(Consume<B>, Slots<B, N>, S) -> Grads<B, N> + Send;

/// The backward step of a node with `N` inputs.
pub(super) struct Step<B: Backend, const N: usize, S>(Box<Closure<B, N, S>>);

impl<B: Backend, const N: usize, S> Step<B, N, S> {
    pub fn of_one_output(
        backward: impl FnOnce(Pass<B, N, S>) -> Grads<B, N> + Send + 'static,
    ) -> Self {
        Self::fetching(|consume| consume(), backward)
    }

    /// A step that gets its incoming gradient from `fetch`.
    pub fn fetching<G>(
        fetch: impl FnOnce(Consume<B>) -> G + Send + 'static,
        backward: impl FnOnce(Pass<B, N, S, G>) -> Grads<B, N> + Send + 'static,
    ) -> Self {
        Self(Box::new(|consume, inputs, saved| {
            let grad = fetch(consume);
            backward(Pass {
                grad,
                inputs,
                saved,
            })
        }))
    }
}

impl<B: Backend, const N: usize, S: Clone + Debug + Send + 'static> Backward<B, N>
    for Step<B, N, S>
{
    type State = State<N, S>;

    fn backward(
        self,
        ops: Ops<Self::State, N>,
        grads: &mut Gradients,
        checkpointer: &mut Checkpointer,
    ) {
        let (kept, saved) = ops.state;
        let inputs = kept.map(|id| id.map(|id| checkpointer.retrieve_node_output(id)));
        let results = (self.0)(&mut || grads.consume::<B>(&ops.node), inputs, saved);
        for (parent, grad) in ops.parents.into_iter().zip(results) {
            if let Some(parent) = parent {
                grads.register::<B>(parent.id, grad.expect("a tracked input gets a gradient"));
            }
        }
    }
}

impl<B: Backend, const N: usize, S> Debug for Step<B, N, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("KindlingBackward")
    }
}

/// Runs an op again, when checkpointing needs an output that it let go.
pub(super) struct Replay<B, const N: usize, F> {
    inputs: [Option<NodeId>; N],
    forward: F,
    backend: PhantomData<B>,
}

impl<B: Backend, const N: usize, F: Fn(Slots<B, N>) -> FloatTensor<B>> Replay<B, N, F> {
    pub fn new(inputs: [Option<NodeId>; N], forward: F) -> Self {
        Self {
            inputs,
            forward,
            backend: PhantomData,
        }
    }
}

impl<B: Backend, const N: usize, F> RetroForward for Replay<B, N, F>
where
    F: Fn(Slots<B, N>) -> FloatTensor<B> + Send + 'static,
{
    fn forward(&self, states: &mut BackwardStates, output: NodeId) {
        let inputs = self.inputs.map(|id| id.map(|id| states.get_state(&id)));
        states.save(output, (self.forward)(inputs));
    }
}

impl<B, const N: usize, F> Debug for Replay<B, N, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KindlingReplay").field(&self.inputs).finish()
    }
}
