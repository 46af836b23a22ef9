use burn_kindling::{BagMode, Bags, Ids, Segments, embedding_bag, weighted_embedding_bag};
use kindling_catalogue::embedding::oracle;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::case::{Case, Incoming};
use super::run::{Outcome, Run};
use super::{laws, sizes};
use crate::embedding::{MODES, common_size, oracle_mode, skewed};
use crate::harness::Array;

#[derive(Clone, Debug)]
struct Embedding {
    mode: BagMode,
    weighted: bool,
    table: [usize; 2],
    lengths: Vec<usize>,
}

fn cases(modes: &'static [BagMode]) -> impl Strategy<Value = Embedding> {
    let even = (1..=6usize).prop_flat_map(|size| vec(Just(size), 1..=20));
    let lengths = prop_oneof![3 => sizes::lengths(), 1 => even];
    // Past 256 rows, the sort of the ids takes a second pass.
    let rows = prop_oneof![3 => 1..=40usize, 1 => 250..=300usize];
    (
        select(modes),
        any::<bool>(),
        (rows, sizes::width()),
        lengths,
    )
        .prop_map(|(mode, weighted, table, lengths)| Embedding {
            mode,
            weighted,
            table: table.into(),
            lengths: exactly_divisible(lengths, mode),
        })
}

/// A long bag's mean sends one rounded share to a row hundreds of times, and a serial sum of those
/// drifts past the tolerance. Dividing by a power of two rounds nothing.
fn exactly_divisible(mut lengths: Vec<usize>, mode: BagMode) -> Vec<usize> {
    if mode == BagMode::Mean {
        for length in lengths.iter_mut().filter(|length| **length > 12) {
            *length = length.next_power_of_two();
        }
    }
    lengths
}

impl Embedding {
    fn bags(&self) -> oracle::Bags {
        skewed(self.lengths.clone(), self.table[0])
    }
}

impl Case for Embedding {
    fn shapes(&self) -> Vec<Vec<usize>> {
        let weights = self.weighted.then(|| vec![self.lengths.iter().sum()]);
        [self.table.to_vec()].into_iter().chain(weights).collect()
    }

    fn apply(&self, mut run: Run) -> Outcome {
        let ids = Ids::from_slice(&self.bags().ids, self.table[0], &run.device()).unwrap();
        let segments = Segments::from_lengths(&self.lengths, &run.device()).unwrap();
        let bags = common_size(&self.lengths).map_or(Bags::from(&segments), Bags::from);
        let table = run.input();
        let pooled = if self.weighted {
            weighted_embedding_bag(table, &ids, run.input(), bags, self.mode)
        } else {
            embedding_bag(table, &ids, bags, self.mode)
        };
        run.finish(pooled)
    }

    fn oracle(&self, inputs: &[Array], grad: Incoming) -> Outcome {
        let (table, weights) = (&inputs[0], inputs.get(1));
        let (bags, mode) = (self.bags(), oracle_mode(self.mode));
        let value = oracle::embedding_bag(table, weights, &bags, mode);
        let grads =
            oracle::embedding_bag_backward(table, weights, &bags, mode, &grad(&value.shape));
        (value, grads.into())
    }
}

#[test]
fn agree_with_the_oracle() {
    laws::agrees_with_the_oracle(cases(&MODES));
}

#[test]
fn match_finite_differences() {
    laws::matches_finite_differences(cases(&MODES));
}

#[test]
fn linear_ones_have_their_adjoints() {
    laws::has_its_adjoint(cases(&[BagMode::Sum, BagMode::Mean]));
}
