//! One row of a norm on the host, both ways.

use std::array;

use crate::backend::direct::{Real, accumulate, round_into};

/// Sums are kept apart in this many lanes, so that the compiler can use vectors.
const LANES: usize = 8;
/// After this many elements the lanes are added to an f64, so a long row rounds no worse.
const BLOCK: usize = 512;

/// Normalises rows of one width, one at a time, and sums the parameters' gradients over them.
pub(super) struct RowNorm<'a, R> {
    gamma: &'a [R],
    centres: bool,
    epsilon: f64,
    /// The sums so far, which are empty until a backward pass needs them.
    of_gamma: Vec<f64>,
    of_beta: Vec<f64>,
}

impl<'a, R: Real> RowNorm<'a, R> {
    pub fn new(gamma: &'a [R], centres: bool, epsilon: f64) -> Self {
        Self {
            gamma,
            centres,
            epsilon,
            of_gamma: Vec::new(),
            of_beta: Vec::new(),
        }
    }

    /// Writes the norm of `x` to `y`. An absent `beta` is empty.
    pub fn forward(&self, x: &[R], beta: &[R], y: &mut [R]) {
        let (standard, _) = self.standardiser(x);
        let scaled = x
            .iter()
            .zip(self.gamma)
            .map(|(&x, &gamma)| standard(x) * gamma);
        let results = y.iter_mut().zip(scaled);
        if beta.is_empty() {
            results.for_each(|(y, scaled)| *y = scaled);
        } else {
            (results.zip(beta)).for_each(|((y, scaled), &beta)| *y = scaled + beta);
        }
    }

    /// Writes the gradient of `x` to `of_x`, given that of its norm.
    pub fn backward(&mut self, x: &[R], grad: &[R], of_x: &mut [R]) {
        let (standard, factor) = self.standardiser(x);
        self.of_gamma.resize(x.len(), 0.0);
        self.of_beta.resize(x.len(), 0.0);
        for ((sum, &grad), &x) in self.of_gamma.iter_mut().zip(grad).zip(x) {
            *sum += (grad * standard(x)).wide();
        }
        accumulate(&mut self.of_beta, grad);

        for ((flow, &grad), &gamma) in of_x.iter_mut().zip(grad).zip(self.gamma) {
            *flow = grad * gamma;
        }
        // Centring takes the mean out of the gradient, and scaling its part along the row itself.
        let along = mean(of_x, x, |flow, x| flow * standard(x));
        let shift = if self.centres {
            mean(of_x, x, |flow, _| flow)
        } else {
            R::zero()
        };
        for (flow, &x) in of_x.iter_mut().zip(x) {
            *flow = (*flow - shift - standard(x) * along) * factor;
        }
    }

    /// Writes the parameters' gradients, once every row has been through [`Self::backward`].
    pub fn finish(self, of_gamma: &mut [R], of_beta: &mut [R]) {
        round_into(of_gamma, &self.of_gamma);
        round_into(of_beta, &self.of_beta);
    }

    /// The function that standardises each element of `x`, and the factor that it scales by.
    #[inline(always)]
    fn standardiser(&self, x: &[R]) -> (impl Fn(R) -> R + use<R>, R) {
        let square = |value: R| value * value;
        // A large mean would be rounded by more than a flat row varies. Differences from the row's
        // first element have a small one, and are exactly 0 in a constant row.
        let (first, shift, variance) = if self.centres {
            let first = x[0];
            let shift = mean(x, x, |own, _| own - first);
            let variance = mean(x, x, |own, _| square(own - first - shift));
            (first, shift, variance)
        } else {
            (R::zero(), R::zero(), mean(x, x, |own, _| square(own)))
        };
        let factor = R::of((variance.wide() + self.epsilon).sqrt().recip());
        (move |own| (own - first - shift) * factor, factor)
    }
}

/// The mean of `term` over the pairs of `a` and `b`.
#[inline(always)]
fn mean<R: Real>(a: &[R], b: &[R], term: impl Fn(R, R) -> R) -> R {
    let (count, mut sum) = (a.len(), 0.0);
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    for (a, b) in a.chunks(BLOCK / LANES).zip(b.chunks(BLOCK / LANES)) {
        let mut lanes = [R::zero(); LANES];
        for (a, b) in a.iter().zip(b) {
            for lane in 0..LANES {
                lanes[lane] += term(a[lane], b[lane]);
            }
        }
        // One chain of additions over all the lanes would take as long as a short row's loop.
        let [p, q, r, s] = array::from_fn(|lane| lanes[lane] + lanes[lane + LANES / 2]);
        sum += ((p + r) + (q + s)).wide();
    }
    for (&a, &b) in a_rest.iter().zip(b_rest) {
        sum += term(a, b).wide();
    }
    R::of(sum / count as f64)
}
