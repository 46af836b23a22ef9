//! The convolution as loops, for backends without CubeCL.
//!
//! A segment is *extended* by putting its initial state before its rows, and a *place* counts
//! through both. Row `t` reads places `t..t + taps`, and the final state is the last places.

use std::iter::zip;
use std::ops::Range;

use crate::Segments;
use crate::backend::direct::{Backward, Loops, Real, accumulate, round_into};
use crate::pointwise::swish_and_slope;

/// Takes the rows, the weight, the bias and the initial states. Gives the result and the final
/// states.
pub(super) struct CausalConv {
    pub segments: Segments,
    pub width: usize,
    /// The rows of a state: `taps - 1`.
    pub history: usize,
    pub silu: bool,
}

/// A segment's number, and its rows.
type Segment = (usize, Range<usize>);

impl CausalConv {
    fn row(&self, row: usize) -> Range<usize> {
        row * self.width..(row + 1) * self.width
    }

    fn state_row(&self, (id, _): &Segment, slot: usize) -> Range<usize> {
        self.row(id * self.history + slot)
    }

    /// What a place holds. Where there is no initial state, that is no elements.
    fn extended<'a, R>(
        &self,
        [x, initial]: [&'a [R]; 2],
        segment: &Segment,
        place: usize,
    ) -> &'a [R] {
        match place.checked_sub(self.history) {
            Some(row) => &x[self.row(segment.1.start + row)],
            None => initial
                .get(self.state_row(segment, place))
                .unwrap_or_default(),
        }
    }

    fn extended_mut<'a, R>(
        &self,
        [x, initial]: [&'a mut [R]; 2],
        segment: &Segment,
        place: usize,
    ) -> &'a mut [R] {
        match place.checked_sub(self.history) {
            Some(row) => &mut x[self.row(segment.1.start + row)],
            None => initial
                .get_mut(self.state_row(segment, place))
                .unwrap_or_default(),
        }
    }

    /// Each tap's weights, for all channels.
    fn by_tap<R: Real>(&self, weight: &[R]) -> Vec<Vec<R>> {
        let taps = self.history + 1;
        let of_tap = |tap| weight.iter().copied().skip(tap).step_by(taps).collect();
        (0..taps).map(of_tap).collect()
    }

    /// Row `t` of `segment` before its activation.
    fn convolve<R: Real>(
        &self,
        (taps, bias): (&[Vec<R>], &[R]),
        sources: [&[R]; 2],
        segment: &Segment,
        t: usize,
        sums: &mut [R],
    ) {
        sums.fill(R::zero());
        sums[..bias.len()].copy_from_slice(bias);
        for (tap, weights) in taps.iter().enumerate() {
            add_products(sums, weights, self.extended(sources, segment, t + tap));
        }
    }
}

fn add_products<R: Real>(sums: &mut [R], a: &[R], b: &[R]) {
    zip(sums, zip(a, b)).for_each(|(sum, (&a, &b))| *sum += a * b);
}

impl Loops<4, 2> for CausalConv {
    type Saved = ();

    fn forward<R: Real>(&self, [x, weight, bias, initial]: [&[R]; 4], [y, finals]: [&mut [R]; 2]) {
        let taps = self.by_tap(weight);
        for segment in self.segments.spans().enumerate() {
            for (t, row) in segment.1.clone().enumerate() {
                let y = &mut y[self.row(row)];
                self.convolve((&taps, bias), [x, initial], &segment, t, y);
                if self.silu {
                    y.iter_mut().for_each(|y| *y = swish_and_slope(*y).0);
                }
            }
            for slot in 0..self.history {
                let kept = self.extended([x, initial], &segment, segment.1.len() + slot);
                finals[self.state_row(&segment, slot)][..kept.len()].copy_from_slice(kept);
            }
        }
    }

    fn backward<R: Real>(
        &self,
        pass: Backward<'_, R, (), 4, 2>,
        [of_x, of_weight, of_bias, of_initial]: [&mut [R]; 4],
    ) {
        let ([x, weight, bias, initial], [grad, of_finals]) = (pass.inputs, pass.grads);
        let (taps, mut adjoints) = (self.by_tap(weight), vec![R::zero(); self.width]);
        let mut of_taps = vec![vec![0.0; self.width]; taps.len()];
        let mut bias_sums = vec![0.0; bias.len()];
        for segment in self.segments.spans().enumerate() {
            for (t, row) in segment.1.clone().enumerate() {
                let grad = &grad[self.row(row)];
                if self.silu {
                    self.convolve((&taps, bias), [x, initial], &segment, t, &mut adjoints);
                    zip(&mut adjoints, grad)
                        .for_each(|(sum, &grad)| *sum = swish_and_slope(*sum).1 * grad);
                } else {
                    adjoints.copy_from_slice(grad);
                }
                accumulate(&mut bias_sums, &adjoints);
                for (tap, (weights, sums)) in zip(&taps, &mut of_taps).enumerate() {
                    let of_place = self.extended_mut([of_x, of_initial], &segment, t + tap);
                    add_products(of_place, weights, &adjoints);
                    let terms = zip(self.extended([x, initial], &segment, t + tap), &adjoints);
                    zip(sums, terms)
                        .for_each(|(sum, (x, adjoint))| *sum += x.wide() * adjoint.wide());
                }
            }
            for slot in 0..self.history {
                let of_place =
                    self.extended_mut([of_x, of_initial], &segment, segment.1.len() + slot);
                let incoming = &of_finals[self.state_row(&segment, slot)];
                zip(of_place, incoming).for_each(|(sum, &grad)| *sum += grad);
            }
        }
        for (at, grad) in of_weight.iter_mut().enumerate() {
            *grad = R::of(of_taps[at % taps.len()][at / taps.len()]);
        }
        round_into(of_bias, &bias_sums);
    }
}
