//! Ops written as direct loops on Flex's data, with their gradients.
//!
//! An op implements [`Loops`] on row-major slices, and [`run`] does the rest: views, half types,
//! the check on memory, and autodiff. Tensors of the other backends without CubeCL visit Flex.

mod matrix;
mod real;
mod record;
mod slices;

use std::sync::Arc;

use burn::backend::{DispatchDevice, DispatchTensor, TensorMetadata};
use burn::tensor::{DType, Device, Shape, Tensor};

use super::hardware;
use crate::stock::{check_scratch, working_size};
pub(crate) use matrix::Matrix;
pub(crate) use real::{Real, sigmoids};
pub(crate) use slices::{accumulate, add, dot, round_into};

/// An op with `N` float inputs and `M` float outputs, which is one or two.
///
/// `R` is f64 if the first input is, and f32 otherwise. An absent input is an empty slice, and so
/// is its gradient. Whatever the loops write to starts as zeros.
pub(crate) trait Loops<const N: usize, const M: usize = 1>: Send + Sync + 'static {
    /// What `forward` leaves for `backward` and for the caller, such as the places of maxima.
    type Saved: Send + Sync + 'static;

    /// Which inputs `backward` reads. The others are let go, and reach it as empty slices.
    fn reads_inputs(&self) -> [bool; N] {
        [true; N]
    }

    /// As [`Self::reads_inputs`], for the outputs. They are kept as they were before rounding.
    fn reads_outputs(&self) -> [bool; M] {
        [false; M]
    }

    fn forward<R: Real>(&self, inputs: [&[R]; N], outputs: [&mut [R]; M]) -> Self::Saved;

    /// Writes the gradient of each input to `grads`.
    fn backward<R: Real>(&self, pass: Backward<'_, R, Self::Saved, N, M>, grads: [&mut [R]; N]);
}

/// What [`Loops::backward`] is given.
pub(crate) struct Backward<'a, R, S, const N: usize, const M: usize = 1> {
    pub inputs: [&'a [R]; N],
    pub outputs: [&'a [R]; M],
    /// The gradient of each output, which is zeros for one that the loss ignores.
    pub grads: [&'a [R]; M],
    pub saved: &'a S,
    /// Which inputs want a gradient. The others' may be left unwritten.
    pub wanted: [bool; N],
}

/// A float tensor of any rank, or none. The first input of an op must be present.
pub(crate) struct Input {
    on_flex: Option<DispatchTensor>,
    /// The tensor's device, if that is not Flex.
    home: Option<Device>,
}

impl<const D: usize> From<Tensor<D>> for Input {
    fn from(tensor: Tensor<D>) -> Self {
        let home =
            Some(tensor.device()).filter(|it| !matches!(hardware(it), DispatchDevice::Flex(_)));
        let on_flex = match home {
            Some(_) => tensor.to_device(&Device::flex()),
            None => tensor,
        };
        let on_flex = Some(on_flex.into_dispatch());
        Self { on_flex, home }
    }
}

impl<const D: usize> From<Option<Tensor<D>>> for Input {
    fn from(tensor: Option<Tensor<D>>) -> Self {
        let absent = Self {
            on_flex: None,
            home: None,
        };
        tensor.map_or(absent, Self::from)
    }
}

/// Runs `op`, whose result has this shape and type. `name` is the function that the user called.
#[track_caller]
pub(crate) fn run<L: Loops<N>, const N: usize, const D: usize>(
    name: &str,
    op: L,
    inputs: [Input; N],
    output: ([usize; D], DType),
) -> Tensor<D> {
    run_saving(name, op, inputs, output).0
}

/// As [`run`], and also returns what the forward loops saved.
#[track_caller]
pub(crate) fn run_saving<L: Loops<N>, const N: usize, const D: usize>(
    name: &str,
    op: L,
    inputs: [Input; N],
    output: ([usize; D], DType),
) -> (Tensor<D>, Arc<L::Saved>) {
    let (home, outputs) = (inputs[0].home.clone(), [Spec::new(output)]);
    let ([output], saved) = record::apply(op, checked(name, inputs, &outputs), outputs);
    (at_home(output, &home), saved)
}

/// As [`run`], for an op with two outputs.
#[track_caller]
pub(crate) fn run_pair<L: Loops<N, 2>, const N: usize, const D: usize, const E: usize>(
    name: &str,
    op: L,
    inputs: [Input; N],
    first: ([usize; D], DType),
    second: ([usize; E], DType),
) -> (Tensor<D>, Tensor<E>) {
    let (home, outputs) = (
        inputs[0].home.clone(),
        [Spec::new(first), Spec::new(second)],
    );
    let ([first, second], _) = record::apply(op, checked(name, inputs, &outputs), outputs);
    (at_home(first, &home), at_home(second, &home))
}

/// A tensor's shape and type.
#[derive(Clone)]
struct Spec {
    shape: Shape,
    dtype: DType,
}

impl Spec {
    fn new<const D: usize>((shape, dtype): ([usize; D], DType)) -> Self {
        let shape = Shape::new(shape);
        Self { shape, dtype }
    }

    fn of(tensor: &impl TensorMetadata) -> Self {
        let (shape, dtype) = (tensor.shape(), tensor.dtype());
        Self { shape, dtype }
    }
}

/// Checks that there is memory for two copies of every tensor: a dense one and a widened one.
#[track_caller]
fn checked<const N: usize>(
    name: &str,
    inputs: [Input; N],
    outputs: &[Spec],
) -> [Option<DispatchTensor>; N] {
    let inputs = inputs.map(|input| input.on_flex);
    let specs = inputs
        .iter()
        .flatten()
        .map(Spec::of)
        .chain(outputs.iter().cloned());
    let peak = specs.map(|spec| (2 * working_size(spec.dtype), spec.shape.num_elements()));
    check_scratch(name, &peak.collect::<Vec<_>>());
    inputs
}

fn at_home<const D: usize>(output: DispatchTensor, home: &Option<Device>) -> Tensor<D> {
    let output = Tensor::from_dispatch(output);
    match home {
        Some(device) => output.to_device(device),
        None => output,
    }
}
