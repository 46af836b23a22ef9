//! The cross-entropy loss as loops on the host.

use burn::tensor::{Int, Tensor};
use kindling_kernels::cross_entropy::{LossOptions, LossReduction};

use crate::backend::direct::{self, Backward, Loops, Real};
use crate::check::types::accumulator;
use crate::check::{integers, read, require};
use crate::stock::{INDEX, check_scratch};

#[track_caller]
pub(super) fn cross_entropy(
    op: &str,
    logits: Tensor<2>,
    targets: Tensor<1, Int>,
    options: LossOptions,
) -> Tensor<1> {
    let ([rows, classes], dtype) = (logits.dims(), accumulator(logits.dtype()));
    let loss = Loss::new(op, targets, classes, options);
    direct::run(
        op,
        loss,
        [logits.into()],
        ([options.output_len(rows)], dtype),
    )
}

/// The loss of some rows, apart from their logits.
pub(crate) struct Loss {
    /// A row that does not count has none.
    targets: Vec<Option<usize>>,
    classes: usize,
    options: LossOptions,
    /// What the reduction multiplies each row's loss by.
    factor: f64,
}

/// What the forward pass learns of a row.
#[derive(Clone, Copy)]
pub(crate) struct RowStats {
    loss: f64,
    largest: f64,
    /// `1 / sum(exp(logit - largest))`.
    inverse: f64,
}

impl Loss {
    #[track_caller]
    pub fn new(op: &str, targets: Tensor<1, Int>, classes: usize, options: LossOptions) -> Self {
        let per_row = INDEX + 2 * size_of::<Option<usize>>() + size_of::<RowStats>();
        check_scratch(op, &[(per_row, targets.dims()[0])]);
        let class = |target: i128| (target >= 0).then(|| target.try_into().unwrap_or(usize::MAX));
        let targets: Vec<_> = integers(&require(op, read(targets))).map(class).collect();
        let factor = match options.reduction() {
            LossReduction::Mean => (targets.iter().flatten().count().max(1) as f64).recip(),
            _ => 1.0,
        };
        Self {
            targets,
            classes,
            options,
            factor,
        }
    }

    /// The stats of row number `row`, given its `logits`.
    pub fn row_stats<R: Real>(&self, row: usize, logits: &[R]) -> RowStats {
        let all = |value| RowStats {
            loss: value,
            largest: value,
            inverse: value,
        };
        let Some(target) = self.targets[row] else {
            return all(0.0);
        };
        let Some(picked) = logits.get(target) else {
            return all(f64::NAN);
        };
        let largest = logits.iter().copied().fold(R::neg_infinity(), R::max);
        let sum: f64 = logits
            .iter()
            .map(|&logit| (logit - largest).exp().wide())
            .sum();
        let (largest, smoothing) = (largest.wide(), self.options.smoothing());
        let mut shortfall = largest - picked.wide();
        if smoothing > 0.0 {
            let mean = logits.iter().map(|logit| logit.wide()).sum::<f64>() / self.classes as f64;
            shortfall = (1.0 - smoothing) * shortfall + smoothing * (largest - mean);
        }
        RowStats {
            loss: shortfall + sum.ln(),
            largest,
            inverse: sum.recip(),
        }
    }

    /// Writes the op's result, from the stats of all the rows.
    pub fn reduce<R: Real>(&self, stats: &[RowStats], result: &mut [R]) {
        let losses = stats.iter().map(|row| row.loss);
        if self.options.reduction() == LossReduction::None {
            result
                .iter_mut()
                .zip(losses)
                .for_each(|(place, loss)| *place = R::of(loss));
        } else {
            result[0] = R::of(losses.fold(0.0, |sum, loss| sum + loss) * self.factor);
        }
    }

    /// Replaces the `logits` of row number `row` with their gradient. `grad` is that of the result.
    pub fn row_grad<R: Real>(&self, row: usize, stats: RowStats, grad: &[R], logits: &mut [R]) {
        let Some(target) = self.targets[row] else {
            return logits.fill(R::zero());
        };
        let (scale, smoothing) = (
            grad[row.min(grad.len() - 1)] * R::of(self.factor),
            self.options.smoothing(),
        );
        let (largest, inverse) = (R::of(stats.largest), R::of(stats.inverse));
        let each = R::of(smoothing / self.classes as f64);
        for logit in logits.iter_mut() {
            *logit = ((*logit - largest).exp() * inverse - each) * scale;
        }
        if let Some(picked) = logits.get_mut(target) {
            *picked -= R::of(1.0 - smoothing) * scale;
        }
    }
}

impl Loops<1> for Loss {
    type Saved = Vec<RowStats>;

    fn forward<R: Real>(&self, [logits]: [&[R]; 1], [result]: [&mut [R]; 1]) -> Vec<RowStats> {
        let of_row = |row| self.row_stats(row, &logits[row * self.classes..][..self.classes]);
        let stats = Vec::from_iter((0..self.targets.len()).map(of_row));
        self.reduce(&stats, result);
        stats
    }

    fn backward<R: Real>(
        &self,
        pass: Backward<'_, R, Vec<RowStats>, 1>,
        [of_logits]: [&mut [R]; 1],
    ) {
        of_logits.copy_from_slice(pass.inputs[0]);
        for (row, logits) in of_logits.chunks_mut(self.classes.max(1)).enumerate() {
            self.row_grad(row, pass.saved[row], pass.grads[0], logits);
        }
    }
}
