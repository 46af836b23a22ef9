//! The forms of segment softmax, as direct loops for backends without CubeCL.

use burn::tensor::Tensor;
use kindling_kernels::ragged::SoftmaxForm;

use crate::backend::direct::{self, Backward, Loops, Real};
use crate::ragged::Segments;
use crate::ragged::stock::{blocks, rows_mut};

#[track_caller]
pub(super) fn softmax(op: &str, x: Tensor<2>, segments: &Segments, form: SoftmaxForm) -> Tensor<2> {
    let ([_, width], dtype) = (x.dims(), x.dtype());
    let shape = [form.rows(&segments.counts()), width];
    let softmax = Softmax {
        segments: segments.clone(),
        width,
        form,
    };
    direct::run(op, softmax, [x.into()], (shape, dtype))
}

struct Softmax {
    segments: Segments,
    width: usize,
    form: SoftmaxForm,
}

/// What sums up one column of a segment.
#[derive(Clone, Copy)]
struct Totals<R> {
    /// Never -inf, so that an element of -inf has an exponential of 0 even where all are.
    largest: R,
    sum: f64,
    /// What the last loop over the rows needs of `sum`.
    result: R,
}

impl<R: Real> Totals<R> {
    fn new() -> Self {
        Self {
            largest: R::min_value(),
            sum: 0.0,
            result: R::zero(),
        }
    }
}

/// Totals each column of the segment `x`. `keep` gets each element's place and exponential.
fn total<R: Real>(x: &[R], columns: &mut [Totals<R>], mut keep: impl FnMut(usize, R)) {
    let width = columns.len();
    columns.fill(Totals::new());
    for row in x.chunks_exact(width) {
        for (totals, &value) in columns.iter_mut().zip(row) {
            totals.largest = totals.largest.max(value);
        }
    }
    for (number, row) in x.chunks_exact(width).enumerate() {
        for (column, (totals, &value)) in columns.iter_mut().zip(row).enumerate() {
            let power = (value - totals.largest).exp();
            totals.sum += power.wide();
            keep(number * width + column, power);
        }
    }
}

/// Sets each column's `result` from its sum, or from 1 where every exponential is 0.
fn finish<R: Real>(columns: &mut [Totals<R>], of_sum: impl Fn(f64) -> f64) {
    for totals in columns {
        totals.result = R::of(of_sum(if totals.sum == 0.0 { 1.0 } else { totals.sum }));
    }
}

fn weights<R: Real>(x: &[R], y: &mut [R], columns: &mut [Totals<R>]) {
    total(x, columns, |at, power| y[at] = power);
    finish(columns, f64::recip);
    for row in rows_mut(y, columns.len()) {
        for (power, totals) in row.iter_mut().zip(&*columns) {
            *power *= totals.result;
        }
    }
}

/// A weight of 0 wins over an infinity or a NaN.
fn weighted<R: Real>(weight: R, value: R) -> R {
    if weight == R::zero() {
        weight
    } else {
        weight * value
    }
}

impl Loops<1> for Softmax {
    type Saved = ();

    fn reads_inputs(&self) -> [bool; 1] {
        [self.form == SoftmaxForm::LogSum]
    }

    fn reads_outputs(&self) -> [bool; 1] {
        [self.form != SoftmaxForm::LogSum]
    }

    fn forward<R: Real>(&self, [x]: [&[R]; 1], [y]: [&mut [R]; 1]) {
        let (width, mut columns) = (self.width, vec![Totals::new(); self.width]);
        for (id, block) in blocks(&self.segments, width).enumerate() {
            let x = &x[block.clone()];
            match self.form {
                SoftmaxForm::Weights => weights(x, &mut y[block], &mut columns),
                SoftmaxForm::Logs => {
                    total(x, &mut columns, |_, _| {});
                    finish(&mut columns, f64::ln);
                    for (logs, row) in rows_mut(&mut y[block], width).zip(x.chunks_exact(width)) {
                        for ((log, &value), totals) in logs.iter_mut().zip(row).zip(&columns) {
                            *log = value - totals.largest - totals.result;
                        }
                    }
                }
                SoftmaxForm::LogSum => {
                    total(x, &mut columns, |_, _| {});
                    for (log_sum, totals) in y[id * width..].iter_mut().zip(&columns) {
                        *log_sum = R::of(totals.largest.wide() + totals.sum.ln());
                    }
                }
            }
        }
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, (), 1>, [dx]: [&mut [R]; 1]) {
        let ([x], [y], [dy]) = (pass.inputs, pass.outputs, pass.grads);
        let (width, mut columns) = (self.width, vec![Totals::new(); self.width]);
        let mut sums = vec![0.0; width];
        for (id, block) in blocks(&self.segments, width).enumerate() {
            let dx = &mut dx[block.clone()];
            if self.form == SoftmaxForm::LogSum {
                weights(&x[block], dx, &mut columns);
                for row in rows_mut(dx, width) {
                    for (weight, &grad) in row.iter_mut().zip(&dy[id * width..]) {
                        *weight = weighted(*weight, grad);
                    }
                }
                continue;
            }
            let of_logs = self.form == SoftmaxForm::Logs;
            let rows = y[block.clone()]
                .chunks_exact(width)
                .zip(dy[block].chunks_exact(width));
            sums.fill(0.0);
            for (y, dy) in rows.clone() {
                for ((sum, &y), &dy) in sums.iter_mut().zip(y).zip(dy) {
                    *sum += if of_logs { dy } else { weighted(y, dy) }.wide();
                }
            }
            for (dx, (y, dy)) in rows_mut(dx, width).zip(rows) {
                for (((dx, &y), &dy), &sum) in dx.iter_mut().zip(y).zip(dy).zip(&sums) {
                    *dx = match of_logs {
                        true => dy - weighted(y.exp(), R::of(sum)),
                        false => weighted(y, dy - R::of(sum)),
                    };
                }
            }
        }
    }
}
