//! Windows, pooling and broadcasting, as direct loops for backends without CubeCL.

use std::ops::Range;
use std::sync::Arc;

use burn::tensor::{DType, Int, Tensor, TensorData};
use kindling_kernels::ragged::{Pooling, Reach};

use super::Segments;
use crate::backend::direct::{self, Backward, Loops, Real, add};
use crate::stock::{check_scratch, working_size};

/// The elements of each segment, in a matrix whose rows have `width`. There are none to visit if
/// that is 0.
pub(super) fn blocks(segments: &Segments, width: usize) -> impl Iterator<Item = Range<usize>> {
    let spans = segments.spans().take_while(move |_| width > 0);
    spans.map(move |span| span.start * width..span.end * width)
}

#[track_caller]
pub(super) fn seq2col(op: &str, x: Tensor<2>, segments: &Segments, reach: Reach) -> Tensor<2> {
    let ([rows, width], dtype) = (x.dims(), x.dtype());
    let windows = Windows {
        segments: segments.clone(),
        width,
        reach,
    };
    direct::run(
        op,
        windows,
        [x.into()],
        ([rows, reach.slots() * width], dtype),
    )
}

pub(crate) struct Windows {
    pub segments: Segments,
    pub width: usize,
    pub reach: Reach,
}

impl Windows {
    /// For each row, the elements of `x` that its window holds, and where they start in the result.
    pub fn runs(&self) -> impl Iterator<Item = (Range<usize>, usize)> {
        let (width, reach) = (self.width, self.reach);
        let spans = self.segments.spans().take_while(move |_| width > 0);
        spans.flat_map(move |span| {
            span.clone().map(move |row| {
                let before = reach.before.min(row - span.start);
                let end = row + 1 + reach.after.min(span.end - row - 1);
                let slot = row * reach.slots() + reach.before - before;
                ((row - before) * width..end * width, slot * width)
            })
        })
    }
}

impl Loops<1> for Windows {
    type Saved = ();

    fn reads_inputs(&self) -> [bool; 1] {
        [false]
    }

    fn forward<R: Real>(&self, [x]: [&[R]; 1], [y]: [&mut [R]; 1]) {
        for (run, at) in self.runs() {
            y[at..at + run.len()].copy_from_slice(&x[run]);
        }
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, (), 1>, [dx]: [&mut [R]; 1]) {
        for (run, at) in self.runs() {
            add(&mut dx[run], &pass.grads[0][at..]);
        }
    }
}

/// The pooled rows, and for maxima or minima each one's position in its segment.
#[track_caller]
pub(super) fn pool(
    op: &str,
    x: Tensor<2>,
    segments: &Segments,
    pooling: Pooling,
) -> (Tensor<2>, Arc<Vec<u32>>) {
    let ([_, width], dtype) = (x.dims(), x.dtype());
    let (shape, float) = ([segments.len(), width], working_size(dtype));
    check_scratch(
        op,
        &[
            (2 * float, x.shape().num_elements()),
            (
                2 * float + size_of::<u32>() + 2 * size_of::<i64>(),
                shape[0] * width,
            ),
            (size_of::<f64>(), width),
        ],
    );
    let pool = Pool {
        segments: segments.clone(),
        width,
        pooling,
    };
    direct::run_saving(op, pool, [x.into()], (shape, dtype))
}

/// The `positions` that [`pool`] gave, with -1 for an empty segment.
pub(super) fn winners(
    positions: &[u32],
    segments: &Segments,
    width: usize,
    dtype: DType,
) -> Tensor<2, Int> {
    let mut values = Vec::with_capacity(positions.len());
    for (row, &len) in positions.chunks_exact(width.max(1)).zip(segments.lengths()) {
        values.extend(
            row.iter()
                .map(|&position| i64::from(position) - i64::from(len == 0)),
        );
    }
    let data = TensorData::new(values, [segments.len(), width]);
    Tensor::from_data(data, (&segments.device(), dtype))
}

struct Pool {
    segments: Segments,
    width: usize,
    pooling: Pooling,
}

impl Pool {
    /// What each row of `block` counts for.
    fn share(&self, block: &Range<usize>) -> f64 {
        match self.pooling {
            Pooling::Mean => 1.0 / (block.len() / self.width).max(1) as f64,
            _ => 1.0,
        }
    }

