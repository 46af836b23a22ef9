use burn::backend::cubecl::dtype_to_elem_type;
use burn::backend::ops::FloatTensorOps;
use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{DType, Shape, TensorMetadata};
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use kindling_kernels::ragged::DeviceSegments;
use kindling_kernels::{Launcher, TensorHandle, linear as kernels, maxout};

use super::backend::{
    Form, Incoming, Inputs, LinearGradOps, LinearOps, Rows, Winners, as_matrix, projected,
};
use crate::backend::cube::{LaunchContext, handle};
use crate::backend::optional::MaybeFloat;

const OP: &str = "linear";

impl Rows<CubeBackend> {
    fn with<T>(self, launch: impl FnOnce(kernels::Rows) -> T) -> T {
        let segments: DeviceSegments;
        launch(match self {
            Self::Plain => kernels::Rows::Plain,
            Self::Windows(bounds, window) => {
                segments = bounds.segments();
                kernels::Rows::Windows(&segments, window)
            }
            Self::Segments(bounds) => {
                segments = bounds.segments();
                kernels::Rows::Segments(&segments)
            }
        })
    }
}

impl Form {
    fn launcher<'a>(self, launcher: &Launcher<'a>) -> Launcher<'a> {
        let launcher = launcher.clone().with_matmul_precision(self.precision);
        launcher.with_fixed_rows(self.has_fixed_rows)
    }
}

/// All of a tensor's rows. It is copied only if they are not evenly spaced.
pub(crate) fn matrix(tensor: CubeTensor) -> TensorHandle {
    let shape = as_matrix(&tensor.shape());
    match tensor.rank() {
        2 => handle(tensor),
        _ if shape.contains(&0) => reshaped(handle(tensor), shape.into()),
        _ => handle(CubeBackend::float_reshape(tensor, shape.into())),
    }
}

pub(crate) fn reshaped(dense: TensorHandle, shape: Shape) -> TensorHandle {
    TensorHandle::new_contiguous(shape, dense.handle, dense.dtype)
}

fn forward(
    [x, weight]: [CubeTensor; 2],
    bias: MaybeFloat<CubeBackend>,
    rows: Rows<CubeBackend>,
    form: Form,
    index: Option<DType>,
) -> (CubeTensor, Option<CubeTensor>) {
    let context = LaunchContext::of(OP, &x);
    let shape = projected(&x.shape(), &weight.shape(), &form);
    let (x, weight, bias) = (matrix(x), handle(weight), bias.handle());
    let (y, winners) = context.launch(|on| {
        let on = form.launcher(on);
        let (bias, index) = (bias.as_ref(), index.map(dtype_to_elem_type));
        rows.with(|rows| {
            kernels::forward_with_maxout(&on, &x, &weight, bias, rows, form.pieces, index)
        })
    });
    let winners = winners.map(|winners| context.tensor(winners));
    (context.tensor(reshaped(y, shape)), winners)
}

impl LinearOps for CubeBackend {
    fn project(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        bias: MaybeFloat<Self>,
        rows: Rows<Self>,
        form: Form,
    ) -> FloatTensor<Self> {
        forward([x, weight], bias, rows, form, None).0
    }
}

impl LinearGradOps for CubeBackend {
    fn project_with_winners(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        bias: MaybeFloat<Self>,
        rows: Rows<Self>,
        form: Form,
        index: DType,
    ) -> (FloatTensor<Self>, IntTensor<Self>) {
        let (y, winners) = forward([x, weight], bias, rows, form, Some(index));
        (y, winners.expect("there are several pieces"))
    }

    fn project_backward(
        x: MaybeFloat<Self>,
        weight: MaybeFloat<Self>,
        incoming: Incoming<Self>,
        rows: Rows<Self>,
        form: Form,
        inputs: Inputs,
    ) -> (MaybeFloat<Self>, MaybeFloat<Self>, MaybeFloat<Self>) {
        let context = LaunchContext::of(OP, &incoming.grad);
        let (x, weight, grad) = (x.get().map(matrix), weight.handle(), matrix(incoming.grad));
        let (winners, so_far) = (incoming.winners, incoming.of_x.get().map(matrix));
        let dtype = dtype_to_elem_type(inputs.parameters);
        let (of_x, [of_weight, of_bias]) = context.launch(|on| {
            let on = &form.launcher(on);
            // Both products read the pieces' gradient, and copy engines load it faster than units
            // could make it again.
            let grad = match winners {
                Winners::Present(winners) => {
                    maxout::backward(on, &handle(winners), &grad, form.pieces)?
                }
                Winners::Absent => grad,
            };
            rows.with(|rows| {
                let of_x = weight.map(|weight| match so_far {
                    Some(sum) => kernels::add_input_gradient(on, &weight, &grad, rows, sum),
                    None => kernels::input_gradient(on, &weight, &grad, rows),
                });
                let (x, wants_bias) = (x.as_ref(), inputs.wants_bias);
                let of_parameters =
                    kernels::parameter_gradients(on, x, &grad, rows, dtype, wants_bias);
                Ok((of_x.transpose()?, of_parameters?))
            })
        });
        let of_x = of_x.map(|of_x| reshaped(of_x, inputs.x));
        [of_x, of_weight, of_bias]
            .map(|grad| context.maybe(grad))
            .into()
    }
}
