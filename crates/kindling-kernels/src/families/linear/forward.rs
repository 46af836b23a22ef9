use cubecl::ir::ElemType;

use super::rows::{Rows, result, zeros};
use crate::launch::{KernelError, Launcher, TensorHandle, check, scratch};
use crate::primitives::activation::maxout::output_shape;
use crate::primitives::matmul::{MOST_FUSED_PIECES, Maxout, Projection};
use crate::primitives::tile::Write;

/// `x * weight + bias`. The parameters may be f32 beside an `x` of halves.
pub fn forward(
    launcher: &Launcher,
    x: &TensorHandle,
    weight: &TensorHandle,
    bias: Option<&TensorHandle>,
    rows: Rows,
) -> Result<TensorHandle, KernelError> {
    let (y, _) = forward_with_maxout(launcher, x, weight, bias, rows, 1, None)?;
    Ok(y)
}

/// As [`forward`], keeping only the largest of every `pieces` adjacent outputs. Given an `index`
/// type of 16 bits or more, and several pieces, it also tells which one won.
pub fn forward_with_maxout(
    launcher: &Launcher,
    x: &TensorHandle,
    weight: &TensorHandle,
    bias: Option<&TensorHandle>,
    rows: Rows,
    pieces: usize,
    index: Option<ElemType>,
) -> Result<(TensorHandle, Option<TensorHandle>), KernelError> {
    let [count, width] = rows.check("x", x)?;
    let outputs = weight.shape().last().copied().unwrap_or(0);
    check::shape("weight", weight, &rows.weight_shape(width, outputs))?;
    check::parameter("weight", weight, x.dtype)?;
    if let Some(bias) = bias {
        check::shape("bias", bias, &[outputs])?;
        check::dtype("bias", bias, weight.dtype)?;
    }
    let shape = output_shape(&[count, outputs], pieces)?;
    if pieces > MOST_FUSED_PIECES {
        let cause = format!("`pieces` must be at most {MOST_FUSED_PIECES}, not {pieces}");
        return Err(KernelError::Argument(cause));
    }
    let index = index.filter(|_| pieces > 1);
    index.map_or(Ok(()), |index| check::index_type(index, i16::MAX as usize))?;
    check::elements(&shape)?;

    let winners = index.map(|index| scratch(launcher, &shape, index));
    let y = result(launcher, &shape, x.dtype, 1, |y| {
        let (right, stand_ins);
        let product = if width > 0 {
            right = rows.matrices(weight).view();
            Projection {
                segments: rows.segments(),
                ..Projection::new(rows.left(x, false), &right)
            }
        } else {
            let of = |shape| zeros(launcher, shape, x.dtype);
            stand_ins = [of([count, 1])?, of([1, outputs])?];
            Projection::new(&stand_ins[0], &stand_ins[1])
        };
        let winners = winners.as_ref();
        let maxout = (pieces > 1).then_some(Maxout { pieces, winners });
        let projection = Projection {
            bias,
            maxout,
            ..product
        };
        projection.write(launcher, y, Write::Assign)
    })?;
    Ok((y, winners))
}
