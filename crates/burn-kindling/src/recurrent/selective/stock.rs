//! The selective scan as loops, for backends without CubeCL.

use std::iter::zip;
use std::ops::Range;

use crate::Segments;
use crate::backend::direct::{Backward, Loops, Real, dot, round_into};
use crate::pointwise::swish_and_slope;
use crate::recurrent::time_step;

/// Takes `x`, `delta`, `a`, `b`, `c`, the skip, the gate, the bias of `delta` and the initial
/// states. Gives the result and the final states.
pub(super) struct Selective {
    pub segments: Segments,
    pub width: usize,
    pub states: usize,
    pub softplus: bool,
}

impl Selective {
    /// Row `index` of a tensor whose last dim is the states.
    fn row(&self, index: usize) -> Range<usize> {
        index * self.states..(index + 1) * self.states
    }
}

/// What the result is multiplied by, and that factor's slope with respect to the gate.
fn gating<R: Real>(gate: Option<&R>) -> (R, R) {
    gate.map_or((R::one(), R::zero()), |&gate| swish_and_slope(gate))
}

impl Loops<9, 2> for Selective {
    type Saved = ();

    fn forward<R: Real>(&self, inputs: [&[R]; 9], [y, finals]: [&mut [R]; 2]) {
        let [x, delta, a, b, c, skip, gate, delta_bias, initial] = inputs;
        finals[..initial.len()].copy_from_slice(initial);
        for (id, rows) in self.segments.spans().enumerate() {
            for row in rows {
                let (b, c) = (&b[self.row(row)], &c[self.row(row)]);
                for (channel, at) in (row * self.width..(row + 1) * self.width).enumerate() {
                    let (step, _) = time_step(delta[at], delta_bias.get(channel), self.softplus);
                    let states = &mut finals[self.row(id * self.width + channel)];
                    for (state, (&rate, &b)) in zip(&mut *states, zip(&a[self.row(channel)], b)) {
                        *state = (step * rate).exp() * *state + step * x[at] * b;
                    }
                    let skipped = skip.get(channel).map_or(R::zero(), |&skip| skip * x[at]);
                    y[at] = (dot(states, c) + skipped) * gating(gate.get(at)).0;
                }
            }
        }
    }

    /// One channel of one segment at a time, whose states take no more room than `b` does.
    fn backward<R: Real>(&self, pass: Backward<'_, R, (), 9, 2>, grads: [&mut [R]; 9]) {
        let [x, delta, a, b, c, skip, gate, delta_bias, initial] = pass.inputs;
        let [
            of_x,
            of_delta,
            of_a,
            of_b,
            of_c,
            of_skip,
            of_gate,
            of_bias,
            of_initial,
        ] = grads;
        let ([grad, of_finals], n) = (pass.grads, self.states);
        // The states before each row and after the last, and each row's decays.
        let (mut states, mut decays) = (Vec::<R>::new(), Vec::<R>::new());
        for channel in 0..self.width {
            let rates = &a[self.row(channel)];
            let (mut rate_sums, mut skip_sum, mut bias_sum) = (vec![0.0; n], 0.0, 0.0);
            for (id, rows) in self.segments.spans().enumerate() {
                let own = self.row(id * self.width + channel);
                let places = rows
                    .map(|row| (row, row * self.width + channel))
                    .enumerate();
                states.clear();
                decays.clear();
                states.extend(initial.get(own.clone()).unwrap_or_default());
                states.resize(n, R::zero());
                for (t, (row, at)) in places.clone() {
                    let (step, _) = time_step(delta[at], delta_bias.get(channel), self.softplus);
                    for (i, (&rate, &b)) in zip(rates, &b[self.row(row)]).enumerate() {
                        decays.push((step * rate).exp());
                        states.push(decays[t * n + i] * states[t * n + i] + step * x[at] * b);
                    }
                }

                let mut flows = of_finals[own.clone()].to_vec();
                for (t, (row, at)) in places.rev() {
                    let (step, step_slope) =
                        time_step(delta[at], delta_bias.get(channel), self.softplus);
                    let (factor, gate_slope) = gating(gate.get(at));
                    let (ungated, drive) = (grad[at] * factor, step * x[at]);
                    let (before, after) = (&states[self.row(t)], &states[self.row(t + 1)]);
                    let (mut of_drive, mut of_step) = (R::zero(), R::zero());
                    for (i, (shared, &decay)) in
                        zip(self.row(row), &decays[self.row(t)]).enumerate()
                    {
                        let flow = flows[i] + ungated * c[shared];
                        of_b[shared] += flow * drive;
                        of_c[shared] += ungated * after[i];
                        of_drive += flow * b[shared];
                        flows[i] = flow * decay;
                        of_step += flows[i] * before[i] * rates[i];
                        rate_sums[i] += (flows[i] * before[i] * step).wide();
                    }
                    let skip = skip.get(channel).copied().unwrap_or(R::zero());
                    of_x[at] = of_drive * step + ungated * skip;
                    of_delta[at] = (of_step + of_drive * x[at]) * step_slope;
                    if let Some(of_gate) = of_gate.get_mut(at) {
                        let result = dot(after, &c[self.row(row)]) + skip * x[at];
                        *of_gate = grad[at] * result * gate_slope;
                    }
                    skip_sum += (ungated * x[at]).wide();
                    bias_sum += of_delta[at].wide();
                }
                if let Some(of_initial) = of_initial.get_mut(own) {
                    of_initial.copy_from_slice(&flows);
                }
            }
            round_into(&mut of_a[self.row(channel)], &rate_sums);
            for (grads, sum) in [(&mut *of_skip, skip_sum), (&mut *of_bias, bias_sum)] {
                if let Some(grad) = grads.get_mut(channel) {
                    *grad = R::of(sum);
                }
            }
        }
    }
}