    fn sum<R: Real>(&self, x: &[R], y: &mut [R]) {
        let mut sums = vec![0.0; self.width];
        for (block, pooled) in blocks(&self.segments, self.width).zip(rows_mut(y, self.width)) {
            let share = self.share(&block);
            for row in x[block].chunks_exact(self.width) {
                for (sum, value) in sums.iter_mut().zip(row) {
                    *sum += value.wide();
                }
            }
            for (pooled, sum) in pooled.iter_mut().zip(&mut sums) {
                *pooled = R::of(std::mem::take(sum) * share);
            }
        }
    }

    fn spread<R: Real>(&self, pooled: &[R], y: &mut [R]) {
        let pooled = pooled.chunks_exact(self.width.max(1));
        for (block, pooled) in blocks(&self.segments, self.width).zip(pooled) {
            let share = R::of(self.share(&block));
            for row in rows_mut(&mut y[block], self.width) {
                for (value, &pooled) in row.iter_mut().zip(pooled) {
                    *value = pooled * share;
                }
            }
        }
    }

    /// `holds` says whether a number stays the winner against another.
    fn find_winners<R: Real>(
        &self,
        x: &[R],
        y: &mut [R],
        holds: impl Fn(R, R) -> bool,
    ) -> Vec<u32> {
        let mut positions = vec![0; y.len()];
        let results = rows_mut(y, self.width).zip(rows_mut(&mut positions, self.width));
        for (block, (winners, positions)) in blocks(&self.segments, self.width).zip(results) {
            let mut rows = x[block].chunks_exact(self.width);
            if let Some(first) = rows.next() {
                winners.copy_from_slice(first);
            }
            for (row, position) in rows.zip(1..) {
                for ((winner, place), &value) in winners.iter_mut().zip(&mut *positions).zip(row) {
                    let stays = holds(*winner, value) | winner.is_nan();
                    *winner = if stays { *winner } else { value };
                    *place = if stays { *place } else { position };
                }
            }
        }
        positions
    }
}

impl Loops<1> for Pool {
    type Saved = Vec<u32>;

    fn reads_inputs(&self) -> [bool; 1] {
        [false]
    }

    fn forward<R: Real>(&self, [x]: [&[R]; 1], [y]: [&mut [R]; 1]) -> Vec<u32> {
        match self.pooling {
            Pooling::Max => self.find_winners(x, y, |winner, value| winner >= value),
            Pooling::Min => self.find_winners(x, y, |winner, value| winner <= value),
            _ => {
                self.sum(x, y);
                Vec::new()
            }
        }
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, Vec<u32>, 1>, [dx]: [&mut [R]; 1]) {
        let ([dy], width) = (pass.grads, self.width);
        if !self.pooling.has_winner() {
            return self.spread(dy, dx);
        }
        let blocks = blocks(&self.segments, width).enumerate();
        for (id, block) in blocks.filter(|(_, block)| !block.is_empty()) {
            for column in 0..width {
                let position = pass.saved[id * width + column] as usize;
                dx[block.start + position * width + column] = dy[id * width + column];
            }
        }
    }
}

#[track_caller]
pub(super) fn broadcast(op: &str, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    let ([_, width], dtype) = (x.dims(), x.dtype());
    let sum = Pool {
        segments: segments.clone(),
        width,
        pooling: Pooling::Sum,
    };
    direct::run(
        op,
        Broadcast(sum),
        [x.into()],
        ([segments.rows(), width], dtype),
    )
}

/// A sum with its two passes swapped.
struct Broadcast(Pool);

impl Loops<1> for Broadcast {
    type Saved = ();

    fn reads_inputs(&self) -> [bool; 1] {
        [false]
    }

    fn forward<R: Real>(&self, [x]: [&[R]; 1], [y]: [&mut [R]; 1]) {
        self.0.spread(x, y);
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, (), 1>, [dx]: [&mut [R]; 1]) {
        self.0.sum(pass.grads[0], dx);
    }
}

pub(super) fn rows_mut<T>(matrix: &mut [T], width: usize) -> impl Iterator<Item = &mut [T]> {
    matrix.chunks_exact_mut(width.max(1))
}
