//! Mish, `x * tanh(softplus(x))`.

use super::Pointwise;
use crate::launch::{KernelError, Launcher, TensorHandle};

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
    super::forward(launcher, x, None, Pointwise::Mish { threshold })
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
    let grads = super::backward(launcher, x, None, grad, Pointwise::Mish { threshold })?;
    Ok(grads.0)
}
