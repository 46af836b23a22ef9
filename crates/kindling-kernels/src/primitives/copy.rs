//! Copying a tensor of any strides into a dense one.

use cubecl::prelude::*;

use crate::launch::{KernelError, Launcher, Order, Output, Strided, Target, TensorHandle};

/// Fills `out`, which is dense in `order` and written element by element, with the elements of
/// `source` in its own type. With no source it fills it with zeros.
pub(crate) fn copy_or_clear(
    launcher: &Launcher,
    source: Option<&TensorHandle>,
    order: &Order,
    out: &Output,
) -> Result<(), KernelError> {
    let source = match source {
        _ if out.is_empty() => return Ok(()),
        None => return out.clear(launcher),
        Some(source) => source,
    };
    let grid = out.grid(launcher, 1, [source])?;
    // SAFETY: `Strided` and `Target` keep every access within its tensor.
    unsafe {
        copy_elements::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            Strided::arg(source, order, 1),
            out.arg(),
            [source.dtype, out.tensor.dtype],
        );
    }
    Ok(())
}

/// `tensor` as a dense row-major one that may be written. It is a copy, unless it is that already.
pub(crate) fn into_own_rows(
    launcher: &Launcher,
    tensor: TensorHandle,
) -> Result<TensorHandle, KernelError> {
    let order = Order::logical(tensor.shape().len());
    if tensor.can_mut() && *tensor.strides() == order.dense_strides(tensor.shape()) {
        return Ok(tensor);
    }
    let copy = Output::new(launcher, tensor.shape(), &order, tensor.dtype, 1);
    copy_or_clear(launcher, Some(&tensor), &order, &copy)?;
    Ok(copy.finish())
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn copy_elements<E: Float, T: Float>(
    source: &Strided<E, Const<1>>,
    out: &mut Target<T, Const<1>>,
    #[define(E, T)] _types: [ElemType; 2],
) {
    let index = out.share(0usize, 1usize);
    out.write(index, Vector::cast_from(source.vector(index)));
}
