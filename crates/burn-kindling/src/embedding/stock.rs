//! Bags of embeddings, as direct loops for backends without CubeCL.

use std::ops::Range;

use burn::tensor::Tensor;
use kindling_kernels::embedding::BagMode;

use super::backend::BagSpec;
use super::bags::Bags;
use super::ids::Ids;
use crate::Segments;
use crate::backend::direct::{self, Backward, Loops, Real};
use crate::check::{read, require};
use crate::stock::{check_scratch, working_size};

#[track_caller]
pub(super) fn embedding_bag(
    op: &str,
    table: Tensor<2>,
    ids: &Ids,
    weights: Option<Tensor<1>>,
    bags: Bags,
    count: usize,
    spec: BagSpec,
) -> Tensor<2> {
    let ([rows, width], float) = (table.dims(), working_size(table.dtype()));
    check_scratch(
        op,
        &[
            (2 * float, rows * width),
            (2 * float + size_of::<u32>(), count * width),
            (2 * float + 2 * size_of::<i32>(), ids.len()),
            (size_of::<f64>(), width),
        ],
    );
    let data = require(op, read(ids.to_tensor()));
    let lookups = Lookups {
        ids: data.iter::<i32>().map(|id| id as u32).collect(),
        bags: match bags {
            Bags::OfSize(size) => Sizes::Equal(size),
            Bags::Ragged(segments) => Sizes::Ragged(Box::new(segments.clone())),
        },
        width,
        weighted: weights.is_some(),
        spec,
    };
    direct::run(
        op,
        lookups,
        [table.into(), weights.into()],
        ([count, width], spec.dtype),
    )
}

enum Sizes {
    Equal(usize),
    Ragged(Box<Segments>),
}

struct Lookups {
    ids: Vec<u32>,
    bags: Sizes,
    width: usize,
    weighted: bool,
    spec: BagSpec,
}

/// In place of a winner's position, where a bag has none.
const NO_WINNER: u32 = u32::MAX;

impl Lookups {
    /// Each bag's positions among the ids, and its elements in the result.
    fn bags(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let spans: Box<dyn Iterator<Item = Range<usize>>> = match &self.bags {
            &Sizes::Equal(size) => Box::new(
                (0..self.ids.len())
                    .step_by(size)
                    .map(move |at| at..at + size),
            ),
            Sizes::Ragged(segments) => Box::new(segments.spans()),
        };
        spans.enumerate().map(|(bag, span)| (span, self.row(bag)))
    }

    fn row(&self, row: usize) -> Range<usize> {
        row * self.width..(row + 1) * self.width
    }

    /// The positions in `span` that are not padding.
    fn kept(&self, span: Range<usize>) -> impl Iterator<Item = usize> {
        span.filter(|&position| Some(self.ids[position] as usize) != self.spec.padding_id)
    }

    /// The elements of the table that the id at `position` names, and its weight.
    fn lookup<R: Real>(&self, position: usize, weights: &[R]) -> (Range<usize>, R) {
        let weight = weights.get(position).copied().unwrap_or(R::one());
        (self.row(self.ids[position] as usize), weight)
    }

    /// What each id in `span` counts for.
    fn share(&self, span: Range<usize>) -> f64 {
        match self.spec.mode {
            BagMode::Mean => 1.0 / self.kept(span).count().max(1) as f64,
            _ => 1.0,
        }
    }

    fn sum<R: Real>(&self, table: &[R], weights: &[R], y: &mut [R]) {
        let mut sums = vec![0.0; self.width];
        for (span, pooled) in self.bags() {
            for position in self.kept(span.clone()) {
                let (row, weight) = self.lookup(position, weights);
                for (sum, &value) in sums.iter_mut().zip(&table[row]) {
                    *sum += (value * weight).wide();
                }
            }
            let share = self.share(span);
            for (pooled, sum) in y[pooled].iter_mut().zip(&mut sums) {
                *pooled = R::of(std::mem::take(sum) * share);
            }
        }
    }

    fn find_winners<R: Real>(&self, table: &[R], weights: &[R], y: &mut [R]) -> Vec<u32> {
        let mut positions = vec![NO_WINNER; y.len()];
        for (span, pooled) in self.bags() {
            let (winners, places) = (&mut y[pooled.clone()], &mut positions[pooled]);
            for position in self.kept(span) {
                let (row, weight) = self.lookup(position, weights);
                for ((winner, place), &value) in
                    winners.iter_mut().zip(&mut *places).zip(&table[row])
                {
                    let value = value * weight;
                    let stays = (*place != NO_WINNER) & ((*winner >= value) | winner.is_nan());
                    *winner = if stays { *winner } else { value };
                    *place = if stays { *place } else { position as u32 };
                }
            }
        }
        positions
    }
}

impl Loops<2> for Lookups {
    type Saved = Vec<u32>;

    fn reads_inputs(&self) -> [bool; 2] {
        [self.weighted; 2]
    }

    fn forward<R: Real>(&self, [table, weights]: [&[R]; 2], [y]: [&mut [R]; 1]) -> Vec<u32> {
        if self.spec.mode == BagMode::Max {
            return self.find_winners(table, weights, y);
        }
        self.sum(table, weights, y);
        Vec::new()
    }

    fn backward<R: Real>(
        &self,
        pass: Backward<'_, R, Vec<u32>, 2>,
        [d_table, d_weights]: [&mut [R]; 2],
    ) {
        let ([table, weights], [dy]) = (pass.inputs, pass.grads);
        let mut shares = vec![R::zero(); self.width];
        for (span, pooled) in self.bags() {
            let (dy, share) = (&dy[pooled.clone()], R::of(self.share(span.clone())));
            for (slot, &grad) in shares.iter_mut().zip(dy) {
                *slot = grad * share;
            }
            for position in self.kept(span) {
                if self.spec.mode == BagMode::Max {
                    for ((slot, &grad), &place) in
                        shares.iter_mut().zip(dy).zip(&pass.saved[pooled.clone()])
                    {
                        *slot = if place as usize == position {
                            grad
                        } else {
                            R::zero()
                        };
                    }
                }
                let (row, weight) = self.lookup(position, weights);
                if pass.wanted[1] {
                    let products = table[row.clone()].iter().zip(&shares);
                    d_weights[position] = R::of(
                        products
                            .map(|(&value, &share)| (value * share).wide())
                            .sum(),
                    );
                }
                for (sum, &share) in d_table[row].iter_mut().zip(&shares) {
                    *sum += share * weight;
                }
            }
        }
    }
}
