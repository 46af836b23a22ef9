use burn::tensor::DType;
use burn_kindling::{ScanOp, ScanOptions, Segments, gated_recurrence, linear_recurrence, scan};
use kindling_catalogue::scan::oracle;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use super::case::{Case, Incoming};
use super::run::{Outcome, Run};
use super::{laws, sizes};
use crate::harness::{
    self, Array, Course, OPS, along, gate_tolerances, logit_tolerances, tolerances,
};

#[derive(Clone, Copy, Debug)]
enum Op {
    Scan((ScanOp, harness::Op)),
    Recurrence { gated: bool, initial: bool },
}

const SUM: Op = Op::Scan(OPS[0]);

#[derive(Clone, Debug)]
struct Scan {
    op: Op,
    shape: [usize; 3],
    course: Course,
}

fn all_ops() -> impl Strategy<Value = Op> {
    prop_oneof![
        2 => select(&OPS).prop_map(Op::Scan),
        1 => any::<(bool, bool)>().prop_map(|(gated, initial)| Op::Recurrence { gated, initial }),
    ]
}

fn cases(ops: impl Strategy<Value = Op>) -> impl Strategy<Value = Scan> {
    let whole = (sizes::shape(), subsequence(vec![0, 1, 2], 1..=3))
        .prop_map(|(shape, dims)| (shape, along(&dims)));
    let packed = ([1..=4usize, 1..=4, 1..=4], 0..3usize, sizes::lengths()).prop_map(
        |(mut shape, dim, lengths)| {
            shape[dim] = lengths.iter().sum();
            (
                shape,
                Course {
                    lengths: Some(lengths),
                    ..along(&[dim])
                },
            )
        },
    );
    (ops, prop_oneof![whole, packed], any::<(bool, bool)>()).prop_map(
        |(op, (shape, course), (exclusive, reverse))| Scan {
            op,
            shape,
            course: Course {
                exclusive,
                reverse,
                ..course
            },
        },
    )
}

impl Case for Scan {
    fn shapes(&self) -> Vec<Vec<usize>> {
        let shape = self.shape.to_vec();
        let Op::Recurrence { initial, .. } = self.op else {
            return vec![shape];
        };
        let initial = initial.then(|| self.course.initial_shape(&shape));
        [shape.clone(), shape].into_iter().chain(initial).collect()
    }

    fn element(&self, input: usize, sample: f64) -> f64 {
        match self.op {
            Op::Scan((ScanOp::Prod, _)) => harness::tame_factor(sample),
            Op::Recurrence { gated: false, .. } if input == 0 => sample / 4.0,
            _ => sample,
        }
    }

    fn apply(&self, mut run: Run) -> Outcome {
        let mut options = ScanOptions::dims(self.course.dims.clone())
            .with_exclusive(self.course.exclusive)
            .with_reverse(self.course.reverse);
        if let Some(lengths) = &self.course.lengths {
            options =
                options.with_segments(&Segments::from_lengths(lengths, &run.device()).unwrap());
        }
        let x = run.input::<3>();
        let result = match self.op {
            Op::Scan((op, _)) => scan(x, op, options),
            Op::Recurrence { gated, initial } => {
                let recur = if gated {
                    gated_recurrence
                } else {
                    linear_recurrence
                };
                recur(x, run.input(), initial.then(|| run.input()), options)
            }
        };
        run.finish(result)
    }

    fn oracle(&self, inputs: &[Array], grad: Incoming) -> Outcome {
        let (course, grad) = (&self.course, &grad(&self.shape));
        match self.op {
            Op::Scan((_, op)) => {
                let (value, of_x) = oracle::scan(&inputs[0], op, course, grad);
                (value, vec![of_x])
            }
            Op::Recurrence { gated, .. } => {
                let recur = if gated {
                    oracle::gated_recurrence
                } else {
                    oracle::recurrence
                };
                let zeros = Array::full(&course.initial_shape(&self.shape), 0.0);
                let initial = inputs.get(2).unwrap_or(&zeros);
                let (value, grads) = recur([&inputs[0], &inputs[1], initial], course, grad);
                (value, grads.into())
            }
        }
    }

    fn gradient_tolerances(&self, input: usize, dtype: DType, expected: &Array) -> (f64, f64) {
        match self.op {
            Op::Recurrence { gated: true, .. } if input == 0 => logit_tolerances(dtype, expected),
            Op::Recurrence { .. } if input == 0 => gate_tolerances(dtype, expected),
            _ => tolerances(dtype, expected),
        }
    }

    fn adjoint(&self) -> Option<Self> {
        let mut reversed = self.clone();
        reversed.course.reverse ^= true;
        matches!(self.op, Op::Scan((ScanOp::Sum, _))).then_some(reversed)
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
    laws::has_its_adjoint(cases(Just(SUM)));
}
