//! The graph ops as loops on the host, which take the edges in the caller's order. Sums are kept in
//! f64, since one node may have a great many terms.

use std::ops::Range;
use std::sync::Arc;

use crate::Pooling;
use crate::backend::direct::{Backward, Loops, Real, round_into};

/// The source and the target of each edge.
pub(super) type EdgeList = Arc<[[u32; 2]]>;

const NO_EDGE: u32 = u32::MAX;

fn ends(edges: &EdgeList) -> impl Iterator<Item = [usize; 2]> {
    edges.iter().map(|ends| ends.map(|id| id as usize))
}

fn row(index: usize, width: usize) -> Range<usize> {
    index * width..(index + 1) * width
}

fn add_scaled<R: Real>(sums: &mut [f64], terms: &[R], factor: f64) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum += factor * term.wide();
    }
}

/// Fills `out` with the sums that `add` makes, starting from zeros.
fn summed<R: Real>(out: &mut [R], add: impl FnOnce(&mut [f64])) {
    let mut sums = vec![0.0; out.len()];
    add(&mut sums);
    round_into(out, &sums);
}

pub(super) struct Aggregate {
    pub edges: EdgeList,
    pub targets: usize,
    pub width: usize,
    pub pooling: Pooling,
}

impl Aggregate {
    /// What each target divides its sum by.
    fn divisors(&self) -> Vec<f64> {
        if self.pooling != Pooling::Mean {
            return vec![1.0; self.targets];
        }
        let mut degrees = vec![0.0; self.targets];
        ends(&self.edges).for_each(|[_, target]| degrees[target] += 1.0);
        degrees
    }

    /// Gives the source of each extremum.
    fn pick<R: Real>(&self, x: &[R], out: &mut [R]) -> Vec<u32> {
        let (width, is_max) = (self.width, self.pooling == Pooling::Max);
        let mut winners = vec![NO_EDGE; out.len()];
        for [source, target] in ends(&self.edges) {
            let held = out[row(target, width)].iter_mut();
            let held = held.zip(&mut winners[row(target, width)]);
            for ((best, winner), &value) in held.zip(&x[row(source, width)]) {
                let beats = if is_max { value > *best } else { value < *best };
                if beats | (*winner == NO_EDGE) | (value.is_nan() & !best.is_nan()) {
                    (*best, *winner) = (value, source as u32);
                }
            }
        }
        winners
    }
}

impl Loops<1> for Aggregate {
    type Saved = Vec<u32>;

    fn reads_inputs(&self) -> [bool; 1] {
        [false]
    }

    fn forward<R: Real>(&self, [x]: [&[R]; 1], [out]: [&mut [R]; 1]) -> Vec<u32> {
        if self.pooling.has_winner() {
            return self.pick(x, out);
        }
        let (width, divisors) = (self.width, self.divisors());
        summed(out, |sums| {
            for [source, target] in ends(&self.edges) {
                let (terms, factor) = (&x[row(source, width)], divisors[target].recip());
                add_scaled(&mut sums[row(target, width)], terms, factor);
            }
        });
        Vec::new()
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, Vec<u32>, 1>, [of_x]: [&mut [R]; 1]) {
        let (width, [grad]) = (self.width, pass.grads);
        summed(of_x, |sums| {
            if self.pooling.has_winner() {
                let winners = pass.saved.iter().enumerate();
                for (place, &source) in winners.filter(|(_, source)| **source != NO_EDGE) {
                    sums[source as usize * width + place % width] += grad[place].wide();
                }
            } else {
                let divisors = self.divisors();
                for [source, target] in ends(&self.edges) {
                    let (terms, factor) = (&grad[row(target, width)], divisors[target].recip());
                    add_scaled(&mut sums[row(source, width)], terms, factor);
                }
            }
        });
    }
}

/// The edges between nodes that have `heads` rows of `dim`.
pub(super) struct Heads {
    pub edges: EdgeList,
    pub heads: usize,
    pub dim: usize,
}

impl Heads {
    /// For each head of each edge, where its source's and its target's rows are.
    fn rows(&self) -> impl Iterator<Item = [Range<usize>; 2]> {
        let (heads, dim) = (self.heads, self.dim);
        ends(&self.edges).flat_map(move |ends| {
            (0..heads).map(move |head| ends.map(|node| row(node * heads + head, dim)))
        })
    }

