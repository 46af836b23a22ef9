use burn_kindling::{maxout, mish_with_threshold};
use kindling_catalogue::activation::oracle;
use proptest::prelude::*;
use proptest::sample::select;

use super::case::{Case, Incoming};
use super::run::{Outcome, Run};
use super::{laws, sizes};
use crate::harness::Array;

#[derive(Clone, Copy, Debug)]
enum Op {
    Maxout { pieces: usize },
    Mish { threshold: f64 },
}

#[derive(Clone, Debug)]
struct Activation {
    op: Op,
    /// The result's.
    shape: [usize; 3],
}

fn cases() -> impl Strategy<Value = Activation> {
    let op = prop_oneof![
        (1..=5usize).prop_map(|pieces| Op::Maxout { pieces }),
        select(&[20.0, 1.5, 0.0]).prop_map(|threshold| Op::Mish { threshold }),
    ];
    (op, sizes::shape()).prop_map(|(op, shape)| Activation { op, shape })
}

impl Case for Activation {
    fn shapes(&self) -> Vec<Vec<usize>> {
        let mut shape = self.shape.to_vec();
        if let Op::Maxout { pieces } = self.op {
            shape[2] *= pieces;
        }
        vec![shape]
    }

    fn apply(&self, mut run: Run) -> Outcome {
        let x = run.input::<3>();
        run.finish(match self.op {
            Op::Maxout { pieces } => maxout(x, pieces),
            Op::Mish { threshold } => mish_with_threshold(x, threshold),
        })
    }

    fn oracle(&self, inputs: &[Array], grad: Incoming) -> Outcome {
        let (x, grad) = (&inputs[0], &grad(&self.shape));
        match self.op {
            Op::Maxout { pieces } => (
                oracle::maxout(x, pieces).0,
                vec![oracle::maxout_backward(x, pieces, grad)],
            ),
            Op::Mish { threshold } => (
                oracle::mish(x, threshold),
                vec![oracle::mish_backward(x, threshold, grad)],
            ),
        }
    }
}

#[test]
fn agree_with_the_oracle() {
    laws::agrees_with_the_oracle(cases());
}

#[test]
fn match_finite_differences() {
    laws::matches_finite_differences(cases());
}
