//! The numbers that a user's operator is written in. Arithmetic on them is recorded, and not done.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Neg, Sub};

use kindling_kernels::scan::custom::{Formula, Step};

/// The most steps in an operator or its derivative. Compile time grows with their square.
const MAX_STEPS: usize = 2048;

/// The steps that have been recorded, of which the first are the inputs.
#[derive(Debug)]
pub(super) struct Tape {
    steps: RefCell<Vec<Step>>,
    inputs: usize,
}

impl Tape {
    pub fn new(inputs: usize) -> Self {
        let steps = RefCell::new((0..inputs).map(Step::Input).collect());
        Self { steps, inputs }
    }

    /// State number `number` of the inputs.
    pub fn state<const N: usize>(&self, number: usize) -> [Term<'_>; N] {
        std::array::from_fn(|part| self.term(number * N + part))
    }

    pub fn constant(&self, value: f64) -> Term<'_> {
        self.push(Step::Constant(value.to_bits()))
    }

    pub fn formula(&self, results: &[Term]) -> Formula {
        let places = Vec::from_iter(results.iter().map(|term| term.place));
        Formula::new(self.inputs, &self.steps.borrow(), &places)
    }

    /// The gradient of every input, given those of `results`, by reverse-mode differentiation.
    pub fn gradients<'t>(&'t self, results: &[Term<'t>], grads: &[Term<'t>]) -> Vec<Term<'t>> {
        let steps = self.steps.borrow().clone();
        let zero = self.constant(0.0);
        let mut sums = vec![None; steps.len()];
        let add = |sums: &mut [Option<Term<'t>>], place: usize, grad: Term<'t>| {
            sums[place] = Some(sums[place].map_or(grad, |sum| sum + grad));
        };
        for (result, &grad) in results.iter().zip(grads) {
            add(&mut sums, result.place, grad);
        }
        for (place, &step) in steps.iter().enumerate().rev() {
            let Some(grad) = sums[place] else { continue };
            let (own, at) = (self.term(place), |place| self.term(place));
            // A gradient of zero stays zero, so a branch that was not selected gives no NaN.
            let times = |slope: Term<'t>| self.push(Step::Times(grad.place, slope.place));
            let sent = match step {
                Step::Exp(a) => vec![(a, times(own))],
                Step::Ln(a) => vec![(a, times(1.0 / at(a)))],
                Step::Sqrt(a) => vec![(a, times(0.5 / own))],
                Step::Add(a, b) => vec![(a, grad), (b, grad)],
                Step::Sub(a, b) => vec![(a, grad), (b, -grad)],
                Step::Mul(a, b) | Step::Times(a, b) => vec![(a, times(at(b))), (b, times(at(a)))],
                Step::Div(a, b) => vec![(a, times(1.0 / at(b))), (b, times(-own / at(b)))],
                Step::Select(a, b, c) => {
                    vec![(b, at(a).select(grad, zero)), (c, at(a).select(zero, grad))]
                }
                Step::Input(_) | Step::Constant(_) => vec![],
                Step::Equal(..) | Step::Greater(..) | Step::Exceeds(..) => vec![],
            };
            sent.into_iter()
                .for_each(|(place, grad)| add(&mut sums, place, grad));
        }
        sums[..self.inputs]
            .iter()
            .map(|sum| sum.unwrap_or(zero))
            .collect()
    }

    fn term(&self, place: usize) -> Term<'_> {
        Term { tape: self, place }
    }

    fn push(&self, step: Step) -> Term<'_> {
        let mut steps = self.steps.borrow_mut();
        assert!(
            steps.len() < MAX_STEPS,
            "CustomScanOp: the operator or its derivative has more steps than the limit of {MAX_STEPS}"
        );
        steps.push(step);
        self.term(steps.len() - 1)
    }
}

/// A number within a [`CustomScanOp`](super::CustomScanOp).
///
/// It has the operators `+`, `-`, `*` and `/`, with another `Term` or an `f64` on either side. It
/// has no value while your closure runs, so choose with [`select`](Self::select) and not with `if`.
///
/// ```
/// # use burn::tensor::Tensor;
/// # use burn_kindling::{CustomScanOp, ScanOptions, scan_with};
/// # let device = burn::tensor::Device::flex();
/// // Carries the last element that is not 0 forward.
/// let fill = CustomScanOp::new([0.0], |[earlier], [later]| {
///     [later.equal(later.constant(0.0)).select(earlier, later)]
/// });
/// let x = Tensor::<1>::from_floats([3.0, 0.0, 0.0, 5.0, 0.0], &device);
/// let [filled] = scan_with([x], &fill, ScanOptions::dim(0));
/// assert_eq!(filled.into_data().try_to_vec::<f32>()?, [3.0, 3.0, 3.0, 5.0, 5.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Term<'t> {
    tape: &'t Tape,
    place: usize,
}

impl Term<'_> {
    /// `value`, as a term of the same operator as this one.
    pub fn constant(self, value: f64) -> Self {
        self.tape.constant(value)
    }

    /// `e` to this power.
    pub fn exp(self) -> Self {
        self.tape.push(Step::Exp(self.place))
    }

    /// The natural logarithm.
    pub fn ln(self) -> Self {
        self.tape.push(Step::Ln(self.place))
    }

    /// The square root.
    pub fn sqrt(self) -> Self {
        self.tape.push(Step::Sqrt(self.place))
    }

    /// The magnitude.
    pub fn abs(self) -> Self {
        self.max(-self)
    }

    /// The larger of the two. NaN wins, and `self` wins a tie and takes the gradient.
    pub fn max(self, other: Self) -> Self {
        other.with(self, Step::Exceeds).select(other, self)
    }

    /// The smaller of the two. NaN wins, and `self` wins a tie and takes the gradient.
    pub fn min(self, other: Self) -> Self {
        (-other).with(-self, Step::Exceeds).select(other, self)
    }

    /// 1 if the two are equal, and otherwise 0.
    pub fn equal(self, other: Self) -> Self {
        self.with(other, Step::Equal)
    }

    /// 1 if this is greater than `other`, and otherwise 0.
    pub fn greater(self, other: Self) -> Self {
        self.with(other, Step::Greater)
    }

    /// `then` if this is not 0, and `otherwise` if it is. Only the one selected gets a gradient.
    pub fn select(self, then: Self, otherwise: Self) -> Self {
        self.tape
            .push(Step::Select(self.place, then.place, otherwise.place))
    }

    fn with(self, other: Self, step: fn(usize, usize) -> Step) -> Self {
        self.tape.push(step(self.place, other.place))
    }
}

impl Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1.0
    }
}

macro_rules! arithmetic {
    ($($Op:ident::$op:ident),+) => {$(
        impl $Op for Term<'_> {
            type Output = Self;

            fn $op(self, other: Self) -> Self {
                self.with(other, Step::$Op)
            }
        }

        impl $Op<f64> for Term<'_> {
            type Output = Self;

            fn $op(self, other: f64) -> Self {
                self.with(self.constant(other), Step::$Op)
            }
        }

        impl<'t> $Op<Term<'t>> for f64 {
            type Output = Term<'t>;

            fn $op(self, other: Term<'t>) -> Term<'t> {
                other.constant(self).with(other, Step::$Op)
            }
        }
    )+};
}

arithmetic!(Add::add, Sub::sub, Mul::mul, Div::div);
