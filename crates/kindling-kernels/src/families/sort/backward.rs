//! The backward pass, which sends each gradient back to where its value came from.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::lines::segment_start;
use super::spec::SortSpec;
use crate::launch::{KernelError, Launcher, Output, Strided, TensorHandle, buffer, check};
use crate::primitives::segments::{Boundaries, DeviceSegments};

/// The gradient of an input whose `dim` has size `len`, given that of its sorted values. An element
/// that was not kept gets zero.
///
/// `indices` are those of [`sort`](super::sort), whose example shows both passes. They never repeat
/// within a line or a segment, so nothing is added up.
pub fn backward(
    launcher: &Launcher,
    indices: &TensorHandle,
    grad: &TensorHandle,
    segments: Option<&DeviceSegments>,
    dim: usize,
    len: usize,
) -> Result<TensorHandle, KernelError> {
    check::float("grad", grad)?;
    check::shape("indices", indices, grad.shape())?;
    check::index_type(indices.dtype, len.saturating_sub(1))?;
    let mut shape = grad.shape().to_vec();
    let keep = shape.get_mut(dim).map(|size| std::mem::replace(size, len));
    let spec = SortSpec {
        keep,
        ..SortSpec::new(dim)
    };
    spec.output_shape(&shape, segments.map(|segments| segments.counts))?;
    check::elements(&shape)?;

    let (keep, count) = (grad.shape()[dim], grad.shape().num_elements());
    let out = Output::row_major(
        launcher,
        &shape,
        grad.dtype,
        launcher.vector_width(grad.dtype),
    );
    if keep < len && !out.is_empty() {
        out.clear(launcher)?;
    }
    if count > 0 {
        let (inner, units) = (shape[dim + 1..].iter().product::<usize>(), launcher.units());
        let grid = launcher.grid(count.div_ceil(units), units, [indices, grad, &out.tensor])?;
        // SAFETY: `Strided` keeps reads within its tensor, and an index is held within its line.
        unsafe {
            unsort::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                Strided::row_major(grad, 1),
                Strided::row_major(indices, 1),
                segments.map(DeviceSegments::arg).into(),
                buffer(&out.tensor),
                SizesLaunch::new(count, len, keep, inner, inner),
                [grad.dtype, indices.dtype],
            );
        }
    }
    Ok(out.finish())
}

/// The gradient is `[outer, keep, inner]`, and the result `[outer, len, inner]`.
#[derive(CubeType, CubeLaunch)]
struct Sizes {
    count: usize,
    len: usize,
    by_keep: FastDivmod<usize>,
    inner: usize,
    by_inner: FastDivmod<usize>,
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn unsort<E: Float, I: Int>(
    grad: &Strided<E, Const<1>>,
    indices: &Strided<I, Const<1>>,
    segments: &ComptimeOption<Boundaries>,
    out: &mut [E],
    sizes: &Sizes,
    #[define(E, I)] _types: [ElemType; 2],
) {
    let job = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    if job < sizes.count {
        let (rest, inner) = sizes.by_inner.div_mod(job);
        let (outer, rank) = sizes.by_keep.div_mod(rest);
        let position = segment_start(segments, rank) + usize::cast_from(indices.element(job));
        let row = outer * sizes.len + position.min(sizes.len - 1);
        out[row * sizes.inner + inner] = grad.element(job);
    }
}
