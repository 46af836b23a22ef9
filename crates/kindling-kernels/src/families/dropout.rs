//! Dropout, as an op of its own.

use cubecl::prelude::*;

use crate::launch::{
    KernelError, Launcher, Optional, Order, Output, Strided, Target, TensorHandle, accumulator,
    check,
};
use crate::primitives::dropout::{Dropout, dropped};

/// The mask hashes a row and a column of 32 bits each, so the elements are seen as rows this long.
const ROW: usize = 1 << 16;

/// Sets each element of `x` to 0 with this `probability`, and divides the others by
/// `1 - probability`.
///
/// `seed` is two f32 values. The mask depends only on their bits and on an element's place in
/// row-major order, so the same call on a gradient is the backward pass.
///
/// ```
/// # use kindling_kernels::dropout::dropout;
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let (x, seed) = (device.floats(&[64], &[3.0; 64]), device.floats(&[2], &[0.1, 0.2]));
/// let y = device.read(&dropout(launcher, x, &seed, 0.25)?);
/// assert!(y.contains(&0.0) && y.iter().all(|&value| value == 0.0 || value == 4.0));
/// # Ok(()) });
/// ```
pub fn dropout(
    launcher: &Launcher,
    x: TensorHandle,
    seed: &TensorHandle,
    probability: f64,
) -> Result<TensorHandle, KernelError> {
    check::float("x", &x)?;
    check::dtype("seed", seed, f32::elem_type_native())?;
    check::shape("seed", seed, &[2])?;
    if !(0.0..1.0).contains(&probability) {
        let message = format!("`probability` must be at least 0 and below 1, not {probability}");
        return Err(KernelError::Argument(message));
    }
    let (order, width) = (
        Order::logical(x.shape().len()),
        launcher.vector_width(x.dtype),
    );
    let out = Output::reusing(launcher, &x, &order, width);
    if !out.is_empty() {
        let grid = out.grid(launcher, 1, [&x])?;
        // SAFETY: `Strided` and `Target` keep every access within its tensor.
        unsafe {
            apply_dropout::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                width,
                Strided::arg(&x, &order, width),
                out.arg(),
                Some(Dropout::arg(seed, probability, x.dtype)),
                [x.dtype, accumulator(x.dtype)],
            );
        }
    }
    Ok(out.finish())
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn apply_dropout<E: Float, A: Float, N: Size>(
    x: &Strided<E, N>,
    out: &mut Target<E, N>,
    mask: &Optional<Dropout>,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let index = out.share(0usize, 1usize);
    let position = index * N::value();
    let values = Vector::<A, N>::cast_from(x.vector(index));
    let kept = dropped::<A, N>(values, mask, position / ROW, position % ROW / N::value());
    out.write(index, Vector::cast_from(kept));
}
