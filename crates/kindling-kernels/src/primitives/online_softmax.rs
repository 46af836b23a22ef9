//! The online softmax: a running maximum, and a sum that is rescaled whenever the maximum rises.
//! The totals of any elements merge in any grouping, so one pass over them is enough.

use cubecl::prelude::*;

use super::fast_math::{exp, ln, reciprocal};
use super::operator::{Max, Sum};
use super::reduce::GroupReduce;

/// With `e = exp(x - largest)`, the result is `e / sum`, and the gradient is that times
/// `grad - grad_sum / sum`. Each lane is a softmax of its own.
#[derive(CubeType)]
pub(crate) struct OnlineSoftmax<A: Float, N: Size> {
    /// Never -inf, so that an element of -inf is 0 even where all are.
    pub largest: Vector<A, N>,
    /// The sum of `e`.
    pub sum: Vector<A, N>,
    /// The sum of `e * grad`, in the backward pass.
    pub grad_sum: Vector<A, N>,
    #[cube(comptime)]
    pub backward: bool,
    /// Whether `grad_sum` is the plain sum of `grad` instead, as the logarithms' gradient needs.
    #[cube(comptime)]
    of_logs: bool,
    /// Whether it uses [`fast_math`](super::fast_math).
    #[cube(comptime)]
    fast: bool,
}

#[cube]
impl<A: Float, N: Size> OnlineSoftmax<A, N> {
    pub fn new(#[comptime] backward: bool) -> OnlineSoftmax<A, N> {
        OnlineSoftmax::<A, N>::of(backward, false, false)
    }

    pub fn of(
        #[comptime] backward: bool,
        #[comptime] of_logs: bool,
        #[comptime] fast: bool,
    ) -> OnlineSoftmax<A, N> {
        OnlineSoftmax::<A, N> {
            largest: Vector::new(A::min_value()),
            sum: Vector::new(A::new(0.0f32)),
            grad_sum: Vector::new(A::new(0.0f32)),
            backward,
            of_logs,
            fast,
        }
    }

    /// Raises the maximum to `largest`, which is at least what it was. Gives the factor that this
    /// changes each `e` by, for whatever else the caller has summed from them.
    pub fn rebase(&mut self, largest: Vector<A, N>) -> Vector<A, N> {
        let factor = exponentials::<A, N>(self.largest - largest, comptime!(self.fast));
        self.largest = largest;
        self.sum *= factor;
        if comptime!(self.backward) {
            self.grad_sum = self.term(factor, self.grad_sum);
        }
        factor
    }

    /// The `e` of an element that is at most the maximum.
    pub fn exponential(&self, x: Vector<A, N>) -> Vector<A, N> {
        exponentials::<A, N>(x - self.largest, comptime!(self.fast))
    }

    /// Takes in one element, given its `e`. The forward pass ignores `grad`.
    pub fn add(&mut self, e: Vector<A, N>, grad: Vector<A, N>) {
        self.sum += e;
        if comptime!(self.backward) {
            let term = self.term(e, grad);
            self.grad_sum += term;
        }
    }

    /// Takes in the totals of other elements.
    pub fn merge(&mut self, other: &OnlineSoftmax<A, N>) {
        let largest = max(self.largest, other.largest);
        self.rebase(largest);
        let factor = exponentials::<A, N>(other.largest - largest, comptime!(self.fast));
        self.sum += factor * other.sum;
        if comptime!(self.backward) {
            let term = self.term(factor, other.grad_sum);
            self.grad_sum += term;
        }
    }

    /// Becomes the totals of the whole group, and gives the factor that this changes each `e` by.
    /// Every unit of the cube must call it, with an algorithm that gives all of them the result.
    pub fn all_reduce(&mut self, group: &mut GroupReduce<A, N>) -> Vector<A, N> {
        let largest = group.reduce::<Max>(self.largest);
        let factor = self.rebase(largest);
        self.sum = group.reduce::<Sum>(self.sum);
        if comptime!(self.backward) {
            self.grad_sum = group.reduce::<Sum>(self.grad_sum);
        }
        factor
    }

    /// Becomes `whole`, which covers these elements and more, and gives the factor as
    /// [`Self::rebase`] does.
    pub fn extend_to(&mut self, whole: &OnlineSoftmax<A, N>) -> Vector<A, N> {
        let factor = self.rebase(whole.largest);
        self.sum = whole.sum;
        self.grad_sum = whole.grad_sum;
        factor
    }

    pub fn inverse(&self) -> Vector<A, N> {
        inverses::<A, N>(self.sum, comptime!(self.fast))
    }

    /// The logarithm of the sum, or 0 where every `e` is 0.
    pub fn log_sum(&self) -> Vector<A, N> {
        let mut logs = self.sum;
        #[unroll]
        for lane in 0..N::value() {
            logs.insert(
                lane,
                ln::<A>(or_one::<A>(self.sum.extract(lane)), comptime!(self.fast)),
            );
        }
        logs
    }

    /// What `grad` adds to `grad_sum`, if it has this `weight`.
    fn term(&self, weight: Vector<A, N>, grad: Vector<A, N>) -> Vector<A, N> {
        if comptime!(self.of_logs) {
            grad
        } else {
            weighted::<A, N>(weight, grad)
        }
    }
}

/// A sum is at least 1 unless every `e` is 0, and then 1 serves to divide by.
#[cube]
fn or_one<A: Float>(sum: A) -> A {
    select(sum == A::new(0.0f32), A::new(1.0f32), sum)
}

/// `1 / sum`, or 1 where every `e` is 0.
#[cube]
pub(crate) fn inverse<A: Float>(sum: A) -> A {
    reciprocal::<A>(or_one::<A>(sum), false)
}

/// The [`inverse`] of each lane.
#[cube]
pub(crate) fn inverses<A: Float, N: Size>(
    sums: Vector<A, N>,
    #[comptime] fast: bool,
) -> Vector<A, N> {
    let mut inverses = sums;
    #[unroll]
    for lane in 0..N::value() {
        inverses.insert(lane, reciprocal::<A>(or_one::<A>(sums.extract(lane)), fast));
    }
    inverses
}

#[cube]
fn exponentials<A: Float, N: Size>(x: Vector<A, N>, #[comptime] fast: bool) -> Vector<A, N> {
    let mut exps = x;
    #[unroll]
    for lane in 0..N::value() {
        exps.insert(lane, exp::<A>(x.extract(lane), fast));
    }
    exps
}

/// `weight * value`, except that a weight of 0 wins over an infinity or a NaN.
#[cube]
pub(crate) fn weighted<A: Float, N: Size>(
    weight: Vector<A, N>,
    value: Vector<A, N>,
) -> Vector<A, N> {
    let zero = Vector::new(A::new(0.0f32));
    select_many(weight.equal(&zero), zero, weight * value)
}
