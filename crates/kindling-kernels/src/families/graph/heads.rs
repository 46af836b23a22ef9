//! Inputs of shape `[nodes, heads, dim]`, in any strides.

use cubecl::prelude::*;

use crate::launch::{KernelError, Source, TensorHandle, check};

/// Checks that `tensor` holds floats, in `D` dims of which the first has size `rows`.
pub(super) fn dims<const D: usize>(
    argument: &'static str,
    tensor: &TensorHandle,
    rows: usize,
) -> Result<[usize; D], KernelError> {
    check::float(argument, tensor)?;
    let dims = <[usize; D]>::try_from(&tensor.shape()[..]).ok();
    dims.filter(|dims| dims[0] == rows).ok_or_else(|| {
        let expected = format!("one of {D} dims and {rows} rows");
        check::wrong_shape(argument, tensor.shape(), expected)
    })
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct Heads<E: Scalar, N: Size> {
    source: Source<E, N>,
    node_stride: usize,
    head_stride: usize,
    step: usize,
}

impl<E: Scalar, N: Size> Heads<E, N> {
    /// A matrix has one head. `width` must divide the last dim.
    pub fn arg(tensor: &TensorHandle, width: usize) -> HeadsLaunch<E, N> {
        let (shape, strides) = (tensor.shape(), tensor.strides());
        let stride = |dim: usize| if shape[dim] > 1 { strides[dim] } else { 0 };
        let head_stride = if shape.len() == 3 { stride(1) } else { 0 };
        let (node_stride, step) = (stride(0), stride(shape.len() - 1));
        let aligned = step == 1 && (node_stride | head_stride) % width == 0;
        let source = Source::arg(tensor, width, width == 1 || aligned);
        HeadsLaunch::new(source, node_stride, head_stride, step)
    }
}

#[cube]
impl<E: Scalar, N: Size> Heads<E, N> {
    /// Vector number `vector` of one head.
    pub fn vector(&self, node: usize, head: usize, vector: usize) -> Vector<E, N> {
        let start = node * self.node_stride + head * self.head_stride;
        self.source
            .run(start + vector * N::value() * self.step, self.step)
    }
}
