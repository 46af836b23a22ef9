//! Scans: running sums, products, extrema and log-sum-exps, and the linear recurrence.

mod backend;
mod options;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::{AsIndex, Tensor, kind::Numeric};
use kindling_kernels::scan::{ScanOp, check_dims, initial_shape};

use crate::Segments;
use crate::backend::optional::MaybeFloat;
use crate::check::{self, require, runs_kernels, same_device};
use backend::{Course, Gating, Restarts, ScanOps};
pub use options::ScanOptions;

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

/// `h[t] = gates[t] * h[t - 1] + inputs[t]` or, in reverse, `h[t] = gates[t] * h[t + 1] + inputs[t]`.
///
/// The state before the first step is `initial`, or zero. `initial` has the shape of `inputs`, but
/// size 1 along the scanned dims or, with segments, one entry for each. An exclusive scan gives the
/// state before each step. A gate of zero forgets the state, even an infinite one.
///
/// # Panics
///
/// As [`scan`] does, and if the tensors' shapes, types or devices do not match.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{ScanOptions, linear_recurrence};
/// # let device = Device::flex();
/// let gates = Tensor::<1>::from_floats([0.5, 0.5, 0.0], &device);
/// let inputs = Tensor::<1>::from_floats([1.0, 1.0, 1.0], &device);
/// let initial = Tensor::<1>::from_floats([4.0], &device);
/// let states = linear_recurrence(gates, inputs, Some(initial), ScanOptions::dim(0));
/// assert_eq!(states.into_data().to_vec::<f32>().unwrap(), [3.0, 2.5, 1.0]);
/// ```
#[track_caller]
pub fn linear_recurrence<const D: usize>(
    gates: Tensor<D>,
    inputs: Tensor<D>,
    initial: Option<Tensor<D>>,
    options: ScanOptions,
) -> Tensor<D> {
    recurrence(
        "linear_recurrence",
        (gates, Gating::Given),
        inputs,
        initial,
        options,
    )
}

/// `h[t] = (1 - z[t]) * h[t - 1] + z[t] * inputs[t]`, where `z` is the sigmoid of `logits`.
///
/// It is [`linear_recurrence`] with the gates worked out in its kernels, so they are never stored.
///
/// # Panics
///
/// As [`linear_recurrence`] does.
///
/// ```
/// use burn::tensor::Tensor;
/// use burn_kindling::{ScanOptions, gated_recurrence};
///
/// # let device = burn::tensor::Device::flex();
/// let inputs = Tensor::<1>::from_floats([4.0, 4.0], &device);
/// let states = gated_recurrence(inputs.zeros_like(), inputs, None, ScanOptions::dim(0));
/// assert_eq!(states.into_data().to_vec::<f32>().unwrap(), [2.0, 3.0]);
/// ```
#[track_caller]
pub fn gated_recurrence<const D: usize>(
    logits: Tensor<D>,
    inputs: Tensor<D>,
    initial: Option<Tensor<D>>,
    options: ScanOptions,
) -> Tensor<D> {
    recurrence(
        "gated_recurrence",
        (logits, Gating::Logits),
        inputs,
        initial,
        options,
    )
}

#[track_caller]
fn recurrence<const D: usize>(
    op: &str,
    (gates, gating): (Tensor<D>, Gating),
    inputs: Tensor<D>,
    initial: Option<Tensor<D>>,
    options: ScanOptions,
) -> Tensor<D> {
    let course = checked_course(op, &inputs, &options);
    let segments = options.segments.as_ref();
    let first = if gating == Gating::Logits {
        "logits"
    } else {
        "gates"
    };
    check::companion(op, first, &gates, &inputs, &inputs.dims());
    let mut sequences = 0;
    if let Some(initial) = &initial {
        let shape = require(
            op,
            initial_shape(&inputs.dims(), &course.dims, segments.map(Segments::counts)),
        );
        check::companion(op, "initial", initial, &inputs, &shape);
        sequences = shape.iter().product();
    }
    if !runs_kernels(op, &inputs, sequences) {
        return stock::linear_recurrence(gates, inputs, initial, gating, &course, segments);
    }
    let (gates, inputs) = (gates.into_dispatch(), inputs.into_dispatch());
    let initial = MaybeFloat::new(initial.map(Tensor::into_dispatch));
    Tensor::from_dispatch(Dispatch::linear_recurrence(
        gates,
        inputs,
        initial,
        Restarts::at(segments),
        gating,
        course,
    ))
}

#[track_caller]
fn named_scan<const D: usize, K: Numeric>(
    name: &str,
    x: Tensor<D, K>,
    op: ScanOp,
    options: ScanOptions,
) -> Tensor<D, K> {
    let course = checked_course(name, &x, &options);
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

#[track_caller]
fn checked_course<const D: usize, K: Numeric>(
    op: &str,
    x: &Tensor<D, K>,
    options: &ScanOptions,
) -> Course {
    let (shape, segments) = (x.dims(), options.segments.as_ref());
    let dims = require(op, options.resolve_dims(&shape));
    require(
        op,
        check_dims(&shape, &dims, segments.map(Segments::counts)),
    );
    if let Some(segments) = segments {
        same_device(op, "segments", &segments.device(), &x.device());
    }
    Course {
        dims,
        exclusive: options.exclusive,
        reverse: options.reverse,
    }
}
