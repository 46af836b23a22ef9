//! What every op says about one call of itself.

use std::fmt::Debug;
use std::ops::Deref;
use std::sync::Arc;

use burn::tensor::{DType, Device, Tensor};
use cubecl::ir::ElemType;
use cubecl::prelude::{Client, Scalar};
use kindling_kernels::ragged::{DeviceSegments, SegmentTable};
use kindling_kernels::{KernelError, Launcher, TensorHandle};
use serde::Serialize;
use serde_json::Value;

use crate::{AnyTensor, Array, Baseline, Operand};

/// One call of an op: its sizes and options, without its data.
///
/// Tensors go by position. Those that have gradients come first, among both inputs and outputs, and
/// an optional input that is absent is left out.
pub trait Op: Debug + Settings + Send + Sync {
    /// The tensors that go in.
    fn inputs(&self) -> Vec<Operand>;

    /// The tensors that come out.
    fn outputs(&self) -> Vec<Operand>;

    /// The public function. Whatever a user would build once, such as `Segments`, is built here.
    fn function(&self, device: &Device) -> Function;

    /// The outputs and the inputs' gradients by plain f64 loops, given the outputs' gradients.
    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome;

    /// The ways in which a skilled user would write this call in stock Burn. `cross_backend` runs
    /// only the first, so that should be the one that Burn tunes least.
    fn baselines(&self, device: &Device, dtype: DType) -> Vec<Baseline>;

    /// Launches the kernels of inference, which may overwrite inputs that nothing else holds.
    /// The last outputs may be left out, if only training makes them.
    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched;

    /// Launches what training needs of the forward pass, and gives the gradient kernels. An op that
    /// has none gives `None`.
    fn backward_kernels<'a>(
        &'a self,
        _on: &'a KernelContext,
        _inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        Ok(None)
    }

    /// The least work of the forward pass and of the backward pass.
    fn cost(&self, on: &KernelContext, dtype: DType) -> [Cost; 2];

    /// Whether the first output is linear in each input.
    fn is_linear(&self) -> bool {
        false
    }

    /// The public op that is this linear op's adjoint, if there is one.
    fn adjoint(&self) -> Option<Box<dyn Op>> {
        None
    }

    /// Whether rounding is magnified past any tolerance when each marked input repeats along a dim.
    fn is_ill_conditioned(&self, _repeating: &[bool]) -> bool {
        false
    }
}

/// An op's sizes and options as JSON, which is how they reach its PyTorch twin.
pub trait Settings {
    /// Conformance sends the same JSON back to ask for the call.
    fn settings(&self) -> Value;
}

impl<T: Serialize> Settings for T {
    fn settings(&self) -> Value {
        serde_json::to_value(self).expect("settings are plain data")
    }
}

/// What the oracle gives.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// Each output. It may go on to optional ones that the call does not ask for.
    pub outputs: Vec<Array>,
    /// Each input's gradient, and likewise those of optional inputs that are absent.
    pub grads: Vec<Array>,
}

impl Outcome {
    pub(crate) fn new(outputs: impl Into<Vec<Array>>, grads: impl Into<Vec<Array>>) -> Self {
        let (outputs, grads) = (outputs.into(), grads.into());
        Self { outputs, grads }
    }
}

/// The least work of one pass.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    /// The bytes that must be read and written.
    pub bytes: usize,
    /// The multiplications and additions in matrix products. Other arithmetic is not counted.
    pub flops: usize,
}

impl Cost {
    pub(crate) fn moving(bytes: usize) -> Self {
        Self { bytes, flops: 0 }
    }
}

/// An op or a baseline, ready to be applied on one device.
#[derive(Clone)]
pub struct Function(Arc<dyn Fn(Vec<AnyTensor>) -> Vec<AnyTensor> + Send + Sync>);

impl Function {
    /// Gives the outputs.
    pub fn apply(&self, inputs: Vec<AnyTensor>) -> Vec<AnyTensor> {
        self.0(inputs)
    }

