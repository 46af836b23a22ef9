//! Recording an op in Burn's autodiff graph, from two closures on the inner backend.

mod pair;
mod step;
#[cfg(test)]
mod tests;

use std::array;
use std::fmt::Debug;

use burn::backend::autodiff::Autodiff;
use burn::backend::autodiff::checkpoint::strategy::CheckpointStrategy;
use burn::backend::autodiff::ops::{Backward, NodeGuard, OpsKind};
use burn::backend::{AutodiffBackend, Backend, DType, tensor::FloatTensor};

pub(crate) use pair::zeros_like;
pub(crate) use step::{Grads, Pass, Slots};
use step::{Replay, State, Step};

/// An op with `N` float inputs, about to be recorded. Its forward closure gets them as an `I`.
pub(crate) struct Node<B: Backend, C: CheckpointStrategy, const N: usize, I = [FloatTensor<B>; N]> {
    inputs: Slots<Autodiff<B, C>, N>,
    keep: [bool; N],
    /// What backward reads in place of the first input.
    original: Option<FloatTensor<Autodiff<B, C>>>,
    arrange: fn(Slots<B, N>) -> I,
}

impl<B: Backend, C: CheckpointStrategy, const N: usize> Node<B, C, N> {
    pub fn new(inputs: [FloatTensor<Autodiff<B, C>>; N]) -> Self {
        Self {
            inputs: inputs.map(Some),
            keep: [false; N],
            original: None,
            arrange: |slots| slots.map(required),
        }
    }
}

impl<B: Backend, C: CheckpointStrategy, const N: usize, const R: usize, const O: usize>
    Node<B, C, N, ([FloatTensor<B>; R], Slots<B, O>)>
{
    /// An op that has `R` inputs in every call, and then `O` that may be absent. The forward closure
    /// gets these two arrays. Everything else numbers all the inputs together.
    pub fn with_optional(
        always: [FloatTensor<Autodiff<B, C>>; R],
        optional: Slots<Autodiff<B, C>, O>,
    ) -> Self {
        const { assert!(R > 0 && R + O == N) };
        let mut inputs = always.map(Some).into_iter().chain(optional);
        Self {
            inputs: array::from_fn(|_| inputs.next().flatten()),
            keep: [false; N],
            original: None,
            arrange: |slots| {
                let mut slots = slots.into_iter();
                let always = array::from_fn(|_| required(slots.next().flatten()));
                (always, array::from_fn(|_| slots.next().flatten()))
            },
        }
    }
}

impl<B: Backend, C: CheckpointStrategy, const N: usize> Node<B, C, N, Slots<B, N>> {
    /// An op any of whose inputs but the first may be absent.
    pub fn of_slots(inputs: Slots<Autodiff<B, C>, N>) -> Self {
        Self {
            inputs,
            keep: [false; N],
            original: None,
            arrange: |slots| slots,
        }
    }
}

