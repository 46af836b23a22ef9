use cubecl::ir::ElemType;

use super::rows::{Rows, result, zeros};
use crate::launch::{KernelError, Launcher, TensorHandle, check};
use crate::primitives::copy::into_own_rows;
use crate::primitives::matmul::{Contraction, Projection};
use crate::primitives::tile::Write;

/// The gradient of `x`, given that of `x * weight`.
pub fn input_gradient(
    launcher: &Launcher,
    weight: &TensorHandle,
    grad: &TensorHandle,
    rows: Rows,
) -> Result<TensorHandle, KernelError> {
    let [count, width, outputs] = check_input_gradient(weight, grad, rows)?;
    result(launcher, &[count, width], grad.dtype, outputs, |of_x| {
        write_input_gradient(launcher, weight, grad, rows, of_x, Write::Assign)
    })
}

/// `sum` plus [`input_gradient`]. It takes the buffer of `sum` if nothing else can see that.
pub fn add_input_gradient(
    launcher: &Launcher,
    weight: &TensorHandle,
    grad: &TensorHandle,
    rows: Rows,
    sum: TensorHandle,
) -> Result<TensorHandle, KernelError> {
    let [count, width, outputs] = check_input_gradient(weight, grad, rows)?;
    check::shape("sum", &sum, &[count, width])?;
    check::dtype("sum", &sum, grad.dtype)?;
    let sum = into_own_rows(launcher, sum)?;
    if count * width > 0 && outputs > 0 {
        write_input_gradient(launcher, weight, grad, rows, &sum, Write::Add)?;
    }
    Ok(sum)
}

/// Gives the rows, the width of `x`, and that of the product.
fn check_input_gradient(
    weight: &TensorHandle,
    grad: &TensorHandle,
    rows: Rows,
) -> Result<[usize; 3], KernelError> {
    let [count, outputs] = rows.check("grad", grad)?;
    let inputs = weight.shape().iter().nth_back(1).copied().unwrap_or(0);
    let width = inputs / rows.taps();
    check::shape("weight", weight, &rows.weight_shape(width, outputs))?;
    check::parameter("weight", weight, grad.dtype)?;
    Ok([count, width, outputs])
}

fn write_input_gradient(
    launcher: &Launcher,
    weight: &TensorHandle,
    grad: &TensorHandle,
    rows: Rows,
    of_x: &TensorHandle,
    write: Write,
) -> Result<(), KernelError> {
    // A convolution's gradient is another: of mirrored windows, with each tap's matrix turned.
    let right = rows.matrices(weight).transposed().view();
    let projection = Projection {
        segments: rows.segments(),
        ..Projection::new(rows.left(grad, true), &right)
    };
    projection.write(launcher, of_x, write)
}

/// The gradient of the weight if `x` is given, and that of the bias if it is wanted, both of `dtype`.
pub fn parameter_gradients(
    launcher: &Launcher,
    x: Option<&TensorHandle>,
    grad: &TensorHandle,
    rows: Rows,
    dtype: ElemType,
    wants_bias: bool,
) -> Result<[Option<TensorHandle>; 2], KernelError> {
    let [count, outputs] = rows.check("grad", grad)?;
    if !dtype.is_float() {
        return Err(check::wrong_type("weight", dtype, "a float"));
    }
    if wants_bias && rows.segments().is_some() {
        let cause = "a product with a matrix for each segment has no bias";
        return Err(KernelError::Argument(cause.into()));
    }
    let width = x.map_or(Ok([count, 0]), |x| rows.check("x", x))?[1];
    if let Some(x) = x {
        check::shape("x", x, &[count, width])?;
        check::dtype("x", x, grad.dtype)?;
    }

    // The contraction below fills it.
    let of_bias = wants_bias.then(|| result(launcher, &[outputs], dtype, count, |_| Ok(())));
    let of_bias = of_bias.transpose()?;
    let contract = |x: &TensorHandle, rows: Rows| {
        let shape = rows.weight_shape(x.shape()[1], outputs);
        result(launcher, &shape, dtype, count, |of_weight| {
            let contraction = Contraction {
                segments: rows.segments(),
                column_sums: of_bias.as_ref(),
                ..Contraction::new(rows.left(x, false), grad)
            };
            contraction.write(launcher, of_weight, Write::Assign)
        })
    };
    if wants_bias && width == 0 {
        contract(&zeros(launcher, [count, 1], grad.dtype)?, Rows::Plain)?;
    }
    Ok([x.map(|x| contract(x, rows)).transpose()?, of_bias])
}
