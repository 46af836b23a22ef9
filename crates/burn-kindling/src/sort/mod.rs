//! Sorting, and picking the largest values.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod options;
mod stock;

use std::array;

use burn::backend::Dispatch;
use burn::tensor::{AsIndex, Int, Tensor, kind::Numeric};
use kindling_kernels::sort::SortSpec;

use crate::Segments;
use crate::backend::bounds::MaybeBounds;
use crate::check::{dims, index_dtype, require, runs_kernels_for, same_device};
use backend::SortOps;
pub use options::SortOptions;

/// Sorts `x` along a dim, and returns the values and the index that each had along that dim.
///
/// `x` may hold floats or integers. The sort is stable in both directions, NaN is the largest
/// value, and -0 equals 0. Each value's gradient goes back to the element that it came from.
///
/// # Panics
///
/// Panics if the dim is out of range, or is longer than the device's integer type can index. With
/// segments, it also panics if they do not have exactly the rows of that dim, or if they are on
/// another device.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{SortOptions, sort};
/// let x = Tensor::<1>::from_floats([3.0, 1.0, 3.0, 2.0], &Device::flex());
/// let (values, indices) = sort(x, SortOptions::dim(0));
/// values.to_data().assert_eq(&[1, 2, 3, 3].into(), false);
/// indices.to_data().assert_eq(&[1, 3, 0, 2].into(), false);
/// ```
#[doc(alias = "argsort")]
#[track_caller]
pub fn sort<const D: usize, K: Numeric>(
    x: Tensor<D, K>,
    options: SortOptions,
) -> (Tensor<D, K>, Tensor<D, Int>) {
    let mut spec = SortSpec::new(require("sort", dims::resolve(options.dim, &x.dims())));
    spec.descending = options.descending;
    named_sort("sort", x, spec, options.segments.as_ref())
}

/// Returns the `k` largest values of `x` along `dim`, largest first, and the index of each.
///
/// The result is the first `k` of a descending [`sort`], so NaN is the largest value and the
/// earliest element wins a tie. The elements that are left out get a gradient of zero. A negative
/// `dim` counts from the last.
///
/// # Panics
///
/// Panics if `dim` is out of range, if it has fewer than `k` elements, or if it is longer than the
/// device's integer type can index.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// let scores = Tensor::<2>::from_floats([[1.0, 7.0, 4.0], [5.0, 5.0, 6.0]], &Device::flex());
/// let (best, indices) = burn_kindling::top_k(scores, 2, 1);
/// best.to_data().assert_eq(&[[7, 4], [6, 5]].into(), false);
/// indices.to_data().assert_eq(&[[1, 2], [2, 0]].into(), false);
/// ```
#[doc(alias = "topk")]
#[track_caller]
pub fn top_k<const D: usize, K: Numeric>(
    x: Tensor<D, K>,
    k: usize,
    dim: impl AsIndex,
) -> (Tensor<D, K>, Tensor<D, Int>) {
    let dim = require("top_k", dims::resolve(dim, &x.dims()));
    named_sort("top_k", x, SortSpec::top(k, dim), None)
}

#[track_caller]
fn named_sort<const D: usize, K: Numeric>(
    op: &str,
    x: Tensor<D, K>,
    spec: SortSpec,
    segments: Option<&Segments>,
) -> (Tensor<D, K>, Tensor<D, Int>) {
    let (dims, dtype, device) = (x.dims(), x.dtype(), x.device());
    let counts = segments.map(Segments::counts);
    let shape = require(op, spec.output_shape(&dims, counts));
    if let Some(segments) = segments {
        same_device(op, "segments", &segments.device(), &device);
    }
    let accelerated = runs_kernels_for(op, &x, &shape);
    let index = index_dtype(op, &device, dims[spec.dim], &shape);
    if !accelerated {
        return stock::sort(
            op,
            x,
            spec,
            segments,
            (array::from_fn(|dim| shape[dim]), index),
        );
    }

    #[cfg(feature = "_cube")]
    cube::check_workspace(op, &device, &dims, dtype, counts, &spec);
    let (x, segments) = (x.into_dispatch(), MaybeBounds::of(segments));
    let (values, indices) = if dtype.is_float() {
        Dispatch::sort_floats(x, segments, spec, index)
    } else {
        Dispatch::sort_ints(x, segments, spec, index)
    };
    (
        Tensor::from_dispatch(values),
        Tensor::from_dispatch(indices),
    )
}
