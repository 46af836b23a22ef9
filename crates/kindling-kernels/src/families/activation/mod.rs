//! The activations that map each element by itself, optionally as the gate of a second tensor:
//! `activation(x) * up`. One kernel each way serves them all.

pub mod mish;

use cubecl::prelude::*;

use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, Order, Output, Strided, Target, TensorHandle,
    accumulator, check, read_or,
};
use crate::primitives::activation::pointwise::Curve;
pub use crate::primitives::activation::pointwise::Pointwise;

/// Applies `function` to each element of `x`, and multiplies by `up` if that is given.
pub fn forward(
    launcher: &Launcher,
    x: TensorHandle,
    up: Option<&TensorHandle>,
    function: Pointwise,
) -> Result<TensorHandle, KernelError> {
    check_inputs(&x, up, function)?;
    let (order, width) = (Order::of_memory(&x), launcher.vector_width(x.dtype));
    let out = Output::reusing(launcher, &x, &order, width);
    if !out.is_empty() {
        let grid = out.grid(launcher, 1, [&x].into_iter().chain(up))?;
        // SAFETY: `Strided` and `Target` keep every access within its tensor.
        unsafe {
            activation_forward::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                width,
                Strided::arg(&x, &order, width),
                up.map(|up| Strided::arg(up, &order, width)),
                out.arg(),
                function.arg(x.dtype),
                [x.dtype, accumulator(x.dtype)],
            );
        }
    }
    Ok(out.finish())
}

/// The gradients of [`forward`] with respect to `x` and `up`, given the gradient of its result.
pub fn backward(
    launcher: &Launcher,
    x: &TensorHandle,
    up: Option<&TensorHandle>,
    grad: TensorHandle,
    function: Pointwise,
) -> Result<(TensorHandle, Option<TensorHandle>), KernelError> {
    check_inputs(x, up, function)?;
    check::like("grad", &grad, x)?;
    let (operands, len) = (1 + up.iter().len(), x.shape().num_elements());
    let width = launcher.vector_width_binding(x.dtype, len, 1 + operands, operands);
    let order = Order::of_memory(x);
    let of_x = Output::reusing(launcher, &grad, &order, width);
    let of_up = up.map(|_| Output::new(launcher, x.shape(), &order, x.dtype, width));
    if !of_x.is_empty() {
        let grid = of_x.grid(launcher, 1, [x, &grad].into_iter().chain(up))?;
        // SAFETY: `Strided` and `Target` keep every access within its tensor.
        unsafe {
            activation_backward::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                width,
                Strided::arg(&grad, &order, width),
                Strided::arg(x, &order, width),
                up.map(|up| Strided::arg(up, &order, width)),
                of_x.arg(),
                of_up.as_ref().map(Output::arg),
                function.arg(x.dtype),
                [x.dtype, accumulator(x.dtype)],
            );
        }
    }
    Ok((of_x.finish(), of_up.map(Output::finish)))
}

fn check_inputs(
    x: &TensorHandle,
    up: Option<&TensorHandle>,
    function: Pointwise,
) -> Result<(), KernelError> {
    check::float("x", x)?;
    up.map_or(Ok(()), |up| check::like("up", up, x))?;
    function.check()
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn activation_forward<E: Float, A: Float, N: Size>(
    x: &Strided<E, N>,
    up: &Optional<Strided<E, N>>,
    out: &mut Target<E, N>,
    curve: &Curve,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let index = out.share(0usize, 1usize);
    let factors = read_or::<E, A, N>(up, index, A::new(1.0f32));
    let (values, _) = curve.at::<A, N>(Vector::cast_from(x.vector(index)));
    out.write(index, Vector::cast_from(values * factors));
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn activation_backward<E: Float, A: Float, N: Size>(
    grad: &Strided<E, N>,
    x: &Strided<E, N>,
    up: &Optional<Strided<E, N>>,
    of_x: &mut Target<E, N>,
    of_up: &mut Optional<Target<E, N>>,
    curve: &Curve,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let index = of_x.share(0usize, 1usize);
    let adjoint = Vector::<A, N>::cast_from(grad.vector(index));
    let factors = read_or::<E, A, N>(up, index, A::new(1.0f32));
    let (values, slopes) = curve.at::<A, N>(Vector::cast_from(x.vector(index)));
    of_x.write(index, Vector::cast_from(adjoint * factors * slopes));
    #[comptime]
    if let Optional::Some(of_up) = of_up {
        of_up.write(index, Vector::cast_from(adjoint * values));
    }
}
