use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{DType, cubecl::dtype_to_elem_type};
use burn_cubecl::CubeBackend;
use burn_cubecl::tensor::CubeTensor;
use kindling_kernels::linear_cross_entropy::{self as kernels, LossInputs};
use kindling_kernels::{KernelError, Launcher};

use super::OP;
use super::backend::{LinearLossGradOps, LinearLossOps, Settings};
use crate::backend::cube::{LaunchContext, handle};
use crate::backend::optional::MaybeFloat;

/// Launches `kernel` on `x`, the weight and the targets.
fn launch<T>(
    tensors: [CubeTensor; 3],
    Settings { options, precision }: Settings,
    kernel: impl FnOnce(&Launcher, &LossInputs) -> Result<T, KernelError>,
) -> (LaunchContext, T) {
    let context = LaunchContext::of(OP, &tensors[0]);
    let [x, weight, targets] = &tensors.map(handle);
    let inputs = LossInputs {
        x,
        weight,
        targets,
        options,
        chunk_bytes: kernels::CHUNK_BYTES,
    };
    let found = context.launch(|on| kernel(&on.clone().with_matmul_precision(precision), &inputs));
    (context, found)
}

impl LinearLossOps for CubeBackend {
    fn linear_cross_entropy(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        targets: IntTensor<Self>,
        settings: Settings,
    ) -> FloatTensor<Self> {
        let (context, loss) = launch([x, weight, targets], settings, kernels::forward);
        context.tensor(loss)
    }
}

impl LinearLossGradOps for CubeBackend {
    fn linear_cross_entropy_with_grads(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        targets: IntTensor<Self>,
        settings: Settings,
        wanted: [bool; 2],
    ) -> (
        FloatTensor<Self>,
        FloatTensor<Self>,
        MaybeFloat<Self>,
        MaybeFloat<Self>,
    ) {
        let (context, found) = launch([x, weight, targets], settings, |on, inputs| {
            kernels::forward_with_grads(on, inputs, wanted)
        });
        let [loss, factor] = [found.loss, found.factor].map(|tensor| context.tensor(tensor));
        let [of_x, of_weight] = found.grads.map(|grad| context.maybe(grad));
        (loss, factor, of_x, of_weight)
    }

    fn linear_cross_entropy_scaled(
        unscaled: FloatTensor<Self>,
        factor: FloatTensor<Self>,
        grad: FloatTensor<Self>,
        dtype: DType,
    ) -> FloatTensor<Self> {
        let (factors, dtype) = ([factor, grad].map(handle), dtype_to_elem_type(dtype));
        LaunchContext::of(OP, &unscaled)
            .run(|on| kernels::scaled(on, handle(unscaled), &factors.each_ref(), dtype))
    }

    fn linear_cross_entropy_backward(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        targets: IntTensor<Self>,
        grad: FloatTensor<Self>,
        settings: Settings,
        wanted: [bool; 2],
    ) -> (MaybeFloat<Self>, MaybeFloat<Self>) {
        let (context, grads) = launch([x, weight, targets], settings, |on, inputs| {
            kernels::backward(on, inputs, &handle(grad), wanted)
        });
        grads.map(|grad| context.maybe(grad)).into()
    }
}
