//! Mish, `x * tanh(softplus(x))`.
//!
//! With `e = exp(x)` and `n = e * (e + 2)`, `tanh(softplus(x))` is `n / (n + 2)`. That needs no
//! logarithm, and keeps its relative precision far below zero.

use cubecl::prelude::*;

use crate::launch::{Order, Output, Strided, Target, accumulator, check};
use crate::math::{exp, reciprocal};
use crate::{KernelError, Launcher, TensorHandle};

/// From here up mish equals `x` to the last bit of an f64; not far above, `n` overflows an f32.
pub const SATURATION: f64 = 20.0;
/// Below this `exp` is 0 even in an f64. Stopping here keeps -inf from making `inf * 0`.
#[doc(hidden)]
pub const FLOOR: f32 = -800.0;

/// Mish of `x`, or `x` itself from `threshold` up.
///
/// ```
/// # use kindling_kernels::{KernelError, Launcher, TensorHandle, mish};
/// /// Turns `[-1, 0, 1]` into about `[-0.303, 0, 0.865]`.
/// fn activate(launcher: &Launcher, x: TensorHandle) -> Result<TensorHandle, KernelError> {
///     mish::forward(launcher, x, mish::SATURATION)
/// }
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

/// The gradient of [`forward`] with respect to `x`, given that of its result.
///
/// ```
/// # use kindling_kernels::{KernelError, Launcher, TensorHandle, mish};
/// fn both_passes(
///     launcher: &Launcher,
///     x: &TensorHandle,
///     grad: TensorHandle,
/// ) -> Result<[TensorHandle; 2], KernelError> {
///     // The clone shares `x`'s buffer, which keeps the forward pass from overwriting it.
///     let y = mish::forward(launcher, x.clone(), mish::SATURATION)?;
///     Ok([y, mish::backward(launcher, x, grad, mish::SATURATION)?])
/// }
/// ```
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

/// Mish and its slope at `x`.
#[cube]
pub(crate) fn mish<A: Float>(x: A, threshold: A) -> (A, A) {
    let floor = A::new(FLOOR);
    let finite = select(x < floor, floor, x);
    let e = exp::<A>(finite);
    let n = e * (e + A::new(2.0f32));
    let inverse = reciprocal::<A>(n + A::new(2.0f32));
    let gate = n * inverse;
    let gate_slope = A::new(4.0f32) * (n - e) * inverse * inverse;
    let linear = x >= threshold;
    (
        select(linear, x, finite * gate),
        select(linear, A::new(1.0f32), gate + finite * gate_slope),
    )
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
    let flow = Vector::<A, N>::cast_from(grad.vector(index));
    let mut lanes = Vector::<A, N>::cast_from(x.vector(index));
    #[unroll]
    for lane in 0..N::value() {
        let (_, slope) = mish::<A>(lanes.extract(lane), threshold.get::<A>());
        lanes.insert(lane, slope);
    }
    out.write(index, Vector::cast_from(lanes * flow));
}
