//! Random tensors, made on the device before anything is timed.

use burn::backend::Cube;
use burn::tensor::{DType, Device, Distribution, Tensor};
use burn_cubecl::CubeBackend;
use kindling_catalogue::{AnyTensor, Operand, Storage, each_rank, with_rank};
use kindling_kernels::TensorHandle;

/// Finishes all queued work, so that Fusion folds none of it into what is timed.
pub fn settle(device: &Device) {
    device.sync().expect("the device runs the benchmark");
}

pub fn uniform(len: usize, [low, high]: [f64; 2], dtype: DType, device: &Device) -> Tensor<1> {
    let flat = Tensor::random([len], Distribution::Uniform(low, high), (device, dtype));
    settle(device);
    flat
}

/// Made flat and then reshaped, because Burn pads the rows of what it allocates on CUDA.
pub fn random(operand: &Operand, storage: Storage, dtype: DType, device: &Device) -> AnyTensor {
    let (dtype, mut stored) = (operand.dtype(dtype), operand.shape.clone());
    let (len, last) = (stored.iter().product(), stored.len() - 1);
    match storage {
        Storage::Dense => {}
        Storage::Transposed => stored.swap(0, last),
        Storage::ChannelsLast => stored[1..].rotate_left(1),
    }
    if !dtype.is_float() {
        return AnyTensor::upload(&operand.spread(0), dtype, device);
    }
    let dense = AnyTensor::from(uniform(len, operand.range, dtype, device)).reshape(&stored);
    settle(device);
    let tensor = each_rank!(dense, |x| match storage {
        Storage::Dense => x,
        Storage::Transposed => x.swap_dims(0, last),
        Storage::ChannelsLast => x.movedim(-1, 1),
    });
    settle(device);
    tensor
}

/// `inputs`, with each that has a gradient made a new leaf of autodiff.
pub fn leaves(inputs: &[AnyTensor], operands: &[Operand]) -> Vec<AnyTensor> {
    let leaf = |(input, operand): (&AnyTensor, &Operand)| match operand.differentiable {
        true => input.clone().tracked(),
        false => input.clone(),
    };
    inputs.iter().zip(operands).map(leaf).collect()
}

/// The tensor as the kernels take it.
pub fn handle(tensor: &AnyTensor) -> TensorHandle {
    const ON_CUBE: &str = "a CubeCL tensor";
    with_rank!(tensor.rank(), D => if tensor.dtype().is_float() {
        let fused = tensor.clone().float::<D>().try_into_primitive::<Cube>().expect(ON_CUBE);
        fused.client.clone().resolve_tensor_float::<CubeBackend>(fused).into()
    } else {
        let ints = tensor.clone().typed::<D, burn::tensor::Int>();
        let fused = ints.try_into_primitive::<Cube>().expect(ON_CUBE);
        fused.client.clone().resolve_tensor_int::<CubeBackend>(fused).into()
    })
}
