//! Sorting along one dim, and keeping only the first few results.
//!
//! A *line* is the elements that differ only in the sorted dim. Each element becomes an unsigned
//! *key* with the same order, so one kernel serves every type and both directions. A line that fits
//! a cube's shared memory is sorted there, and a longer one takes radix passes. To keep a few
//! results, every merge drops the rest, and a long line is first narrowed to a shortlist.

mod backward;
mod banks;
mod keys;
mod lines;
mod merge;
mod policy;
mod radix;
mod shortlist;
mod spec;

pub use backward::backward;
pub use spec::SortSpec;

use cubecl::ir::ElemType;

use self::lines::Sorted;
use self::merge::TileShape;
use crate::launch::{KernelError, Launcher, TensorHandle, check};
use crate::primitives::radix_sort;
use crate::primitives::segments::{DeviceSegments, SegmentCounts};

/// Sorts `x` stably, and gives the values and their former positions, both row-major.
///
/// `x` holds floats or integers. NaN is the largest value, and -0 equals 0. With `segments`, each
/// is sorted on its own, and positions count from its start. `index` is their integer type.
///
/// ```
/// # use cubecl::prelude::*;
/// # use kindling_kernels::sort::{SortSpec, backward, sort};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let x = device.floats(&[4], &[2.0, 7.0, 1.0, 7.0]);
/// let top_two = SortSpec::top(2, 0);
/// let (values, indices) = sort(launcher, &x, None, &top_two, i32::elem_type_native())?;
/// assert_eq!(device.read(&values), [7.0, 7.0]);
/// assert_eq!(device.read_ints(&indices), [1, 3]);
///
/// let grad = device.floats(&[2], &[10.0, 20.0]);
/// let x_grad = backward(launcher, &indices, &grad, None, 0, 4)?;
/// assert_eq!(device.read(&x_grad), [0.0, 10.0, 0.0, 20.0]);
/// # Ok(()) });
/// ```
pub fn sort(
    launcher: &Launcher,
    x: &TensorHandle,
    segments: Option<&DeviceSegments>,
    spec: &SortSpec,
    index: ElemType,
) -> Result<(TensorHandle, TensorHandle), KernelError> {
    keys::check_type(x.dtype)?;
    let counts = segments.map(|segments| segments.counts);
    let shape = spec.output_shape(x.shape(), counts)?;
    check::index_type(index, x.shape()[spec.dim].saturating_sub(1))?;
    let out = Sorted::new(launcher, &shape, x.dtype, index);
    if !shape.contains(&0) {
        let len = x.shape()[spec.dim];
        let fills_radix_tile = segments.is_none()
            && x.dtype.size() <= size_of::<u32>()
            && len <= radix_sort::tile_len(launcher)
            && shape[spec.dim] > policy::LONGEST_MERGE;
        if fills_radix_tile || takes_radix_passes(launcher, x.shape(), x.dtype, counts, spec) {
            radix::sort(launcher, x, segments, spec, &out)?;
        } else {
            merge::sort(launcher, x, segments, spec, &out)?;
        }
    }
    Ok((out.values, out.indices))
}

/// Whether [`sort`] needs the radix sort's workspace, which is two buffers of two words for each
/// element. `spec` must fit `shape`.
pub fn takes_radix_passes(
    launcher: &Launcher,
    shape: &[usize],
    dtype: ElemType,
    segments: Option<SegmentCounts>,
    spec: &SortSpec,
) -> bool {
    let (len, tile) = (shape[spec.dim], TileShape::largest(launcher, dtype).len());
    match segments {
        Some(counts) => {
            let slots = counts
                .segments()
                .saturating_mul(merge::span_of(counts.longest()));
            counts.longest() > tile || slots > tile.max(policy::MOST_PADDING * len)
        }
        None => len > tile && spec.keep.unwrap_or(len) > tile / policy::LEAST_NARROWING,
    }
}
