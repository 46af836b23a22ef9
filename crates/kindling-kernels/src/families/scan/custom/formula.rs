//! An operator as data: a list of steps, which a kernel expands and the host interprets.

use std::sync::Arc;

use cubecl::prelude::*;

use crate::primitives::math::{
    constant, exceeds, exp, infinity, is_double, is_nan, ln, nan, split, times, unless_nan,
};
use crate::primitives::types::Acc;

/// An associative operator on states of `n` numbers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Formulas {
    /// From nothing to the state of no elements.
    pub identity: Formula,
    /// From an earlier state and a later one to their combination.
    pub combine: Formula,
    /// From those two and their combination's gradient to their own gradients.
    pub derivative: Formula,
}

/// One number of a [`Formula`]. Its operands are the places of earlier steps. A truth is 1 or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Input(usize),
    /// The bits of an f64.
    Constant(u64),
    Exp(usize),
    Ln(usize),
    Sqrt(usize),
    Add(usize, usize),
    Sub(usize, usize),
    Mul(usize, usize),
    Div(usize, usize),
    /// The product, except that a zero wins over an infinity or a NaN.
    Times(usize, usize),
    Equal(usize, usize),
    Greater(usize, usize),
    /// As `Greater`, except that NaN is greater than any number.
    Exceeds(usize, usize),
    /// The second operand where the first is not 0, and otherwise the third.
    Select(usize, usize, usize),
}

/// A function from some numbers to others.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Formula {
    steps: Arc<[Step]>,
    /// The place of each result among the steps.
    results: Arc<[usize]>,
    inputs: usize,
}

impl Formula {
    /// # Panics
    ///
    /// Panics if a step reads an input past `inputs`, or a step that is not before it.
    pub fn new(inputs: usize, steps: &[Step], results: &[usize]) -> Self {
        use Step::*;
        let is_sound = |(place, &step): (usize, &Step)| match step {
            Input(input) => input < inputs,
            Constant(_) => true,
            Exp(a) | Ln(a) | Sqrt(a) => a < place,
            Add(a, b) | Sub(a, b) | Mul(a, b) | Div(a, b) | Times(a, b) => a.max(b) < place,
            Equal(a, b) | Greater(a, b) | Exceeds(a, b) => a.max(b) < place,
            Select(a, b, c) => a.max(b).max(c) < place,
        };
        let has_results = results.iter().all(|&place| place < steps.len());
        assert!(
            has_results && steps.iter().enumerate().all(is_sound),
            "a formula reads a number that it does not have"
        );
        Self {
            steps: steps.into(),
            results: results.into(),
            inputs,
        }
    }

    pub(super) fn arity(&self) -> (usize, usize) {
        (self.inputs, self.results.len())
    }

    /// Works the formula out on the host. `values` is room for its steps.
    pub fn evaluate(&self, inputs: &[f64], values: &mut Vec<f64>, results: &mut [f64]) {
        values.clear();
        for &step in self.steps.iter() {
            let at = |place: usize| values[place];
            let value = match step {
                Step::Input(input) => inputs[input],
                Step::Constant(bits) => f64::from_bits(bits),
                Step::Exp(a) => f64::exp(at(a)),
                Step::Ln(a) => f64::ln(at(a)),
                Step::Sqrt(a) => f64::sqrt(at(a)),
                Step::Add(a, b) => at(a) + at(b),
                Step::Sub(a, b) => at(a) - at(b),
                Step::Times(a, b) if at(a) == 0.0 || at(b) == 0.0 => 0.0,
                Step::Mul(a, b) | Step::Times(a, b) => at(a) * at(b),
                Step::Div(a, b) => at(a) / at(b),
                Step::Equal(a, b) => f64::from(at(a) == at(b)),
                Step::Greater(a, b) => f64::from(at(a) > at(b)),
                Step::Exceeds(a, b) => {
                    f64::from(at(a) > at(b) || (f64::is_nan(at(a)) && !f64::is_nan(at(b))))
                }
                Step::Select(a, b, c) => at(if at(a) == 0.0 { c } else { b }),
            };
            values.push(value);
        }
        for (result, &place) in results.iter_mut().zip(self.results.iter()) {
            *result = values[place];
        }
    }
}

/// Works `formula` out in registers.
#[cube]
pub(super) fn evaluate(#[comptime] formula: Formula, inputs: &Array<Acc>) -> Array<Acc> {
    let mut values = Array::<Acc>::new(comptime!(formula.steps.len()));
    #[unroll]
    for place in 0..comptime!(formula.steps.len()) {
        let value = work_out(comptime!(formula.steps[place]), inputs, &values);
        values[place] = value;
    }
    let mut results = Array::<Acc>::new(comptime!(formula.results.len()));
    #[unroll]
    for result in 0..comptime!(formula.results.len()) {
        results[result] = values[comptime!(formula.results[result])];
    }
    results
}

#[cube]
fn work_out(#[comptime] step: Step, inputs: &Array<Acc>, values: &Array<Acc>) -> Acc {
    match step {
        Step::Input(input) => inputs[input],
        Step::Constant(bits) => any_constant(comptime!(f64::from_bits(bits))),
        Step::Exp(a) => exp::<Acc>(values[a]),
        Step::Ln(a) => any_ln(values[a]),
        Step::Sqrt(a) => values[a].sqrt(),
        Step::Add(a, b) => values[a] + values[b],
        Step::Sub(a, b) => values[a] - values[b],
        Step::Mul(a, b) => values[a] * values[b],
        Step::Div(a, b) => values[a] / values[b],
        Step::Times(a, b) => times::<Acc>(values[a], values[b]),
        Step::Equal(a, b) => truth(values[a] == values[b], values[a], values[b]),
        Step::Greater(a, b) => truth(values[a] > values[b], values[a], values[b]),
        Step::Exceeds(a, b) => Acc::cast_from(exceeds::<Acc>(values[a], values[b])),
        Step::Select(a, b, c) => {
            let is_false = unless_nan::<Acc>(values[a] == Acc::from_int(0), values[a]);
            select(is_false, values[c], values[b])
        }
    }
}

#[cube]
fn truth(comparison: bool, a: Acc, b: Acc) -> Acc {
    Acc::cast_from(unless_nan::<Acc>(unless_nan::<Acc>(comparison, a), b))
}

/// As [`constant`], for one that the type may not hold, which WGSL would refuse.
#[cube]
fn any_constant(#[comptime] value: f64) -> Acc {
    let double = is_double::<Acc>();
    let largest = comptime!(if double {
        f64::MAX
    } else {
        f64::from(f32::MAX)
    });
    if comptime!(f64::is_nan(value)) {
        nan::<Acc>()
    } else if comptime!(value > largest) {
        infinity::<Acc>()
    } else if comptime!(value < -largest) {
        -infinity::<Acc>()
    } else {
        constant::<Acc>(value)
    }
}

/// As [`ln`], for any number.
#[cube]
fn any_ln(x: Acc) -> Acc {
    let zero = Acc::from_int(0);
    let (fraction, exponent) = split::<Acc>(x);
    // Taking a number near 1 apart would lose its logarithm's relative precision.
    let near_one = (exponent == 0) | (exponent == 1);
    let doublings = select(near_one, zero, Acc::cast_from(exponent));
    let log = ln::<Acc>(select(near_one, x, fraction))
        + doublings * constant::<Acc>(std::f64::consts::LN_2);
    let at_ends = select(
        x == zero,
        -infinity::<Acc>(),
        select(x == infinity::<Acc>(), x, log),
    );
    select(is_nan::<Acc>(x) | (x < zero), nan::<Acc>(), at_ends)
}
