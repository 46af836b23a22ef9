//! Scans, each as a serial loop over one sequence at a time.

use burn_kindling::ScanOp;
use serde::{Deserialize, Serialize};

use crate::Array;
use crate::ragged::oracle::spans;

fn identity(op: ScanOp) -> f64 {
    match op {
        ScanOp::Sum => 0.0,
        ScanOp::Prod => 1.0,
        ScanOp::Max | ScanOp::LogSumExp => f64::NEG_INFINITY,
        ScanOp::Min => f64::INFINITY,
    }
}

/// The next result, and its slopes with respect to the one before and to `x`.
fn step(op: ScanOp, before: f64, x: f64, first: bool) -> (f64, f64, f64) {
    let choose = |beats: bool| {
        let wins = first || (!before.is_nan() && (x.is_nan() || beats));
        if wins {
            (x, 0.0, 1.0)
        } else {
            (before, 1.0, 0.0)
        }
    };
    match op {
        ScanOp::Sum => (before + x, 1.0, 1.0),
        ScanOp::Prod => (before * x, x, before),
        ScanOp::Max => choose(x > before),
        ScanOp::Min => choose(x < before),
        ScanOp::LogSumExp if x == f64::NEG_INFINITY => (before, 1.0, 0.0),
        ScanOp::LogSumExp => {
            let after = before.max(x) + (-(before - x).abs()).exp().ln_1p();
            (after, (before - after).exp(), (x - after).exp())
        }
    }
}

/// Where and how a scan runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Traversal {
    /// In rising order.
    pub dims: Vec<usize>,
    /// Whether each result leaves its own element out.
    pub exclusive: bool,
    /// Whether the scan runs backwards.
    pub reverse: bool,
    /// The lengths of the segments, if there are any.
    pub lengths: Option<Vec<usize>>,
}

impl Traversal {
    /// Forwards along `dims`, inclusive, with no segments.
    pub fn along(dims: &[usize]) -> Self {
        let dims = dims.to_vec();
        Self {
            dims,
            ..Self::default()
        }
    }

    /// The same, starting afresh in each segment.
    pub fn in_segments(self, lengths: &[usize]) -> Self {
        let lengths = Some(lengths.to_vec());
        Self { lengths, ..self }
    }

    /// The same, with each result leaving its own element out.
    pub fn exclusive(self) -> Self {
        Self {
            exclusive: true,
            ..self
        }
    }

    /// The same, in the other direction.
    pub fn reversed(self) -> Self {
        Self {
            reverse: !self.reverse,
            ..self
        }
    }

    /// The shape of a recurrence's initial state, for inputs of `shape`.
    pub fn initial_shape(&self, shape: &[usize]) -> Vec<usize> {
        let mut shape = shape.to_vec();
        for &dim in &self.dims {
            shape[dim] = self.lengths.as_ref().map_or(1, Vec::len);
        }
        shape
    }

    /// For each element of the initial state, the positions of its sequence in scanning order.
    fn sequences(&self, x: &Array) -> Vec<Vec<usize>> {
        let initial = Array::full(&self.initial_shape(&x.shape), 0.0);
        let spans = spans(self.lengths.as_deref().unwrap_or(&[usize::MAX]));
        let mut sequences = vec![Vec::new(); initial.data.len()];
        for position in 0..x.data.len() {
            let mut coordinates = x.coordinates(position);
            for &dim in &self.dims {
                coordinates[dim] = spans.partition_point(|span| span.end <= coordinates[dim]);
            }
            sequences[initial.position(&coordinates)].push(position);
        }
        if self.reverse {
            sequences.iter_mut().for_each(|sequence| sequence.reverse());
        }
        sequences
    }

    /// Steps through one sequence from `state`, then back. Gives the gradient of that first state.
    /// `step` is as [`step`], by position; `visit` gets a position, its result, the state
    /// before it, its slope, and the gradient of the state after it.
    fn sweep(
        &self,
        sequence: &[usize],
        mut state: f64,
        grad: &Array,
        step: impl Fn(f64, usize) -> (f64, f64, f64),
        mut visit: impl FnMut(usize, [f64; 4]),
    ) -> f64 {
        let mut steps = Vec::new();
        for &position in sequence {
            let (after, carried, own) = step(state, position);
            steps.push((position, state, after, carried, own));
            state = after;
        }
        let mut flow = 0.0;
        for (position, before, after, carried, own) in steps.into_iter().rev() {
            let (late, early) = if self.exclusive {
                (0.0, grad.data[position])
            } else {
                (grad.data[position], 0.0)
            };
            flow += late;
            visit(
                position,
                [
                    if self.exclusive { before } else { after },
                    before,
                    own,
                    flow,
                ],
            );
            flow = carried * flow + early;
        }
        flow
    }
}

