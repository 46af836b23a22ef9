//! A user's scan as serial loops, for backends without CubeCL. The state is carried in f64.

use std::array;

use kindling_kernels::scan::custom::{Formula, Formulas};

use crate::backend::direct::{Backward, Loops, Real};
use crate::scan::stock::{Sequences, Way};

/// Takes a tensor whose first dim is the `N` parts of a state.
pub(super) struct CustomScan<const N: usize> {
    pub formulas: Formulas,
    pub sequences: Sequences,
}

type State<const N: usize> = [f64; N];

fn read<R: Real, const N: usize>(tensor: &[R], at: usize) -> State<N> {
    array::from_fn(|part| tensor[part * (tensor.len() / N) + at].wide())
}

fn write<R: Real, const N: usize>(tensor: &mut [R], at: usize, state: State<N>) {
    let pitch = tensor.len() / N;
    (0..N).for_each(|part| tensor[part * pitch + at] = R::of(state[part]));
}

/// The `M` states that `formula` gives. `room` is for its steps.
fn evaluate<const N: usize, const M: usize>(
    formula: &Formula,
    states: &[State<N>],
    room: &mut Vec<f64>,
) -> [State<N>; M] {
    let mut results = [[0.0; N]; M];
    formula.evaluate(states.as_flattened(), room, results.as_flattened_mut());
    results
}

impl<const N: usize> CustomScan<N> {
    /// Calls `visit` with each place, the state before it unless it is the first, and that after it.
    fn sweep<R: Real>(&self, x: &[R], mut visit: impl FnMut(usize, Option<State<N>>, State<N>)) {
        let room = &mut Vec::new();
        self.sequences
            .sweep_from(Way::WithTheScan, None, |state, at| {
                let element = read(x, at);
                let [after] = match *state {
                    Some(before) => evaluate(&self.formulas.combine, &[before, element], room),
                    None => [element],
                };
                visit(at, state.replace(after), after);
            });
    }
}

impl<const N: usize> Loops<1> for CustomScan<N> {
    type Saved = ();

    fn forward<R: Real>(&self, [x]: [&[R]; 1], [y]: [&mut [R]; 1]) {
        let [identity] = evaluate(&self.formulas.identity, &[], &mut Vec::new());
        self.sweep(x, |at, before, after| {
            write(
                y,
                at,
                self.sequences.result(before.unwrap_or(identity), after),
            );
        });
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, (), 1>, [of_x]: [&mut [R]; 1]) {
        let ([x], [grad], room) = (pass.inputs, pass.grads, &mut Vec::new());
        let mut priors = vec![None; x.len() / N];
        self.sweep(x, |at, before, _| priors[at] = before);
        let sum =
            |a: State<N>, b: State<N>| -> State<N> { array::from_fn(|part| a[part] + b[part]) };
        self.sequences
            .sweep_from(Way::Against, [0.0; N], |flow, at| {
                let (grad, zeros) = (read(grad, at), [0.0; N]);
                let (early, late) = self.sequences.result((grad, zeros), (zeros, grad));
                let adjoint = sum(*flow, late);
                let [of_prior, of_element] = match priors[at] {
                    Some(prior) => evaluate(
                        &self.formulas.derivative,
                        &[prior, read(x, at), adjoint],
                        room,
                    ),
                    None => [zeros, adjoint],
                };
                write(of_x, at, of_element);
                *flow = sum(of_prior, early);
            });
    }
}
