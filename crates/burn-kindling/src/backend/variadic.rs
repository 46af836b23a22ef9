//! Ops on any number of tensors, which `#[backend_extension]` cannot declare. They have no gradient.

use std::sync::Arc;

use burn::backend::tensor::FloatTensor;
use burn::backend::{
    Backend, BackendTensor, DispatchAutodiffContext, DispatchTensor, DispatchTensorKind,
    TensorMetadata,
};
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{Cube, CubeBackend};
use burn_fusion::custom::{
    CustomOpIr, HandleContainer, OperationFn, OperationIr, StreamId, TensorIr,
};
use burn_fusion::{Fusion, FusionBackend, FusionHandle};

/// From an op's inputs to its results, each of which has the shape and type of the input at its place.
type Kernel = Arc<dyn Fn(Vec<CubeTensor>) -> Vec<CubeTensor> + Send + Sync>;

/// Queues `kernel`, which must return a tensor like each of the first `results` of `inputs`. Those
/// are on one CubeCL device, without autodiff.
pub(crate) fn launch(
    op: &'static str,
    inputs: Vec<DispatchTensor>,
    results: usize,
    kernel: impl Fn(Vec<CubeTensor>) -> Vec<CubeTensor> + Send + Sync + 'static,
) -> Vec<DispatchTensor> {
    let inputs = inputs.into_iter().map(primitive).collect();
    let results = <Cube as Variadic>::launch(op, inputs, results, Arc::new(kernel));
    results.into_iter().map(dispatch).collect()
}

/// Waits until Fusion has planned and queued all that this thread has called on the device of
/// `tensor`. It does not wait for the device.
pub(crate) fn end_fused_segment(tensor: DispatchTensor) {
    <Cube as Variadic>::end_fused_segment(primitive(tensor));
}

/// Whether two tensors of a CubeCL device, without autodiff, are clones of one.
pub(crate) fn are_clones(a: DispatchTensor, b: DispatchTensor) -> bool {
    <Cube as Variadic>::are_clones(primitive(a), primitive(b))
}

/// Every kind of tensor has the same primitive on a CubeCL device.
fn primitive(tensor: DispatchTensor) -> FloatTensor<Cube> {
    match tensor.kind {
        DispatchTensorKind::Cube(
            BackendTensor::Float(tensor)
            | BackendTensor::Int(tensor)
            | BackendTensor::Bool(tensor)
            | BackendTensor::Quantized(tensor),
        ) => tensor,
        _ => unreachable!("the caller has checked the device, and left autodiff"),
    }
}

fn dispatch(tensor: FloatTensor<Cube>) -> DispatchTensor {
    let tensor = match tensor.dtype() {
        dtype if dtype.is_float() => BackendTensor::Float(tensor),
        dtype if dtype.is_bool() => BackendTensor::Bool(tensor),
        _ => BackendTensor::Int(tensor),
    };
    DispatchTensor {
        kind: DispatchTensorKind::Cube(tensor),
        autodiff: DispatchAutodiffContext::Disabled,
    }
}

/// [`Cube`] is either of this trait's two implementors, by a feature that we cannot see.
trait Variadic: Backend {
    fn launch(
        op: &'static str,
        inputs: Vec<FloatTensor<Self>>,
        results: usize,
        kernel: Kernel,
    ) -> Vec<FloatTensor<Self>>;

    fn end_fused_segment(_tensor: FloatTensor<Self>) {}

    fn are_clones(a: FloatTensor<Self>, b: FloatTensor<Self>) -> bool;
}

impl Variadic for CubeBackend {
    fn launch(
        _: &'static str,
        inputs: Vec<CubeTensor>,
        _: usize,
        kernel: Kernel,
    ) -> Vec<CubeTensor> {
        kernel(inputs)
    }

    fn are_clones(a: CubeTensor, b: CubeTensor) -> bool {
        a.handle.binding().memory.id() == b.handle.binding().memory.id()
    }
}

impl<B: FusionBackend + Variadic> Variadic for Fusion<B> {
    fn launch(
        op: &'static str,
        inputs: Vec<FloatTensor<Self>>,
        results: usize,
        kernel: Kernel,
    ) -> Vec<FloatTensor<Self>> {
        let client = inputs[0].client.clone();
        let inputs = Vec::from_iter(inputs.into_iter().map(|input| input.into_ir()));
        let like = |input: &TensorIr| {
            TensorIr::uninit(
                client.create_empty_handle(),
                input.shape.clone(),
                input.dtype,
            )
        };
        let outputs = Vec::from_iter(inputs[..results].iter().map(like));
        let description = OperationIr::Custom(CustomOpIr::new(op, &inputs, &outputs));
        let execute = move |handles: &mut HandleContainer<FusionHandle<B::FusionRuntime>>| {
            let inputs = inputs
                .iter()
                .map(|input| handles.get_float_tensor::<B>(input));
            let results = <B as Variadic>::launch(op, inputs.collect(), results, kernel.clone());
            for (output, result) in outputs.iter().zip(results) {
                handles.register_float_tensor::<B>(&output.id, result);
            }
            Ok(())
        };
        client.register(StreamId::current(), description, OperationFn(execute))
    }

    fn end_fused_segment(tensor: FloatTensor<Self>) {
        tensor.client.sync(|| ());
    }

    fn are_clones(a: FloatTensor<Self>, b: FloatTensor<Self>) -> bool {
        a.id == b.id
    }
}
