//! Running loops on Flex's tensors, and recording them in the autodiff graph.

use std::array;
use std::mem::take;
use std::sync::{Arc, mpsc};

use burn::backend::autodiff::Autodiff;
use burn::backend::autodiff::checkpoint::strategy::{
    BalancedCheckpointing, CheckpointStrategy, NoCheckpointing,
};
use burn::backend::flex::FlexTensor;
use burn::backend::ops::FloatTensorOps;
use burn::backend::{
    AutodiffBackend, BackendTensor, DispatchAutodiffContext as Context, DispatchTensor,
    DispatchTensorKind as Kind, Flex, GradientCheckpointingStrategy as Strategy, TensorMetadata,
    tensor::FloatTensor,
};
use burn::tensor::DType;

use super::{Backward, Loops, Real, Spec};
use crate::backend::autodiff::Node;

type Slots<const N: usize> = [Option<FlexTensor>; N];

pub(super) fn apply<L: Loops<N, M>, const N: usize, const M: usize>(
    op: L,
    inputs: [Option<DispatchTensor>; N],
    outputs: [Spec; M],
) -> ([DispatchTensor; M], Arc<L::Saved>) {
    let contexts = inputs.iter().flatten().map(|input| input.autodiff);
    let autodiff = contexts.fold(Context::Disabled, Context::merge);
    let inputs = inputs.map(|input| input.map(|input| on_flex(input.kind)));
    let call = Call {
        op,
        inputs: inputs.each_ref().map(|input| input.as_ref().map(Spec::of)),
        outputs,
    };
    let (kinds, saved) = match autodiff {
        Context::Disabled => {
            let (results, left) = call.forward(inputs.map(|input| input.map(BackendTensor::float)));
            let kinds = results.map(|result| Kind::Flex(BackendTensor::Float(result)));
            (kinds, left.saved)
        }
        Context::Enabled(Strategy::Disabled) => call.record::<NoCheckpointing>(inputs),
        Context::Enabled(Strategy::Balanced) => call.record::<BalancedCheckpointing>(inputs),
    };
    (kinds.map(|kind| DispatchTensor { kind, autodiff }), saved)
}

fn on_flex(kind: Kind) -> BackendTensor<Flex> {
    match kind {
        Kind::Flex(tensor) => tensor,
        Kind::Autodiff(inner) => on_flex(*inner),
        #[allow(unreachable_patterns)]
        _ => unreachable!("every input was moved to Flex"),
    }
}

/// An op, with the shapes and types of its tensors.
struct Call<L, const N: usize, const M: usize> {
    op: L,
    inputs: [Option<Spec>; N],
    outputs: [Spec; M],
}

/// What the forward pass leaves for the backward.
struct Left<S, const M: usize> {
    outputs: Slots<M>,
    saved: Arc<S>,
}

impl<L: Loops<N, M>, const N: usize, const M: usize> Call<L, N, M> {
    fn record<C: CheckpointStrategy>(
        self,
        inputs: [Option<BackendTensor<Flex>>; N],
    ) -> ([Kind; M], Arc<L::Saved>) {
        const { assert!(M == 1 || M == 2) };
        let node = Node::<Flex, C, N, _>::of_slots(inputs.map(|input| input.map(lift::<C>)));
        let (wanted, keep, call) = (node.tracked(), self.op.reads_inputs(), Arc::new(self));
        // A node wants what it saves to be `Debug`, so this goes round it.
        let (leave, fetch) = mpsc::channel::<Left<L::Saved, M>>();
        let mut saved = None;
        let mut forward = |inputs: Slots<N>| {
            let (results, left) = call.forward(inputs);
            saved = Some(left.saved.clone());
            // Nobody listens if no input is tracked.
            leave.send(left).ok();
            results
        };
        let later = call.clone();
        let backward = move |inputs: Slots<N>, grads: &[Option<FlexTensor>]| {
            let left = fetch.recv().expect("the forward pass has run");
            let grads = array::from_fn(|output| grads[output].clone());
            later.backward(inputs, left, grads, wanted)
        };
        let node = node.keeping(keep);
        let results = if M == 1 {
            vec![node.retained(
                |inputs| forward(inputs)[0].clone(),
                move |pass| backward(pass.inputs, &[Some(pass.grad)]),
            )]
        } else {
            Vec::from(node.retained_pair(
                |inputs| {
                    let results = forward(inputs);
                    (array::from_fn(|output| results[output].clone()), ())
                },
                move |pass| backward(pass.inputs, &pass.grad),
            ))
        };
        let kinds = array::from_fn(|output| {
            let result = BackendTensor::Autodiff(results[output].clone());
            Kind::Autodiff(Box::new(Kind::Flex(result)))
        });
        (kinds, saved.expect("the forward pass has run"))
    }

