//! Recording an op in Burn's autodiff graph, from two closures on the inner backend.

use std::fmt::{self, Debug};
use std::marker::PhantomData;

use burn::backend::autodiff::checkpoint::{
    base::Checkpointer, retro_forward::RetroForward, state::BackwardStates,
    strategy::CheckpointStrategy,
};
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::autodiff::{Autodiff, NodeId, grads::Gradients};
use burn::backend::{Backend, DType, tensor::FloatTensor};

/// An op with `N` float inputs and one float output, about to be recorded.
pub(crate) struct Node<B: Backend, C: CheckpointStrategy, const N: usize> {
    inputs: [FloatTensor<Autodiff<B, C>>; N],
    keep: [bool; N],
}

/// What a backward closure is given.
pub(crate) struct Pass<B: Backend, const N: usize, S> {
    /// The gradient of the output.
    pub grad: FloatTensor<B>,
    /// The inputs that the node kept.
    pub inputs: [Option<FloatTensor<B>>; N],
    /// Whatever else the forward closure left.
    pub saved: S,
}

/// A gradient for each input. Those that nobody asked for may be `None`.
pub(crate) type Grads<B, const N: usize> = [Option<FloatTensor<B>>; N];

impl<B: Backend, C: CheckpointStrategy, const N: usize> Node<B, C, N> {
    pub fn new(inputs: [FloatTensor<Autodiff<B, C>>; N]) -> Self {
        Self {
            inputs,
            keep: [false; N],
        }
    }

    /// Names the inputs that backward reads. Checkpointing may recompute them instead.
    pub fn keeping(mut self, keep: [bool; N]) -> Self {
        self.keep = keep;
        self
    }

    /// Records an op so cheap that checkpointing should run it again rather than hold its output.
    pub fn recomputable(
        self,
        forward: impl Fn([FloatTensor<B>; N]) -> FloatTensor<B> + Clone + Send + 'static,
        backward: impl FnOnce(Pass<B, N, ()>) -> Grads<B, N> + Send + 'static,
    ) -> FloatTensor<Autodiff<B, C>> {
        let replay = Replay::<B, N, _> {
            inputs: self.inputs.each_ref().map(|input| input.id()),
            forward: forward.clone(),
            backend: PhantomData,
        };
        let prep = Step::<B, N, ()>(Box::new(backward))
            .prepare::<C>(self.inputs.each_ref().map(|input| input.node()))
            .memory_bound()
            .retro_forward(replay)
            .parents(&self.inputs);
        self.finish(prep.stateful(), |inputs| (forward(inputs), ()))
            .0
    }

    /// Records an op that is never run again.
    pub fn retained(
        self,
        forward: impl FnOnce([FloatTensor<B>; N]) -> FloatTensor<B>,
        backward: impl FnOnce(Pass<B, N, ()>) -> Grads<B, N> + Send + 'static,
    ) -> FloatTensor<Autodiff<B, C>> {
        self.retained_with(|inputs| (forward(inputs), ()), backward)
            .0
    }

    /// As [`Self::retained`], where `forward` also leaves something that both backward and the
    /// caller get.
    pub fn retained_with<S: Clone + Debug + Send + 'static>(
        self,
        forward: impl FnOnce([FloatTensor<B>; N]) -> (FloatTensor<B>, S),
        backward: impl FnOnce(Pass<B, N, S>) -> Grads<B, N> + Send + 'static,
    ) -> (FloatTensor<Autodiff<B, C>>, S) {
        let prep = Step::<B, N, S>(Box::new(backward))
            .prepare::<C>(self.inputs.each_ref().map(|input| input.node()))
            .compute_bound();
        self.finish(prep.stateful(), forward)
    }

    /// Records an op none of whose inputs is tracked.
    pub fn constant(
        self,
        forward: impl FnOnce([FloatTensor<B>; N]) -> FloatTensor<B>,
    ) -> FloatTensor<Autodiff<B, C>> {
        self.retained(forward, |_| [const { None }; N])
    }

    fn finish<S: Clone + Debug + Send + 'static>(
        self,
        prep: OpsKind<Step<B, N, S>, B, State<N, S>, C, N>,
        forward: impl FnOnce([FloatTensor<B>; N]) -> (FloatTensor<B>, S),
    ) -> (FloatTensor<Autodiff<B, C>>, S) {
        match prep {
            OpsKind::Tracked(mut prep) => {
                let kept =
                    std::array::from_fn(|i| self.keep[i].then(|| prep.checkpoint(&self.inputs[i])));
                let (output, saved) = forward(self.inputs.map(|input| input.into_primitive()));
                (prep.finish((kept, saved.clone()), output), saved)
            }
            OpsKind::UnTracked(prep) => {
                let (output, saved) = forward(self.inputs.map(|input| input.into_primitive()));
                (prep.finish(output), saved)
            }
        }
    }
}

/// The smallest integer type that can number `count` things, for indices that only backward reads.
pub(crate) fn narrowest_index<B: Backend>(device: &B::Device, count: usize) -> DType {
    let fits = |dtype: &DType| count as u64 <= 1 << (dtype.size() * 8);
    let mut narrow = [DType::U8, DType::U16].into_iter().filter(fits);
    narrow
        .find(|&dtype| B::supports_dtype(device, dtype))
        .unwrap_or(DType::U32)
}

/// Pads or cuts a list of optional tensors, for an op whose last input may be missing.
pub(crate) fn resized<T, const N: usize, const M: usize>(items: [Option<T>; N]) -> [Option<T>; M] {
    let mut items = items.into_iter();
    std::array::from_fn(|_| items.next().flatten())
}

type State<const N: usize, S> = ([Option<NodeId>; N], S);

struct Step<B: Backend, const N: usize, S>(Box<dyn FnOnce(Pass<B, N, S>) -> Grads<B, N> + Send>);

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
        let results = (self.0)(Pass {
            grad: grads.consume::<B>(&ops.node),
            inputs: kept.map(|id| id.map(|id| checkpointer.retrieve_node_output(id))),
            saved,
        });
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

struct Replay<B, const N: usize, F> {
    inputs: [NodeId; N],
    forward: F,
    backend: PhantomData<B>,
}

impl<B: Backend, const N: usize, F> RetroForward for Replay<B, N, F>
where
    F: Fn([FloatTensor<B>; N]) -> FloatTensor<B> + Send + 'static,
{
    fn forward(&self, states: &mut BackwardStates, output: NodeId) {
        let inputs = self.inputs.map(|id| states.get_state(&id));
        states.save(output, (self.forward)(inputs));
    }
}

impl<B, const N: usize, F> Debug for Replay<B, N, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KindlingReplay").field(&self.inputs).finish()
    }
}
