use cubecl::prelude::*;

use super::formula::{DeviceFormula, Formula, expand};
use super::micro_tiles::Crossing;
use super::tiled;
use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, Order, Output, Source, Strided, Target,
    TensorHandle, accumulator, check, read_or,
};

/// Computes `formula` on `x`, `y` and `z`. Without `y`, the formula's constant takes its place.
///
/// The result is laid out in memory like `x`, or like `y` if only `y` has the result's full size.
///
/// ```
/// # use kindling_kernels::elementwise::{self, BinaryOp, Formula};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let x = device.floats(&[2, 2], &[1.0, 2.0, 3.0, 4.0]);
/// let scale = device.floats(&[2], &[10.0, 100.0]);
/// let bias = device.floats(&[2], &[1.0, 2.0]);
/// // This is `x * scale + bias`, with one scale and one bias for each column.
/// let mut formula = Formula::new(BinaryOp::Mul);
/// formula.dim = 1;
/// let y = elementwise::forward(launcher, &formula, x, Some(&scale), Some(&bias))?;
/// assert_eq!(device.read(&y), [11.0, 202.0, 31.0, 402.0]);
/// # Ok(()) });
/// ```
pub fn forward(
    launcher: &Launcher,
    formula: &Formula,
    x: TensorHandle,
    y: Option<&TensorHandle>,
    z: Option<&TensorHandle>,
) -> Result<TensorHandle, KernelError> {
    check::float("x", &x)?;
    formula.check_supported(launcher, x.dtype)?;
    let shape = formula.output_shape(x.shape(), y.map(|y| &y.shape()[..]))?;
    let operand_type = formula.operand_type(x.dtype);
    let spread = |argument, operand: Option<&TensorHandle>| {
        let checked = operand.map(|operand| {
            check::dtype(argument, operand, operand_type)
                .and_then(|()| formula.spread(argument, operand, &shape))
        });
        checked.transpose()
    };
    let (y, z) = (spread("y", y)?, spread("z", z)?);
    let x_is_full = x.shape()[..] == shape[..];
    let x = expand("x", x, 0, &shape)?;
    let order = Order::of_memory(y.as_ref().filter(|_| !x_is_full).unwrap_or(&x));
    if let (Some(y), None) = (&y, &z)
        && let Some(crossing) = Crossing::find(launcher, &order, y)
    {
        return tiled::forward(launcher, formula, &x, y, &crossing);
    }

    let width = launcher.vector_width(x.dtype);
    let out = Output::reusing(launcher, &x, &order, width);
    if !out.is_empty() {
        let twin = y
            .as_ref()
            .zip(z.as_ref())
            .and_then(|(y, z)| Strided::twin(y, z, &order, width));
        let apart = z.as_ref().filter(|_| twin.is_none());
        let grid = out.grid(launcher, 1, [&x].into_iter().chain(&y).chain(&z))?;
        // SAFETY: `Strided` and `Target` keep every access within its tensor.
        unsafe {
            elementwise_forward::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                width,
                Strided::arg(&x, &order, width),
                y.as_ref().map(|y| Strided::arg(y, &order, width)),
                apart.map(|z| Strided::arg(z, &order, width)),
                twin,
                out.arg(),
                formula.arg(x.dtype),
                [x.dtype, operand_type, accumulator(x.dtype)],
            );
        }
    }
    Ok(out.finish())
}

/// `z` comes as `twin` instead if it is laid out like `y`, as a bias is like its scale.
#[cube(launch_unchecked, address_type = "dynamic")]
fn elementwise_forward<E: Float, P: Float, A: Float, N: Size>(
    x: &Strided<E, N>,
    y: &Optional<Strided<P, N>>,
    z: &Optional<Strided<P, N>>,
    twin: &Optional<Source<P, N>>,
    out: &mut Target<E, N>,
    formula: &DeviceFormula,
    #[define(E, P, A)] _types: [ElemType; 3],
) {
    let index = out.share(0usize, 1usize);
    let z = #[comptime]
    match twin {
        Optional::Some(twin) => Vector::cast_from(y.unwrap().vector_of(twin, index)),
        // Adding a negative zero changes nothing, so the compiler drops it.
        Optional::None => read_or::<P, A, N>(z, index, A::new(-0.0f32)),
    };
    let y = read_or::<P, A, N>(y, index, formula.constant::<A>());
    let value = formula.values::<A, N>(Vector::cast_from(x.vector(index)), y) + z;
    out.write(index, Vector::cast_from(value));
}
