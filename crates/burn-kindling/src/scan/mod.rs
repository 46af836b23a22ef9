//! Scans: running sums, products, extrema and log-sum-exps, and the linear recurrence.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod custom;
mod options;
mod params;
mod recurrence;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::{AsIndex, Tensor, kind::Numeric};
pub use kindling_kernels::scan::ScanOp;

use crate::backend::bounds::MaybeBounds;
use crate::check::{dims, require, runs_kernels_for};
use backend::ScanOps;
pub use custom::{CustomScanOp, Term, scan_with};
pub use options::ScanOptions;
use params::ScanParams;
pub(crate) use recurrence::named_recurrence;
pub use recurrence::{
    gated_recurrence, gated_recurrence_with_state, linear_recurrence, linear_recurrence_with_state,
};

/// Replaces each element of `x` with the result of `op` over all the elements up to it.
///
/// `options` chooses the dims and the direction, and can restart the scan in each segment. `x` may
/// hold floats or integers, and the result has its shape and its type. Integers wrap around on
/// overflow, and f16 and bf16 accumulate in f32. On a CubeCL device the scan takes one pass over
/// memory.
///
/// # Panics
///
/// Panics if a dim is out of range or repeated, or if [`ScanOp::LogSumExp`] is asked of integers.
/// With segments, it also panics if more than one dim is scanned, if they do not have exactly the
/// rows of that dim, or if they are on another device.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{ScanOp, ScanOptions, Segments, scan};
/// # let device = Device::flex();
/// let x = Tensor::<1>::from_floats([1.0, 2.0, 3.0, 4.0, 5.0], &device);
/// let segments = Segments::from_lengths(&[3, 2], &device).unwrap();
/// let options = ScanOptions::dim(0).with_exclusive(true).with_segments(&segments);
/// let sums = scan(x, ScanOp::Sum, options).into_data().try_to_vec::<f32>().unwrap();
/// assert_eq!(sums, [0.0, 1.0, 3.0, 0.0, 4.0]);
/// ```
#[track_caller]
pub fn scan<const D: usize, K: Numeric>(
    x: Tensor<D, K>,
    op: ScanOp,
    options: ScanOptions,
) -> Tensor<D, K> {
    named_scan("scan", x, op, options)
}

/// Returns the running sum of `x` along `dim`.
///
/// A negative `dim` counts from the last. [`scan`] also offers the reversed, exclusive and
/// segmented forms.
///
/// # Panics
///
/// Panics if `dim` is out of range.
///
/// # Examples
///
/// ```
/// # let device = burn::tensor::Device::flex();
/// let x = burn::tensor::Tensor::<1>::from_floats([1.0, 2.0, 3.0], &device);
/// assert_eq!(burn_kindling::cumsum(x, 0).into_data().try_to_vec::<f32>().unwrap(), [1.0, 3.0, 6.0]);
/// ```
#[track_caller]
pub fn cumsum<const D: usize, K: Numeric>(x: Tensor<D, K>, dim: impl AsIndex) -> Tensor<D, K> {
    cumulative("cumsum", x, ScanOp::Sum, dim)
}

/// Returns the running product of `x` along `dim`. Its gradient is found without dividing, so it is
/// right where `x` holds zeros.
///
/// A negative `dim` counts from the last. [`scan`] also offers the reversed, exclusive and
/// segmented forms.
///
/// # Panics
///
/// Panics if `dim` is out of range.
///
/// # Examples
///
/// ```
/// # let device = burn::tensor::Device::flex();
/// let x = burn::tensor::Tensor::<1>::from_floats([3.0, 2.0, 0.0], &device);
/// assert_eq!(burn_kindling::cumprod(x, 0).into_data().try_to_vec::<f32>().unwrap(), [3.0, 6.0, 0.0]);
/// ```
#[track_caller]
pub fn cumprod<const D: usize, K: Numeric>(x: Tensor<D, K>, dim: impl AsIndex) -> Tensor<D, K> {
    cumulative("cumprod", x, ScanOp::Prod, dim)
}

