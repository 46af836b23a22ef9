//! Mish, `x * tanh(softplus(x))`.

use cubecl::prelude::*;

use crate::launch::{
    KernelError, Launcher, Order, Output, Strided, Target, TensorHandle, accumulator, check,
};
use crate::primitives::activation::mish::mish;

#[doc(hidden)]
pub use crate::primitives::activation::mish::FLOOR;
pub use crate::primitives::activation::mish::SATURATION;

/// Applies mish to each element of `x`. An element at or above `threshold` passes through
/// unchanged.
///
/// [`SATURATION`] is the threshold that leaves the result exact.
///
/// ```
/// # use kindling_kernels::mish;
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let x = device.floats(&[3], &[-1.0, 0.0, 1.0]);
/// // The clone shares `x`'s buffer, which keeps the forward pass from overwriting it.
/// let y = mish::forward(launcher, x.clone(), mish::SATURATION)?;
/// assert_eq!(device.read(&y), [-0.303, 0.0, 0.865]);
///
/// let grad = device.floats(&[3], &[1.0; 3]);
/// let x_grad = mish::backward(launcher, &x, grad, mish::SATURATION)?;
/// assert_eq!(device.read(&x_grad), [0.059, 0.6, 1.049]);
/// # Ok(()) });
/// ```
pub fn forward(
    launcher: &Launcher,
    x: TensorHandle,
    threshold: f64,
) -> Result<TensorHandle, KernelError> {
    check::float("x", &x)?;
    let (order, width) = (Order::of_memory(&x), launcher.vector_width(x.dtype));
    let out = Output::reusing(launcher, &x, &order, width);
    if !out.is_empty() {
        let grid = out.grid(launcher, 1, [&x])?;
        // SAFETY: `Strided` and `Target` keep every access within its tensor.
        unsafe {
            mish_forward::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                width,
                Strided::arg(&x, &order, width),
                out.arg(),
                InputScalar::new(threshold.min(SATURATION), accumulator(x.dtype)),
                [x.dtype, accumulator(x.dtype)],
            );
        }
    }
    Ok(out.finish())
}

/// The gradient of [`forward`] with respect to `x`, given the gradient of its result.
///
/// The example of [`forward`] shows both passes.
pub fn backward(
    launcher: &Launcher,
    x: &TensorHandle,
    grad: TensorHandle,
    threshold: f64,
) -> Result<TensorHandle, KernelError> {
    check::float("x", x)?;
    check::like("grad", &grad, x)?;
    let (order, width) = (Order::of_memory(x), launcher.vector_width(x.dtype));
    let out = Output::reusing(launcher, &grad, &order, width);
    if !out.is_empty() {
        let grid = out.grid(launcher, 1, [x, &grad])?;
        // SAFETY: `Strided` and `Target` keep every access within its tensor.
        unsafe {
            mish_backward::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                width,
                Strided::arg(&grad, &order, width),
                Strided::arg(x, &order, width),
                out.arg(),
                InputScalar::new(threshold.min(SATURATION), accumulator(x.dtype)),
                [x.dtype, accumulator(x.dtype)],
            );
        }
    }
    Ok(out.finish())
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn mish_forward<E: Float, A: Float, N: Size>(
    x: &Strided<E, N>,
    out: &mut Target<E, N>,
    threshold: InputScalar,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let index = out.share(0usize, 1usize);
    let mut lanes = Vector::<A, N>::cast_from(x.vector(index));
    #[unroll]
    for lane in 0..N::value() {
        let (value, _) = mish::<A>(lanes.extract(lane), threshold.get::<A>());
        lanes.insert(lane, value);
    }
    out.write(index, Vector::cast_from(lanes));
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn mish_backward<E: Float, A: Float, N: Size>(
    grad: &Strided<E, N>,
    x: &Strided<E, N>,
    out: &mut Target<E, N>,
    threshold: InputScalar,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let index = out.share(0usize, 1usize);
    let adjoint = Vector::<A, N>::cast_from(grad.vector(index));
    let mut lanes = Vector::<A, N>::cast_from(x.vector(index));
    #[unroll]
    for lane in 0..N::value() {
        let (_, slope) = mish::<A>(lanes.extract(lane), threshold.get::<A>());
        lanes.insert(lane, slope);
    }
    out.write(index, Vector::cast_from(lanes * adjoint));
}
