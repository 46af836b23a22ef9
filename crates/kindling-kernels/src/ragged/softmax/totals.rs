//! The arithmetic of softmax: totals over any rows, which merge in any grouping.

use cubecl::prelude::*;

use super::tile::{Strip, Tile};
use crate::collective::Butterfly;
use crate::math::{exp, reciprocal};

/// With `e = exp(x - largest)`, the result is `e / sum`, and the gradient is that times
/// `grad - flow / sum`.
#[derive(CubeType)]
pub(super) struct Totals<A: Float, N: Size> {
    /// Never -inf, so that an element of -inf is 0 even where all are.
    pub largest: Vector<A, N>,
    /// The sum of `e`.
    pub sum: Vector<A, N>,
    /// The sum of `e * grad`, in the backward pass.
    pub flow: Vector<A, N>,
    #[cube(comptime)]
    pub backward: bool,
}

#[cube]
impl<A: Float, N: Size> Totals<A, N> {
    pub fn new(#[comptime] backward: bool) -> Totals<A, N> {
        Totals::<A, N> {
            largest: Vector::new(A::min_value()),
            sum: Vector::new(A::new(0.0f32)),
            flow: Vector::new(A::new(0.0f32)),
            backward,
        }
    }

    /// Takes in a tile's rows, and gives their `e`. `fresh` says that no rows came before.
    pub fn absorb<E: Float>(
        &mut self,
        tile: &Tile<E, N>,
        strip: &Strip,
        fresh: bool,
    ) -> Array<Vector<A, N>> {
        let mut powers = Array::<Vector<A, N>>::new(comptime!(tile.rows));
        let mut largest = self.largest;
        #[unroll]
        for item in 0..comptime!(tile.rows) {
            powers[item] = Vector::cast_from(tile.x[item]);
            largest = max(largest, powers[item]);
        }
        if fresh {
            self.largest = largest;
        } else {
            self.rebase(largest);
        }
        #[unroll]
        for item in 0..comptime!(tile.rows) {
            if tile.first + item * strip.step < strip.end {
                powers[item] = exponentials::<A, N>(powers[item] - largest);
                self.sum += powers[item];
                if comptime!(self.backward) {
                    self.flow += weighted::<A, N>(powers[item], Vector::cast_from(tile.grad[item]));
                }
            }
        }
        powers
    }

    /// Takes in the totals of other rows.
    pub fn merge(&mut self, other: &Totals<A, N>) {
        let largest = max(self.largest, other.largest);
        self.rebase(largest);
        let factor = exponentials::<A, N>(other.largest - largest);
        self.sum += factor * other.sum;
        if comptime!(self.backward) {
            self.flow += weighted::<A, N>(factor, other.flow);
        }
    }

    /// Becomes the totals of the whole team, and gives the factor that this changes each `e` by.
    pub fn share(&mut self, team: &mut Butterfly<A, N>) -> Vector<A, N> {
        let largest = team.max(self.largest);
        let factor = self.rebase(largest);
        self.sum = team.sum(self.sum);
        if comptime!(self.backward) {
            self.flow = team.sum(self.flow);
        }
        factor
    }

    /// Becomes `whole`, which covers these rows and more, and gives the factor as [`Self::share`] does.
    pub fn adopt(&mut self, whole: &Totals<A, N>) -> Vector<A, N> {
        let factor = self.rebase(whole.largest);
        self.sum = whole.sum;
        self.flow = whole.flow;
        factor
    }

    pub fn inverse(&self) -> Vector<A, N> {
        let mut inverses = self.sum;
        #[unroll]
        for lane in 0..N::value() {
            inverses.insert(lane, inverse::<A>(self.sum.extract(lane)));
        }
        inverses
    }

    fn rebase(&mut self, largest: Vector<A, N>) -> Vector<A, N> {
        let factor = exponentials::<A, N>(self.largest - largest);
        self.largest = largest;
        self.sum *= factor;
        if comptime!(self.backward) {
            self.flow = weighted::<A, N>(factor, self.flow);
        }
        factor
    }
}

/// `1 / sum`. A sum is at least 1 unless every `e` is 0, and then any finite answer serves.
#[cube]
pub(super) fn inverse<A: Float>(sum: A) -> A {
    reciprocal::<A>(select(sum == A::new(0.0f32), A::new(1.0f32), sum))
}

#[cube]
pub(super) fn exponentials<A: Float, N: Size>(x: Vector<A, N>) -> Vector<A, N> {
    let mut powers = x;
    #[unroll]
    for lane in 0..N::value() {
        powers.insert(lane, exp::<A>(x.extract(lane)));
    }
    powers
}

/// `weight * value`, except that a weight of 0 wins over an infinity or a NaN.
#[cube]
pub(super) fn weighted<A: Float, N: Size>(
    weight: Vector<A, N>,
    value: Vector<A, N>,
) -> Vector<A, N> {
    let zero = Vector::new(A::new(0.0f32));
    select_many(weight.equal(&zero), zero, weight * value)
}