/// A scan's result, and the gradient of `x`.
pub fn scan(x: &Array, op: ScanOp, traversal: &Traversal, grad: &Array) -> (Array, Array) {
    let (mut value, mut x_grad) = (x.clone(), x.clone());
    for sequence in traversal.sequences(x) {
        let step = |before, position| step(op, before, x.data[position], position == sequence[0]);
        traversal.sweep(
            &sequence,
            identity(op),
            grad,
            step,
            |position, [result, _, slope, flow]| {
                (value.data[position], x_grad.data[position]) = (result, slope * flow);
            },
        );
    }
    (value, x_grad)
}

/// A linear recurrence's result, and the gradients of its gates, inputs and initial state.
pub fn recurrence(
    [gates, inputs, initial]: [&Array; 3],
    traversal: &Traversal,
    grad: &Array,
) -> (Array, [Array; 3]) {
    let (mut value, mut of_gates, mut of_inputs) = (gates.clone(), gates.clone(), gates.clone());
    let mut of_initial = initial.clone();
    for (index, sequence) in traversal.sequences(gates).iter().enumerate() {
        let step = |before: f64, at: usize| {
            (
                gates.data[at] * before + inputs.data[at],
                gates.data[at],
                1.0,
            )
        };
        of_initial.data[index] = traversal.sweep(
            sequence,
            initial.data[index],
            grad,
            step,
            |at, [result, before, _, flow]| {
                (value.data[at], of_gates.data[at], of_inputs.data[at]) =
                    (result, before * flow, flow);
            },
        );
    }
    (value, [of_gates, of_inputs, of_initial])
}

/// As [`recurrence`], for `h = (1 - z) * h + z * input`, where `z` is the sigmoid of a logit.
pub fn gated_recurrence(
    [logits, inputs, initial]: [&Array; 3],
    traversal: &Traversal,
    grad: &Array,
) -> (Array, [Array; 3]) {
    let [z, gates] = [-1.0, 1.0].map(|sign| logits.map(|logit| 1.0 / (1.0 + (sign * logit).exp())));
    let each = |f: &dyn Fn(usize) -> f64| Array::from_fn(&logits.shape, f);
    let terms = each(&|i| z.data[i] * inputs.data[i]);
    let (states, [of_gates, of_terms, of_initial]) =
        recurrence([&gates, &terms, initial], traversal, grad);
    let of_z = each(&|i| of_terms.data[i] * inputs.data[i] - of_gates.data[i]);
    let of_logits = each(&|i| of_z.data[i] * z.data[i] * gates.data[i]);
    (
        states,
        [
            of_logits,
            each(&|i| of_terms.data[i] * z.data[i]),
            of_initial,
        ],
    )
}

/// Either of [`recurrence`] and [`gated_recurrence`].
pub type Recurrence = fn([&Array; 3], &Traversal, &Array) -> (Array, [Array; 3]);

/// A recurrence's states and final states, and the gradients of its three tensors, given those of
/// both results. A final state is the last of the inclusive states, or else the initial one.
pub fn with_state(
    recur: Recurrence,
    tensors @ [gates, _, initial]: [&Array; 3],
    traversal: &Traversal,
    [grad, of_finals]: [&Array; 2],
) -> ([Array; 2], [Array; 3]) {
    let (states, mut grads) = recur(tensors, traversal, grad);
    let sequences = traversal.sequences(gates);
    let mut of_last = gates.map(|_| 0.0);
    for (sequence, &grad) in sequences.iter().zip(&of_finals.data) {
        if let Some(&last) = sequence.last() {
            of_last.data[last] = grad;
        }
    }
    let inclusive = Traversal {
        exclusive: false,
        ..traversal.clone()
    };
    let (after, from_finals) = recur(tensors, &inclusive, &of_last);
    for (sum, term) in grads.iter_mut().zip(&from_finals) {
        *sum = Array::from_fn(&term.shape, |i| sum.data[i] + term.data[i]);
    }
    let finals = Array::from_fn(&initial.shape, |i| match sequences[i].last() {
        Some(&last) => after.data[last],
        None => {
            grads[2].data[i] += of_finals.data[i];
            initial.data[i]
        }
    });
    ([states, finals], grads)
}
