//! The recurrence as serial loops, for backends without CubeCL. The state is carried in f64.

use kindling_kernels::scan::Gating;

use crate::backend::direct::{Backward, Loops, Real, sigmoids};
use crate::scan::stock::{Sequences, Way, times};

/// Takes the gates, the inputs and the initial states. Gives every state, and the final ones.
pub(super) struct Recurrence {
    pub gating: Gating,
    pub sequences: Sequences,
}

impl Recurrence {
    /// What a step multiplies the state by, and what it multiplies its input by.
    #[inline]
    fn factors<R: Real>(&self, gate: R) -> (f64, f64) {
        match self.gating {
            Gating::Given => (gate.wide(), 1.0),
            Gating::Logits => {
                let (replaced, kept) = sigmoids(gate);
                (kept.wide(), replaced.wide())
            }
        }
    }
}

fn or_zero<R: Real>(initial: &[R], sequence: usize) -> f64 {
    initial.get(sequence).map_or(0.0, |state| state.wide())
}

impl Loops<3, 2> for Recurrence {
    type Saved = ();

    fn forward<R: Real>(&self, [gates, x, initial]: [&[R]; 3], [states, finals]: [&mut [R]; 2]) {
        self.sequences.sweep(
            Way::WithTheScan,
            |sequence| or_zero(initial, sequence),
            |state, at| {
                let (kept, added) = self.factors(gates[at]);
                let after = times(kept, *state) + added * x[at].wide();
                (states[at], *state) = (R::of(self.sequences.result(*state, after)), after);
            },
            |sequence, state| finals[sequence] = R::of(state),
        );
    }

    fn backward<R: Real>(
        &self,
        pass: Backward<'_, R, (), 3, 2>,
        [of_gates, of_x, of_initial]: [&mut [R]; 3],
    ) {
        let ([gates, x, initial], [of_states, of_finals]) = (pass.inputs, pass.grads);
        if pass.wanted[0] {
            // The slope of each state with respect to its gate.
            self.sequences.sweep(
                Way::WithTheScan,
                |sequence| or_zero(initial, sequence),
                |state, at| {
                    let ((kept, added), x) = (self.factors(gates[at]), x[at].wide());
                    of_gates[at] = R::of(match self.gating {
                        Gating::Given => *state,
                        Gating::Logits => times(kept * added, x - *state),
                    });
                    *state = times(kept, *state) + added * x;
                },
                |_, _| (),
            );
        }
        self.sequences.sweep(
            Way::Against,
            |sequence| of_finals[sequence].wide(),
            |flow, at| {
                let (kept, added) = self.factors(gates[at]);
                let adjoint = self.sequences.step_back(flow, of_states[at].wide(), kept);
                of_gates[at] = R::of(times(of_gates[at].wide(), adjoint));
                of_x[at] = R::of(times(added, adjoint));
            },
            |sequence, flow| {
                if let Some(grad) = of_initial.get_mut(sequence) {
                    *grad = R::of(flow);
                }
            },
        );
    }
}