/// Returns the running maximum of `x` along `dim`. A NaN wins over any number, and the earliest
/// element wins a tie and takes the gradient.
///
/// A negative `dim` counts from the last. [`scan`] also offers the reversed, exclusive and
/// segmented forms.
///
/// # Panics
///
/// Panics if `dim` is out of range.
///
/// # Examples
///
/// ```
/// # let device = burn::tensor::Device::flex();
/// let x = burn::tensor::Tensor::<1>::from_floats([1.0, 3.0, 2.0], &device);
/// assert_eq!(burn_kindling::cummax(x, 0).into_data().try_to_vec::<f32>().unwrap(), [1.0, 3.0, 3.0]);
/// ```
#[track_caller]
pub fn cummax<const D: usize, K: Numeric>(x: Tensor<D, K>, dim: impl AsIndex) -> Tensor<D, K> {
    cumulative("cummax", x, ScanOp::Max, dim)
}

/// Returns the running minimum of `x` along `dim`. A NaN wins over any number, and the earliest
/// element wins a tie and takes the gradient.
///
/// A negative `dim` counts from the last. [`scan`] also offers the reversed, exclusive and
/// segmented forms.
///
/// # Panics
///
/// Panics if `dim` is out of range.
///
/// # Examples
///
/// ```
/// # let device = burn::tensor::Device::flex();
/// let x = burn::tensor::Tensor::<1>::from_floats([2.0, 3.0, 1.0], &device);
/// assert_eq!(burn_kindling::cummin(x, 0).into_data().try_to_vec::<f32>().unwrap(), [2.0, 2.0, 1.0]);
/// ```
#[track_caller]
pub fn cummin<const D: usize, K: Numeric>(x: Tensor<D, K>, dim: impl AsIndex) -> Tensor<D, K> {
    cumulative("cummin", x, ScanOp::Min, dim)
}

/// Returns `ln(cumsum(exp(x)))` along `dim`, computed so that large values do not overflow. An
/// element of negative infinity adds nothing, and gets no gradient.
///
/// A negative `dim` counts from the last. [`scan`] also offers the reversed, exclusive and
/// segmented forms.
///
/// # Panics
///
/// Panics if `dim` is out of range.
///
/// # Examples
///
/// ```
/// # let device = burn::tensor::Device::flex();
/// let x = burn::tensor::Tensor::<1>::from_floats([1000.0, 1000.0], &device);
/// let logs = burn_kindling::logcumsumexp(x, 0).into_data().try_to_vec::<f32>().unwrap();
/// assert!((logs[1] - 1000.6931).abs() < 1e-3);
/// ```
#[track_caller]
pub fn logcumsumexp<const D: usize>(x: Tensor<D>, dim: impl AsIndex) -> Tensor<D> {
    cumulative("logcumsumexp", x, ScanOp::LogSumExp, dim)
}

/// The inclusive, forward scan along one dim.
#[track_caller]
fn cumulative<const D: usize, K: Numeric>(
    name: &str,
    x: Tensor<D, K>,
    op: ScanOp,
    dim: impl AsIndex,
) -> Tensor<D, K> {
    let dim = require(name, dims::resolve(dim, &x.dims()));
    named_scan(name, x, op, ScanOptions::dim(dim))
}

#[track_caller]
fn named_scan<const D: usize, K: Numeric>(
    name: &str,
    x: Tensor<D, K>,
    op: ScanOp,
    options: ScanOptions,
) -> Tensor<D, K> {
    let params = ScanParams::checked(name, &x, &options);
    let (shape, dtype, segments) = (x.dims(), x.dtype(), options.segments.as_ref());
    let accelerated = runs_kernels_for(name, &x, &shape);
    assert!(
        dtype.is_float() || op != ScanOp::LogSumExp,
        "{name}: LogSumExp needs floats, not {dtype:?}"
    );
    let sequences = || stock::Sequences::new(&shape, &params, segments);
    let x = x.into_dispatch();
    Tensor::from_dispatch(match (accelerated, dtype.is_float()) {
        (true, true) => Dispatch::float_scan(x, MaybeBounds::of(segments), op, params),
        (true, false) => Dispatch::int_scan(x, MaybeBounds::of(segments), op, params),
        (false, true) => {
            stock::float_scan::<D>(name, Tensor::from_dispatch(x), op, sequences()).into_dispatch()
        }
        (false, false) => {
            stock::int_scan::<D>(Tensor::from_dispatch(x), op, sequences()).into_dispatch()
        }
    })
}
