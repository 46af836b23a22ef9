//! Finishing a gradient that was worked out before the incoming one was known.

use cubecl::prelude::*;

use crate::launch::{
    KernelError, Launcher, Order, Output, Strided, Target, TensorHandle, accumulator, check,
};

/// `unscaled` times all of `factors`, as `dtype`. Each factor is `[1]`, in the type of sums. It may
/// overwrite `unscaled`.
pub fn scaled(
    launcher: &Launcher,
    unscaled: TensorHandle,
    factors: &[&TensorHandle],
    dtype: ElemType,
) -> Result<TensorHandle, KernelError> {
    check::float("unscaled", &unscaled)?;
    let (wide, keeps_type) = (accumulator(unscaled.dtype), dtype == unscaled.dtype);
    let mut bound = SequenceArg::new();
    for factor in factors {
        check::dtype("factor", factor, wide)?;
        check::shape("factor", factor, &[1])?;
        bound.push(Strided::row_major(factor, 1));
    }
    if factors.is_empty() && keeps_type {
        return Ok(unscaled);
    }
    let (order, width) = (
        Order::of_memory(&unscaled),
        launcher.vector_width(unscaled.dtype),
    );
    let out = match keeps_type {
        true => Output::reusing(launcher, &unscaled, &order, width),
        false => Output::new(launcher, unscaled.shape(), &order, dtype, width),
    };
    if !out.is_empty() {
        let grid = out.grid(launcher, 1, [&unscaled])?;
        // SAFETY: `Strided` and `Target` keep every access within its tensor.
        unsafe {
            scale_gradient::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                width,
                Strided::arg(&unscaled, &order, width),
                bound,
                out.arg(),
                [unscaled.dtype, wide, dtype],
            );
        }
    }
    Ok(out.finish())
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn scale_gradient<E: Float, A: Float, O: Float, N: Size>(
    unscaled: &Strided<E, N>,
    factors: &Sequence<Strided<A, Const<1>>>,
    out: &mut Target<O, N>,
    #[define(E, A, O)] _types: [ElemType; 3],
) {
    let mut scale = A::new(1.0f32);
    #[unroll]
    for factor in 0..factors.len() {
        scale *= factors[factor].element(0usize);
    }
    let index = out.share(0usize, 1usize);
    let values = Vector::<A, N>::cast_from(unscaled.vector(index));
    out.write(index, Vector::cast_from(values * Vector::new(scale)));
}