    pub(crate) fn new(
        function: impl Fn(Vec<AnyTensor>) -> Vec<AnyTensor> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(function))
    }

    /// A function with one output, which takes its inputs from an iterator.
    pub(crate) fn of<T: Into<AnyTensor>>(
        function: impl Fn(&mut Arguments) -> T + Send + Sync + 'static,
    ) -> Self {
        Self::new(move |inputs| vec![function(&mut Arguments(inputs.into_iter())).into()])
    }

    /// As [`Self::of`], with any number of outputs.
    pub(crate) fn of_many(
        function: impl Fn(&mut Arguments) -> Vec<AnyTensor> + Send + Sync + 'static,
    ) -> Self {
        Self::new(move |inputs| function(&mut Arguments(inputs.into_iter())))
    }

    /// A function of one tensor of a fixed rank.
    pub(crate) fn unary<const D: usize, const R: usize>(
        function: impl Fn(Tensor<D>) -> Tensor<R> + Send + Sync + 'static,
    ) -> Self {
        Self::of(move |inputs| function(inputs.float()))
    }
}

/// The inputs that a function has yet to take.
pub(crate) struct Arguments(std::vec::IntoIter<AnyTensor>);

impl Arguments {
    pub fn any(&mut self) -> AnyTensor {
        self.0.next().expect("an input is missing")
    }

    pub fn float<const D: usize>(&mut self) -> Tensor<D> {
        self.any().float()
    }

    pub fn optional<const D: usize>(&mut self) -> Option<Tensor<D>> {
        self.0.next().map(AnyTensor::float)
    }
}

/// The results of some kernels.
pub type Launched = Result<Vec<TensorHandle>, KernelError>;

/// The gradient kernels of one call, holding whatever they read of the forward pass.
pub struct Backward<'a> {
    /// The outputs of training's forward pass, where that had to be launched.
    pub outputs: Vec<TensorHandle>,
    launch: Box<dyn Fn(Vec<TensorHandle>) -> Launched + 'a>,
}

impl<'a> Backward<'a> {
    /// Gives the inputs' gradients. It may overwrite those of `incoming` that nothing else holds.
    pub fn launch(&self, incoming: Vec<TensorHandle>) -> Launched {
        (self.launch)(incoming)
    }

    /// As [`Op::backward_kernels`] returns it.
    pub(crate) fn found<const N: usize>(
        outputs: Vec<TensorHandle>,
        launch: impl Fn([TensorHandle; N]) -> Launched + 'a,
    ) -> Result<Option<Self>, KernelError> {
        let launch = Box::new(move |incoming| launch(unpack(incoming)));
        Ok(Some(Self { outputs, launch }))
    }
}

/// A launcher, and the device that it launches on.
pub struct KernelContext<'a> {
    /// Tests override its choices.
    pub launcher: Launcher<'a>,
    /// The launcher's client.
    pub client: &'a Client,
    /// The same device, as Burn knows it.
    pub device: Device,
}

impl<'a> Deref for KernelContext<'a> {
    type Target = Launcher<'a>;

    fn deref(&self) -> &Launcher<'a> {
        &self.launcher
    }
}

impl KernelContext<'_> {
    pub(crate) fn segments(&self, lengths: &[usize]) -> DeviceSegments {
        let table = SegmentTable::new(lengths).expect("the lengths are within the limit");
        table.upload(self.client)
    }

    /// The type in which training keeps a choice among `count`: i32 if the indices are `shown` to
    /// the caller, or else a byte if that will do.
    pub(crate) fn index_type(&self, count: usize, shown: bool) -> ElemType {
        if shown {
            i32::elem_type_native()
        } else if count <= 256 && self.device.supports_dtype(DType::U8) {
            u8::elem_type_native()
        } else {
            u32::elem_type_native()
        }
    }
}

#[track_caller]
pub(crate) fn unpack<T, const N: usize>(tensors: Vec<T>) -> [T; N] {
    let count = tensors.len();
    let unpacked = tensors.try_into();
    unpacked.unwrap_or_else(|_| panic!("there are {count} tensors, not {N}"))
}