    fn sum_into_targets<R: Real>(&self, x: &[R], weights: &[R], out: &mut [R]) {
        summed(out, |sums| {
            for ([source, target], weight) in self.rows().zip(weights) {
                add_scaled(&mut sums[target], &x[source], weight.wide());
            }
        });
    }

    fn sum_into_sources<R: Real>(&self, x: &[R], weights: &[R], out: &mut [R]) {
        summed(out, |sums| {
            for ([source, target], weight) in self.rows().zip(weights) {
                add_scaled(&mut sums[source], &x[target], weight.wide());
            }
        });
    }

    fn dot<R: Real>(&self, sources: &[R], targets: &[R], out: &mut [R]) {
        for ([source, target], dot) in self.rows().zip(out) {
            let pairs = sources[source].iter().zip(&targets[target]);
            *dot = R::of(pairs.fold(0.0, |sum, (a, b)| sum + a.wide() * b.wide()));
        }
    }
}

pub(super) struct WeightedAggregate(pub Heads);

impl Loops<2> for WeightedAggregate {
    type Saved = ();

    fn forward<R: Real>(&self, [x, weights]: [&[R]; 2], [out]: [&mut [R]; 1]) {
        self.0.sum_into_targets(x, weights, out);
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, (), 2>, [of_x, of_weights]: [&mut [R]; 2]) {
        let ([x, weights], [grad]) = (pass.inputs, pass.grads);
        if pass.wanted[0] {
            self.0.sum_into_sources(grad, weights, of_x);
        }
        if pass.wanted[1] {
            self.0.dot(x, grad, of_weights);
        }
    }
}

pub(super) struct EdgeDot(pub Heads);

impl Loops<2> for EdgeDot {
    type Saved = ();

    fn forward<R: Real>(&self, [source, target]: [&[R]; 2], [out]: [&mut [R]; 1]) {
        self.0.dot(source, target, out);
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, (), 2>, grads: [&mut [R]; 2]) {
        let ([source, target], [grad], [of_source, of_target]) = (pass.inputs, pass.grads, grads);
        if pass.wanted[0] {
            self.0.sum_into_sources(target, grad, of_source);
        }
        if pass.wanted[1] {
            self.0.sum_into_targets(source, grad, of_target);
        }
    }
}

pub(super) struct EdgeSoftmax {
    pub edges: EdgeList,
    pub targets: usize,
    pub heads: usize,
}

impl EdgeSoftmax {
    /// For each score, which of the `targets * heads` softmaxes it belongs to.
    fn groups(&self) -> impl Iterator<Item = usize> {
        ends(&self.edges).flat_map(|[_, target]| row(target, self.heads))
    }
}

/// `share * value`, except that a share of 0 wins over an infinity or a NaN.
fn weighted(share: f64, value: f64) -> f64 {
    if share == 0.0 { 0.0 } else { share * value }
}

impl Loops<1> for EdgeSoftmax {
    type Saved = ();

    fn reads_inputs(&self) -> [bool; 1] {
        [false]
    }

    fn reads_outputs(&self) -> [bool; 1] {
        [true]
    }

    fn forward<R: Real>(&self, [scores]: [&[R]; 1], [shares]: [&mut [R]; 1]) {
        // Never -inf, so that a score of -inf gives 0 even where all do.
        let mut largest = vec![R::min_value(); self.targets * self.heads];
        for (group, &score) in self.groups().zip(scores) {
            largest[group] = largest[group].max(score);
        }
        let mut sums = vec![0.0; largest.len()];
        for ((group, &score), share) in self.groups().zip(scores).zip(&mut *shares) {
            *share = (score - largest[group]).exp();
            sums[group] += share.wide();
        }
        for (group, share) in self.groups().zip(shares) {
            if sums[group] != 0.0 {
                *share = R::of(share.wide() / sums[group]);
            }
        }
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, (), 1>, [of_scores]: [&mut [R]; 1]) {
        let terms = || self.groups().zip(pass.outputs[0].iter().zip(pass.grads[0]));
        let mut sums = vec![0.0; self.targets * self.heads];
        for (group, (share, grad)) in terms() {
            sums[group] += weighted(share.wide(), grad.wide());
        }
        for ((group, (share, grad)), out) in terms().zip(of_scores) {
            *out = R::of(weighted(share.wide(), grad.wide() - sums[group]));
        }
    }
}
