//! The fused loss as loops on the host, around Flex's matmul. A chunk has no more logits than the
//! inputs have elements, and the backward pass works them out again.

use std::ops::Range;

use burn::tensor::{Int, Tensor};
use kindling_kernels::cross_entropy::LossOptions;

use crate::backend::direct::{self, Backward, Loops, Matrix, Real, add};
use crate::check::types::accumulator;
use crate::cross_entropy::stock::{Loss, RowStats};
use crate::stock::{check_scratch, working_size};

/// A chunk may have this many logits, however small the inputs are.
const SMALL_CHUNK: usize = 1 << 14;

#[track_caller]
pub(super) fn linear_cross_entropy(
    op: &str,
    x: Tensor<2>,
    weight: Tensor<2>,
    targets: Tensor<1, Int>,
    options: LossOptions,
) -> Tensor<1> {
    let ([rows, width], [_, classes], dtype) = (x.dims(), weight.dims(), accumulator(x.dtype()));
    let elements = (rows + classes).saturating_mul(width).max(classes);
    // A dense copy of the inputs, another for the matmul, and the logits.
    check_scratch(op, &[(4 * working_size(dtype), elements)]);
    let loops = LinearLoss {
        loss: Loss::new(op, targets, classes, options),
        rows,
        width,
        classes,
        chunk_rows: SMALL_CHUNK.max(elements) / classes.max(1),
    };
    let result = ([options.output_len(rows)], dtype);
    direct::run(op, loops, [x.into(), weight.into()], result)
}

struct LinearLoss {
    loss: Loss,
    rows: usize,
    width: usize,
    classes: usize,
    chunk_rows: usize,
}

impl LinearLoss {
    /// The weight, if the logits have any terms.
    fn weight<R: Real>(&self, weight: &[R]) -> Option<Matrix<R>> {
        (!weight.is_empty()).then(|| Matrix::new(weight.to_vec(), [self.width, self.classes]))
    }

    fn chunks(&self) -> impl Iterator<Item = Range<usize>> {
        let firsts = (0..self.rows).step_by(self.chunk_rows);
        firsts.map(|first| first..self.rows.min(first + self.chunk_rows))
    }

    fn rows_of<R: Real>(&self, x: &[R], chunk: &Range<usize>) -> Matrix<R> {
        let elements = &x[chunk.start * self.width..chunk.end * self.width];
        Matrix::new(elements.to_vec(), [chunk.len(), self.width])
    }
}

impl Loops<2> for LinearLoss {
    type Saved = Vec<RowStats>;

    fn forward<R: Real>(&self, [x, weight]: [&[R]; 2], [result]: [&mut [R]; 1]) -> Vec<RowStats> {
        let mut stats = Vec::with_capacity(self.rows);
        if let Some(weight) = self.weight(weight) {
            for chunk in self.chunks() {
                let logits = self.rows_of(x, &chunk).times(&weight);
                let rows = chunk.zip(logits.elements().chunks_exact(self.classes));
                stats.extend(rows.map(|(row, logits)| self.loss.row_stats(row, logits)));
            }
        } else {
            let zeros = vec![R::zero(); self.classes];
            stats.extend((0..self.rows).map(|row| self.loss.row_stats(row, &zeros)));
        }
        self.loss.reduce(&stats, result);
        stats
    }

    fn backward<R: Real>(
        &self,
        pass: Backward<'_, R, Vec<RowStats>, 2>,
        [of_x, of_weight]: [&mut [R]; 2],
    ) {
        let Some(weight) = self.weight(pass.inputs[1]) else {
            return;
        };
        for chunk in self.chunks() {
            let x = self.rows_of(pass.inputs[0], &chunk);
            let mut logits = x.times(&weight).elements().to_vec();
            for (row, logits) in chunk.clone().zip(logits.chunks_exact_mut(self.classes)) {
                self.loss
                    .row_grad(row, pass.saved[row], pass.grads[0], logits);
            }
            let of_logits = Matrix::new(logits, [chunk.len(), self.classes]);
            if pass.wanted[0] {
                let rows = &mut of_x[chunk.start * self.width..chunk.end * self.width];
                rows.copy_from_slice(of_logits.times(&weight.transposed()).elements());
            }
            if pass.wanted[1] {
                add(of_weight, x.transposed().times(&of_logits).elements());
            }
        }
    }
}
