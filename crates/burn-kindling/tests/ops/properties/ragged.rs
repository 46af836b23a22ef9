use burn_kindling::*;
use kindling_catalogue::ragged::oracle;
use proptest::prelude::*;
use proptest::sample::select;

use super::case::{Case, Incoming};
use super::run::{Outcome, Run};
use super::{laws, sizes};
use crate::harness::Array;

#[derive(Clone, Copy, Debug)]
enum Op {
    Seq2col {
        window: usize,
    },
    Sum,
    Mean,
    Broadcast,
    First,
    Last,
    /// To `spare` rows more than the longest segment has.
    Pad {
        spare: usize,
        value: f64,
    },
    Unpad {
        spare: usize,
    },
    Max,
    Min,
    Softmax,
}

#[derive(Clone, Debug)]
struct Ragged {
    op: Op,
    lengths: Vec<usize>,
    width: usize,
}

fn linear_ops() -> impl Strategy<Value = Op> {
    prop_oneof![
        2 => (0..=3usize).prop_map(|window| Op::Seq2col { window }),
        5 => select(&[Op::Sum, Op::Mean, Op::Broadcast, Op::First, Op::Last]),
        1 => (0..=3usize).prop_map(|spare| Op::Pad { spare, value: 0.0 }),
        1 => (0..=3usize).prop_map(|spare| Op::Unpad { spare }),
    ]
}

fn all_ops() -> impl Strategy<Value = Op> {
    prop_oneof![
        7 => linear_ops(),
        4 => select(&[Op::Max, Op::Min, Op::Softmax]),
        1 => (0..=3usize).prop_map(|spare| Op::Pad { spare, value: -1.5 }),
    ]
}

fn cases(ops: impl Strategy<Value = Op>) -> impl Strategy<Value = Ragged> {
    (ops, sizes::lengths(), sizes::width()).prop_map(|(op, lengths, width)| Ragged {
        op,
        lengths,
        width,
    })
}

impl Ragged {
    fn padded_length(&self, spare: usize) -> usize {
        self.lengths.iter().max().unwrap_or(&0) + spare
    }
}

impl Case for Ragged {
    fn shapes(&self) -> Vec<Vec<usize>> {
        let (count, width) = (self.lengths.len(), self.width);
        vec![match self.op {
            Op::Broadcast => vec![count, width],
            Op::Unpad { spare } => vec![count, self.padded_length(spare), width],
            _ => vec![self.lengths.iter().sum(), width],
        }]
    }

    fn apply(&self, mut run: Run) -> Outcome {
        let segments = &Segments::from_lengths(&self.lengths, &run.device()).unwrap();
        let result = match self.op {
            Op::Seq2col { window } => seq2col(run.input(), segments, window),
            Op::Sum => segment_sum(run.input(), segments),
            Op::Mean => segment_mean(run.input(), segments),
            Op::Broadcast => segment_broadcast(run.input(), segments),
            Op::First => segment_first(run.input(), segments),
            Op::Last => segment_last(run.input(), segments),
            Op::Pad { spare, value } => {
                let options = PadOptions::new().with_length(self.padded_length(spare));
                let batch = pad(run.input(), segments, options.with_value(value));
                return run.finish(batch);
            }
            Op::Unpad { .. } => unpad(run.input(), segments),
            Op::Max => segment_max(run.input(), segments),
            Op::Min => segment_min(run.input(), segments),
            Op::Softmax => segment_softmax(run.input(), segments),
        };
        run.finish(result)
    }

    fn oracle(&self, inputs: &[Array], grad: Incoming) -> Outcome {
        let (x, lengths) = (&inputs[0], &self.lengths[..]);
        let value = match self.op {
            Op::Seq2col { window } => oracle::seq2col(x, lengths, window),
            Op::Sum => oracle::sum(x, lengths),
            Op::Mean => oracle::mean(x, lengths),
            Op::Broadcast => oracle::broadcast(x, lengths),
            Op::First => oracle::first(x, lengths),
            Op::Last => oracle::last(x, lengths),
            Op::Pad { spare, value } => oracle::pad(x, lengths, self.padded_length(spare), value),
            Op::Unpad { .. } => oracle::unpad(x, lengths),
            Op::Max => oracle::max(x, lengths).0,
            Op::Min => oracle::min(x, lengths).0,
            Op::Softmax => oracle::softmax(x, lengths),
        };
        let grad = &grad(&value.shape);
        let of_x = match self.op {
            Op::Seq2col { window } => oracle::seq2col_backward(lengths, window, grad),
            Op::Sum => oracle::sum_backward(lengths, grad),
            Op::Mean => oracle::mean_backward(lengths, grad),
            Op::Broadcast => oracle::sum(grad, lengths),
            Op::First => oracle::first_backward(lengths, grad),
            Op::Last => oracle::last_backward(lengths, grad),
            Op::Pad { .. } => oracle::unpad(grad, lengths),
            Op::Unpad { spare } => oracle::pad(grad, lengths, self.padded_length(spare), 0.0),
            Op::Max => oracle::max_backward(x, lengths, grad),
            Op::Min => oracle::min_backward(x, lengths, grad),
            Op::Softmax => oracle::softmax_backward(x, lengths, grad),
        };
        (value, vec![of_x])
    }

    fn adjoint(&self) -> Option<Self> {
        let op = match self.op {
            Op::Sum => Op::Broadcast,
            Op::Broadcast => Op::Sum,
            Op::Pad { spare, .. } => Op::Unpad { spare },
            Op::Unpad { spare } => Op::Pad { spare, value: 0.0 },
            _ => return None,
        };
        Some(Self { op, ..self.clone() })
    }
}

#[test]
fn agree_with_the_oracle() {
    laws::agrees_with_the_oracle(cases(all_ops()));
}

#[test]
fn match_finite_differences() {
    laws::matches_finite_differences(cases(all_ops()));
}

#[test]
fn linear_ones_have_their_adjoints() {
    laws::has_its_adjoint(cases(linear_ops()));
}
