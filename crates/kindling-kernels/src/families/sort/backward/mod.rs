//! The backward pass, which sends each gradient back to where its value came from.

mod direct;
mod partitioned;

use super::policy::PARTITIONED_SHARE;
use super::spec::SortSpec;
use crate::launch::{KernelError, Launcher, Output, TensorHandle, check};
use crate::primitives::radix_sort::tile_len;
use crate::primitives::segments::DeviceSegments;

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

    let out = Output::row_major(
        launcher,
        &shape,
        grad.dtype,
        launcher.vector_width(grad.dtype),
    );
    let is_permutation = keep == Some(len) && segments.is_none();
    let is_long = len > tile_len(launcher).pow(2) / PARTITIONED_SHARE;
    if out.is_empty() {
        return Ok(out.finish());
    }
    if keep == Some(0) {
        out.clear(launcher)?;
    } else if is_permutation && is_long && grad.dtype.size() <= size_of::<f32>() {
        partitioned::unsort(launcher, indices, grad, dim, &out.tensor)?;
    } else {
        direct::unsort(launcher, indices, grad, segments, dim, &out)?;
    }
    Ok(out.finish())
}
