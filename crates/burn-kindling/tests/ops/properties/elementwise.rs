use burn::tensor::Tensor;
use burn_kindling::BinaryOp::{self, *};
use burn_kindling::{Condition, bias, pairwise, pairwise_scalar, scale, scale_bias};
use kindling_catalogue::elementwise::oracle;
use proptest::prelude::*;
use proptest::sample::select;

use super::case::{Case, Incoming};
use super::run::{Outcome, Run};
use super::{laws, sizes};
use crate::harness::Array;

/// Ops that every device has in every type, and that are defined everywhere. The tests of the
/// table cover the rest, which share their kernels.
const BINARY: &[BinaryOp] = &[
    Add,
    Sub,
    Mul,
    ReverseSub,
    Max,
    Min,
    AbsMax,
    AbsMin,
    Copy,
    SquaredDiff,
    Lt,
    LeakyRelu,
    Clip,
    Axpy { alpha: -1.5 },
    SetIf(Condition::Gt(1.0)),
];

#[derive(Clone, Copy, Debug)]
enum Op {
    /// The parameters span `rank` dims from `dim`.
    PerChannel {
        op: PerChannel,
        dim: usize,
        rank: usize,
    },
    /// Each operand has size 1 in the dims that `broadcast` marks for it.
    Pairwise {
        op: BinaryOp,
        then: Option<BinaryOp>,
        broadcast: [[bool; 3]; 2],
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum PerChannel {
    Scale,
    Bias,
    ScaleBias,
}

const SCALAR: f64 = 0.5;

#[derive(Clone, Debug)]
struct Elementwise {
    op: Op,
    shape: [usize; 3],
}

fn per_channel(ops: &'static [PerChannel]) -> impl Strategy<Value = Op> {
    (select(ops), 0..3usize, 1..=2usize).prop_map(|(op, dim, rank)| Op::PerChannel {
        op,
        dim,
        rank: rank.min(3 - dim),
    })
}

fn all_ops() -> impl Strategy<Value = Op> {
    let marks = [[proptest::bool::weighted(0.3); 3]; 2];
    prop_oneof![
        per_channel(&[PerChannel::Scale, PerChannel::Bias, PerChannel::ScaleBias]),
        (select(BINARY), proptest::option::of(select(BINARY)), marks).prop_map(
            |(op, then, broadcast)| Op::Pairwise {
                op,
                then,
                broadcast
            }
        ),
    ]
}

fn cases(ops: impl Strategy<Value = Op>) -> impl Strategy<Value = Elementwise> {
    (ops, sizes::shape()).prop_map(|(op, shape)| Elementwise { op, shape })
}

impl PerChannel {
    fn apply<const P: usize>(self, run: &mut Run, dim: usize) -> Tensor<3> {
        let (x, first) = (run.input(), run.input::<P>());
        match self {
            Self::Scale => scale(x, first, dim),
            Self::Bias => bias(x, first, dim),
            Self::ScaleBias => scale_bias(x, first, run.input(), dim),
        }
    }
}

impl Elementwise {
    /// The shape, with 1 for each dim that is `shared`.
    fn narrowed(&self, shared: impl Fn(usize) -> bool) -> Vec<usize> {
        (0..3)
            .map(|dim| if shared(dim) { 1 } else { self.shape[dim] })
            .collect()
    }
}

impl Case for Elementwise {
    fn shapes(&self) -> Vec<Vec<usize>> {
        match self.op {
            Op::PerChannel { op, dim, rank } => {
                let mut shapes = vec![self.shape.to_vec()];
                let count = if op == PerChannel::ScaleBias { 3 } else { 2 };
                shapes.resize(count, self.shape[dim..dim + rank].to_vec());
                shapes
            }
            Op::Pairwise { broadcast, .. } => broadcast
                .map(|marks| self.narrowed(|dim| marks[dim]))
                .into(),
        }
    }

    fn apply(&self, mut run: Run) -> Outcome {
        let result = match self.op {
            Op::PerChannel { op, dim, rank: 1 } => op.apply::<1>(&mut run, dim),
            Op::PerChannel { op, dim, .. } => op.apply::<2>(&mut run, dim),
            Op::Pairwise { op, then, .. } => match then {
                Some(then) => pairwise_scalar(run.input(), run.input(), op, then, SCALAR),
                None => pairwise(run.input(), run.input(), op),
            },
        };
        run.finish(result)
    }

    fn oracle(&self, inputs: &[Array], grad: Incoming) -> Outcome {
        let mut operands = inputs.to_vec();
        let (op, then, shape) = match self.op {
            Op::PerChannel { op, dim, rank } => {
                for parameter in &mut operands[1..] {
                    parameter.shape = self.narrowed(|other| !(dim..dim + rank).contains(&other));
                }
                let op = if op == PerChannel::Bias { Add } else { Mul };
                (op, None, self.shape.to_vec())
            }
            Op::Pairwise {
                op,
                then,
                broadcast: [x, y],
            } => (op, then, self.narrowed(|dim| x[dim] && y[dim])),
        };
        operands.resize(3, Array::full(&[1; 3], 0.0));
        let (operands, then) = (
            std::array::from_fn(|i| &operands[i]),
            then.map(|then| (then, SCALAR)),
        );
        let (value, grads) = oracle::formula(operands, op, then, &grad(&shape));
        let reshaped = |(grad, input): (Array, &Array)| Array::new(&input.shape, grad.data);
        (value, grads.into_iter().zip(inputs).map(reshaped).collect())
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
    laws::has_its_adjoint(cases(per_channel(&[PerChannel::Scale])));
}
