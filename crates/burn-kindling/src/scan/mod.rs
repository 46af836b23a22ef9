//! Scans: running sums, products, extrema and log-sum-exps, and the linear recurrence.

mod backend;
mod course;
#[cfg(feature = "_cube")]
mod cube;
mod options;
mod recurrence;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::{AsIndex, Tensor, kind::Numeric};
use kindling_kernels::scan::ScanOp;

use crate::check::runs_kernels;
use backend::ScanOps;
use course::{Course, Restarts};
pub use options::ScanOptions;
pub use recurrence::{gated_recurrence, linear_recurrence};

/// The running result of `op` over `x`, which may be a float or an `Int` tensor.
///
/// It costs one pass over memory, accumulates halves in f32, and gives the same bits every time.
///
/// # Panics
///
/// If a dim is out of range or repeated, if the segments do not cover the scanned dim, or if
/// [`ScanOp::LogSumExp`] is asked of integers.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{ScanOp, ScanOptions, Segments, scan};
/// # let device = Device::flex();
/// let x = Tensor::<1>::from_floats([1.0, 2.0, 3.0, 4.0, 5.0], &device);
/// let segments = Segments::from_lengths(&[3, 2], &device).unwrap();
/// let options = ScanOptions::dim(0).with_exclusive(true).with_segments(&segments);
/// let sums = scan(x, ScanOp::Sum, options).into_data().to_vec::<f32>().unwrap();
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

/// The running sum along `dim`. [`scan`] has the options.
///
/// ```
/// # let device = burn::tensor::Device::flex();
/// let x = burn::tensor::Tensor::<1>::from_floats([1.0, 2.0, 3.0], &device);
/// assert_eq!(burn_kindling::cumsum(x, 0).into_data().to_vec::<f32>().unwrap(), [1.0, 3.0, 6.0]);
/// ```
#[track_caller]
pub fn cumsum<const D: usize, K: Numeric>(x: Tensor<D, K>, dim: impl AsIndex) -> Tensor<D, K> {
    named_scan("cumsum", x, ScanOp::Sum, ScanOptions::dim(dim))
}

/// The running product along `dim`. Its gradient never divides, so zeros are right.
///
/// ```
/// # let device = burn::tensor::Device::flex();
/// let x = burn::tensor::Tensor::<1>::from_floats([3.0, 2.0, 0.0], &device);
/// assert_eq!(burn_kindling::cumprod(x, 0).into_data().to_vec::<f32>().unwrap(), [3.0, 6.0, 0.0]);
/// ```
#[track_caller]
pub fn cumprod<const D: usize, K: Numeric>(x: Tensor<D, K>, dim: impl AsIndex) -> Tensor<D, K> {
    named_scan("cumprod", x, ScanOp::Prod, ScanOptions::dim(dim))
}

/// The running maximum along `dim`. NaN wins, and the earliest element wins a tie.
///
/// ```
/// # let device = burn::tensor::Device::flex();
/// let x = burn::tensor::Tensor::<1>::from_floats([1.0, 3.0, 2.0], &device);
/// assert_eq!(burn_kindling::cummax(x, 0).into_data().to_vec::<f32>().unwrap(), [1.0, 3.0, 3.0]);
/// ```
#[track_caller]
pub fn cummax<const D: usize, K: Numeric>(x: Tensor<D, K>, dim: impl AsIndex) -> Tensor<D, K> {
    named_scan("cummax", x, ScanOp::Max, ScanOptions::dim(dim))
}

/// The running minimum along `dim`. NaN wins, and the earliest element wins a tie.
///
/// ```
/// # let device = burn::tensor::Device::flex();
/// let x = burn::tensor::Tensor::<1>::from_floats([2.0, 3.0, 1.0], &device);
/// assert_eq!(burn_kindling::cummin(x, 0).into_data().to_vec::<f32>().unwrap(), [2.0, 2.0, 1.0]);
/// ```
#[track_caller]
pub fn cummin<const D: usize, K: Numeric>(x: Tensor<D, K>, dim: impl AsIndex) -> Tensor<D, K> {
    named_scan("cummin", x, ScanOp::Min, ScanOptions::dim(dim))
}

/// `ln(cumsum(exp(x)))` along `dim`, without overflow. An element of -inf gets no gradient.
///
/// ```
/// # let device = burn::tensor::Device::flex();
/// let x = burn::tensor::Tensor::<1>::from_floats([1000.0, 1000.0], &device);
/// let logs = burn_kindling::logcumsumexp(x, 0).into_data().to_vec::<f32>().unwrap();
/// assert!((logs[1] - 1000.6931).abs() < 1e-3);
/// ```
#[track_caller]
pub fn logcumsumexp<const D: usize>(x: Tensor<D>, dim: impl AsIndex) -> Tensor<D> {
    named_scan("logcumsumexp", x, ScanOp::LogSumExp, ScanOptions::dim(dim))
}

#[track_caller]
fn named_scan<const D: usize, K: Numeric>(
    name: &str,
    x: Tensor<D, K>,
    op: ScanOp,
    options: ScanOptions,
) -> Tensor<D, K> {
    let course = Course::checked(name, &x, &options);
    let (dtype, segments) = (x.dtype(), options.segments.as_ref());
    let accelerated = runs_kernels(name, &x, 0);
    assert!(
        dtype.is_float() || op != ScanOp::LogSumExp,
        "{name}: LogSumExp needs floats, not {dtype:?}"
    );
    let x = x.into_dispatch();
    Tensor::from_dispatch(match (accelerated, dtype.is_float()) {
        (true, true) => Dispatch::float_scan(x, Restarts::at(segments), op, course),
        (true, false) => Dispatch::int_scan(x, Restarts::at(segments), op, course),
        (false, true) => {
            stock::float_scan::<D>(Tensor::from_dispatch(x), op, &course, segments).into_dispatch()
        }
        (false, false) => {
            stock::int_scan::<D>(Tensor::from_dispatch(x), op, &course, segments).into_dispatch()
        }
    })
}