impl<B: Backend, C: CheckpointStrategy, const N: usize, I: 'static> Node<B, C, N, I> {
    /// Which inputs are present and want a gradient.
    pub fn tracked(&self) -> [bool; N] {
        let inputs = self.inputs.each_ref();
        inputs.map(|input| input.as_ref().is_some_and(|input| input.is_tracked()))
    }

    /// Names the inputs that backward reads. Checkpointing may recompute them instead.
    pub fn keeping(mut self, keep: [bool; N]) -> Self {
        self.keep = keep;
        self
    }

    /// Names an ancestor of the first input that has the same values. Backward reads that instead,
    /// so that checkpointing can still recompute it.
    pub fn with_original(mut self, original: FloatTensor<Autodiff<B, C>>) -> Self {
        self.original = Some(original);
        self
    }

    /// Records an op so cheap that checkpointing should run it again rather than hold its output.
    pub fn recomputable(
        self,
        forward: impl Fn(I) -> FloatTensor<B> + Clone + Send + 'static,
        backward: impl FnOnce(Pass<B, N, ()>) -> Grads<B, N> + Send + 'static,
    ) -> FloatTensor<Autodiff<B, C>> {
        let (again, arrange) = (forward.clone(), self.arrange);
        let inputs = self.inputs.each_ref();
        let ids = inputs.map(|input| input.as_ref().map(|input| input.id()));
        let prep = Step::<B, N, ()>::of_one_output(backward)
            .prepare::<C>(self.parents())
            .memory_bound()
            .retro_forward(Replay::<B, N, _>::new(ids, move |slots| {
                again(arrange(slots))
            }))
            .parents(self.inputs.iter().flatten());
        self.finish(prep.stateful(), |inputs| (forward(inputs), ()))
            .0
    }

    /// Records an op that is never run again.
    pub fn retained(
        self,
        forward: impl FnOnce(I) -> FloatTensor<B>,
        backward: impl FnOnce(Pass<B, N, ()>) -> Grads<B, N> + Send + 'static,
    ) -> FloatTensor<Autodiff<B, C>> {
        self.retained_with(|inputs| (forward(inputs), ()), backward)
            .0
    }

    /// As [`Self::retained`], where `forward` also leaves something that both backward and the
    /// caller get.
    pub fn retained_with<S: Clone + Debug + Send + 'static>(
        self,
        forward: impl FnOnce(I) -> (FloatTensor<B>, S),
        backward: impl FnOnce(Pass<B, N, S>) -> Grads<B, N> + Send + 'static,
    ) -> (FloatTensor<Autodiff<B, C>>, S) {
        self.retain(Step::of_one_output(backward), forward)
    }

    /// Records an op none of whose inputs is tracked.
    pub fn constant(
        self,
        forward: impl FnOnce(I) -> FloatTensor<B>,
    ) -> FloatTensor<Autodiff<B, C>> {
        self.retained(forward, |_| [const { None }; N])
    }

    fn retain<S: Clone + Debug + Send + 'static>(
        self,
        step: Step<B, N, S>,
        forward: impl FnOnce(I) -> (FloatTensor<B>, S),
    ) -> (FloatTensor<Autodiff<B, C>>, S) {
        let prep = step.prepare::<C>(self.parents()).compute_bound();
        self.finish(prep.stateful(), forward)
    }

    /// Burn wants exactly `N` nodes. An untracked one stands in for each absent input, and Burn
    /// leaves those out of the graph.
    fn parents(&self) -> [NodeGuard; N] {
        let untracked = || {
            let first = required(self.inputs[0].as_ref()).primitive().clone();
            Autodiff::<B, C>::from_inner(first).node()
        };
        let inputs = self.inputs.each_ref();
        inputs.map(|input| input.as_ref().map_or_else(untracked, |input| input.node()))
    }

    fn finish<S: Clone + Debug + Send + 'static>(
        self,
        prep: OpsKind<Step<B, N, S>, B, State<N, S>, C, N>,
        forward: impl FnOnce(I) -> (FloatTensor<B>, S),
    ) -> (FloatTensor<Autodiff<B, C>>, S) {
        let run = |inputs: Slots<Autodiff<B, C>, N>| {
            let inner = inputs.map(|input| input.map(|input| input.into_primitive()));
            forward((self.arrange)(inner))
        };
        match prep {
            OpsKind::Tracked(mut prep) => {
                let kept = array::from_fn(|i| {
                    let original = self.original.as_ref().filter(|_| i == 0);
                    let input = original.or(self.inputs[i].as_ref());
                    (input.filter(|_| self.keep[i])).map(|input| prep.checkpoint(input))
                });
                let (output, saved) = run(self.inputs);
                (prep.finish((kept, saved.clone()), output), saved)
            }
            OpsKind::UnTracked(prep) => {
                let (output, saved) = run(self.inputs);
                (prep.finish(output), saved)
            }
        }
    }
}

pub(crate) fn required<T>(input: Option<T>) -> T {
    input.expect("a required input is present")
}

/// The smallest integer type that can number `count` things, for indices that only backward reads.
pub(crate) fn narrowest_index<B: Backend>(device: &B::Device, count: usize) -> DType {
    let fits = |dtype: &DType| count as u64 <= 1 << (dtype.size() * 8);
    let mut narrow = [DType::U8, DType::U16].into_iter().filter(fits);
    narrow
        .find(|&dtype| B::supports_dtype(device, dtype))
        .unwrap_or(DType::U32)
}
