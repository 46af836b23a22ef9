//! Scans under an operator of the user's own.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod stock;
mod term;

use std::array;

use burn::backend::Dispatch;
use burn::tensor::Tensor;
use kindling_kernels::scan::custom::Formulas;

use super::ScanOptions;
use super::params::ScanParams;
use super::stock::Sequences;
use crate::backend::bounds::MaybeBounds;
use crate::backend::direct;
use crate::check::{companion, runs_kernels_for};
use backend::CustomScanOps;
use term::Tape;
pub use term::Term;

const OP: &str = "scan_with";

/// The most parts in a state. The backward pass holds many states in registers.
const MAX_PARTS: usize = 16;

/// An operator for [`scan_with`], on states of `N` numbers. `N` may be from 1 to 16.
///
/// It must be *associative*: combining three states must give the same, whichever two are combined
/// first. It need not commute. Cloning is cheap, so build it once and keep it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CustomScanOp<const N: usize> {
    formulas: Formulas,
}

impl<const N: usize> CustomScanOp<N> {
    /// The operator that `combine` describes, given the states of an earlier range of elements and
    /// of the range after it. Its derivative is worked out for you.
    ///
    /// `identity` is the state of no elements, which an exclusive scan starts with. `combine` runs
    /// only here, on [`Term`]s that record what is done to them. [`scan_with`] has an example.
    ///
    /// # Panics
    ///
    /// Panics if `N` is 0 or more than 16, or if the operator or its derivative takes more than
    /// 2,048 steps.
    #[track_caller]
    pub fn new(
        identity: [f64; N],
        combine: impl for<'t> FnOnce([Term<'t>; N], [Term<'t>; N]) -> [Term<'t>; N] + Clone,
    ) -> Self {
        assert!(
            (1..=MAX_PARTS).contains(&N),
            "CustomScanOp: a state has {N} numbers, but must have from 1 to {MAX_PARTS}"
        );
        let [constants, forward, backward] = [0, 2 * N, 3 * N].map(Tape::new);
        let combined = combine.clone()(backward.state(0), backward.state(1));
        let grads = backward.gradients(&combined, &backward.state::<N>(2));
        let formulas = Formulas {
            identity: constants.formula(&identity.map(|value| constants.constant(value))),
            combine: forward.formula(&combine(forward.state(0), forward.state(1))),
            derivative: backward.formula(&grads[..2 * N]),
        };
        Self { formulas }
    }

    /// Replaces the derivative, for example with a form that is better where the operator's steps
    /// overflow. `derivative` is given the two states and the gradient of their combination, and
    /// returns the gradients of the two states.
    ///
    /// # Panics
    ///
    /// Panics if it takes more than 2,048 steps.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{CustomScanOp, ScanOptions, scan_with};
    /// # let device = burn::tensor::Device::flex().autodiff();
    /// // A running maximum in which the latest element of a tie takes the gradient.
    /// let latest = CustomScanOp::new([f64::NEG_INFINITY], |[a], [b]| [a.max(b)])
    ///     .with_derivative(|[a], [b], [grad]| ([grad * a.greater(b)], [grad * (1.0 - a.greater(b))]));
    /// let x = Tensor::<1>::from_floats([7.0, 7.0, 1.0], &device).require_grad();
    /// let [maxima] = scan_with([x.clone()], &latest, ScanOptions::dim(0));
    /// let grad = x.grad(&maxima.sum().backward()).unwrap();
    /// assert_eq!(grad.into_data().try_to_vec::<f32>()?, [1.0, 2.0, 0.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_derivative(
        mut self,
        derivative: impl for<'t> FnOnce(
            [Term<'t>; N],
            [Term<'t>; N],
            [Term<'t>; N],
        ) -> ([Term<'t>; N], [Term<'t>; N]),
    ) -> Self {
        let tape = Tape::new(3 * N);
        let (of_earlier, of_later) = derivative(tape.state(0), tape.state(1), tape.state(2));
        self.formulas.derivative = tape.formula(&[of_earlier, of_later].concat());
        self
    }

    /// The operator as the kernels take it.
    #[doc(hidden)]
    pub fn formulas(&self) -> &Formulas {
        &self.formulas
    }
}

/// Scans `N` float tensors together, under an operator of your own.
///
/// The elements at one place of the `inputs` are a state of `N` numbers. Each is replaced with the
/// combination of all the states up to it, and every input gets a gradient. `options` mean what they
/// do for [`scan`](crate::scan()). On a CubeCL device the operator is compiled into the kernels.
///
/// # Panics
///
/// Panics if `options` do not suit the tensors, as for [`scan`](crate::scan()), or if the tensors'
/// shapes, types or devices differ.
///
/// # Examples
///
/// ```
/// # use burn::tensor::Tensor;
/// # use burn_kindling::{CustomScanOp, ScanOptions, scan_with};
/// # let device = burn::tensor::Device::flex();
/// // A running maximum that brings along a value from the same place.
/// let best = CustomScanOp::new([f64::NEG_INFINITY, 0.0], |[score, value], [next, its_value]| {
///     [score.max(next), next.greater(score).select(its_value, value)]
/// });
/// let scores = Tensor::<1>::from_floats([1.0, 3.0, 2.0], &device);
/// let values = Tensor::<1>::from_floats([10.0, 20.0, 30.0], &device);
/// let [_, chosen] = scan_with([scores, values], &best, ScanOptions::dim(0));
/// assert_eq!(chosen.into_data().try_to_vec::<f32>()?, [10.0, 20.0, 20.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "associative_scan")]
#[track_caller]
pub fn scan_with<const D: usize, const N: usize>(
    inputs: [Tensor<D>; N],
    op: &CustomScanOp<N>,
    options: ScanOptions,
) -> [Tensor<D>; N] {
    let (first, segments) = (&inputs[0], options.segments.as_ref());
    let (params, shape, dtype) = (
        ScanParams::checked(OP, first, &options),
        first.dims(),
        first.dtype(),
    );
    for (number, input) in inputs.iter().enumerate().skip(1) {
        companion(OP, &format!("inputs[{number}]"), input, first, &shape);
    }
    let accelerated = runs_kernels_for(OP, first, &[&[N][..], &shape].concat());
    if shape.contains(&0) {
        return inputs;
    }

    // As one tensor, the parts take one of a kernel's few buffers.
    let order = Sequences::new(&shape, &params, segments);
    let [outer, len, inner] = [order.outer, order.len, order.inner];
    // They are joined and parted flat, since Burn would pad each short row on CUDA.
    let size = outer * len * inner;
    let parts = inputs.map(|input| order.arrange(input).reshape([1, size]));
    let x = Tensor::cat(parts.into(), 0).reshape([N, outer, len, inner]);
    let formulas = op.formulas.clone();
    let y: Tensor<4> = if accelerated {
        let (x, params) = (
            x.into_dispatch(),
            ScanParams {
                dims: vec![2],
                ..params
            },
        );
        Tensor::from_dispatch(Dispatch::custom_scan(
            x,
            MaybeBounds::of(segments),
            formulas,
            params,
        ))
    } else {
        let loops = stock::CustomScan::<N> {
            formulas,
            sequences: order.clone(),
        };
        direct::run(OP, loops, [x.into()], ([N, outer, len, inner], dtype))
    };
    let (y, arranged) = (y.reshape([N, size]), order.arranged::<D>(&shape));
    array::from_fn(|part| order.restore(y.clone().narrow(0, part, 1).reshape(arranged)))
}