    fn is_f64(&self) -> bool {
        matches!(&self.inputs[0], Some(first) if first.dtype == DType::F64)
    }

    fn forward(&self, inputs: Slots<N>) -> ([FlexTensor; M], Left<L::Saved, M>) {
        let (wide, saved) = match self.is_f64() {
            true => self.forward_in::<f64>(inputs),
            false => self.forward_in::<f32>(inputs),
        };
        let results = array::from_fn(|i| cast(wide[i].clone(), self.outputs[i].dtype));
        let (kept, saved) = (self.op.reads_outputs(), Arc::new(saved));
        let outputs = array::from_fn(|i| kept[i].then(|| wide[i].clone()));
        (results, Left { outputs, saved })
    }

    fn forward_in<R: Real>(&self, inputs: Slots<N>) -> ([FlexTensor; M], L::Saved) {
        let inputs = inputs.map(dense::<R>);
        let mut outputs = self.outputs.each_ref().map(zeros::<R>);
        let written = outputs.each_mut().map(Vec::as_mut_slice);
        let saved = self.op.forward(inputs.each_ref().map(elements), written);
        let tensor = |i: usize| R::tensor(take(&mut outputs[i]), self.outputs[i].shape.clone());
        (array::from_fn(tensor), saved)
    }

    fn backward(
        &self,
        inputs: Slots<N>,
        left: Left<L::Saved, M>,
        grads: Slots<M>,
        wanted: [bool; N],
    ) -> Slots<N> {
        match self.is_f64() {
            true => self.backward_in::<f64>(inputs, left, grads, wanted),
            false => self.backward_in::<f32>(inputs, left, grads, wanted),
        }
    }

    fn backward_in<R: Real>(
        &self,
        inputs: Slots<N>,
        left: Left<L::Saved, M>,
        mut grads: Slots<M>,
        wanted: [bool; N],
    ) -> Slots<N> {
        for (grad, spec) in grads.iter_mut().zip(&self.outputs) {
            grad.get_or_insert_with(|| R::tensor(zeros(spec), spec.shape.clone()));
        }
        let (inputs, grads) = (inputs.map(dense::<R>), grads.map(dense::<R>));
        let pass = Backward {
            inputs: inputs.each_ref().map(elements),
            outputs: left.outputs.each_ref().map(elements),
            grads: grads.each_ref().map(elements),
            saved: &*left.saved,
            wanted,
        };
        let specs = self.inputs.each_ref().map(Option::as_ref);
        let mut results = specs.map(|spec| spec.map_or_else(Vec::new, zeros::<R>));
        self.op
            .backward(pass, results.each_mut().map(Vec::as_mut_slice));
        array::from_fn(|i| {
            let spec = specs[i].filter(|_| wanted[i])?;
            let grad = R::tensor(take(&mut results[i]), spec.shape.clone());
            Some(cast(grad, spec.dtype))
        })
    }
}

/// A tensor from outside the graph is a constant in it.
fn lift<C: CheckpointStrategy>(tensor: BackendTensor<Flex>) -> FloatTensor<Autodiff<Flex, C>> {
    match tensor {
        BackendTensor::Autodiff(tensor) => tensor,
        plain => Autodiff::<Flex, C>::from_inner(plain.float()),
    }
}

fn cast(tensor: FlexTensor, dtype: DType) -> FlexTensor {
    if tensor.dtype() == dtype {
        tensor
    } else if tensor.shape().num_elements() == 0 {
        FlexTensor::empty(tensor.shape(), dtype)
    } else {
        Flex::float_cast(tensor, dtype.into())
    }
}

/// The tensor in row-major order and in `R`, or none if it has no elements. One that is both
/// already is not copied.
fn dense<R: Real>(tensor: Option<FlexTensor>) -> Option<FlexTensor> {
    let tensor = tensor.filter(|tensor| tensor.shape().num_elements() > 0)?;
    let tensor = cast(tensor, R::DTYPE);
    Some(match tensor.is_contiguous() {
        true => tensor,
        false => tensor.to_contiguous(),
    })
}

fn elements<R: Real>(tensor: &Option<FlexTensor>) -> &[R] {
    match tensor {
        Some(tensor) if tensor.shape().num_elements() > 0 => {
            R::elements(tensor).expect("the tensor was made dense")
        }
        _ => &[],
    }
}

fn zeros<R: Real>(spec: &Spec) -> Vec<R> {
    vec![R::zero(); spec.shape.num_elements()]
}
