//! The fused norm as loops on the host.

use burn::tensor::Tensor;
use kindling_kernels::norm::NormSpec;

use super::row::RowNorm;
use crate::backend::direct::{self, Backward, Loops, Real, accumulate, add, round_into};
use crate::maxout::stock::first_maximum;
use crate::pointwise::stock::evaluate;
use crate::random::host_mask;

#[track_caller]
pub(super) fn activation_norm(
    op: &str,
    x: Tensor<2>,
    [bias, gamma, beta]: [Tensor<1>; 3],
    residual: Option<Tensor<2>>,
    spec: NormSpec,
) -> Tensor<2> {
    let (shape, dtype) = ([x.dims()[0], gamma.dims()[0]], x.dtype());
    let mask = (spec.dropout > 0.0).then(|| host_mask(shape, spec.dropout, &x.device(), dtype));
    let inputs = [
        x.into(),
        bias.into(),
        gamma.into(),
        beta.into(),
        residual.into(),
        mask.into(),
    ];
    direct::run(
        op,
        Fused {
            spec,
            width: shape[1],
        },
        inputs,
        (shape, dtype),
    )
}

struct Fused {
    spec: NormSpec,
    /// The result's.
    width: usize,
}

/// One row after its activation.
struct Activated<R> {
    biased: Vec<R>,
    values: Vec<R>,
    /// Which element of the row each value came from, and its slope by that element.
    sources: Vec<usize>,
    slopes: Vec<R>,
}

impl Fused {
    fn new_row<R: Real>(&self, with_slopes: bool) -> Activated<R> {
        Activated {
            biased: vec![R::zero(); self.width],
            values: vec![R::zero(); self.width],
            sources: (0..self.width).collect(),
            slopes: vec![R::one(); if with_slopes { self.width } else { 0 }],
        }
    }

    fn activate<R: Real>(&self, x: &[R], bias: &[R], row: &mut Activated<R>) {
        if let Some(function) = self.spec.activation.pointwise() {
            row.biased.copy_from_slice(x);
            add(&mut row.biased, bias);
            return evaluate(function, &row.biased, &mut row.values, &mut row.slopes);
        }
        let pieces = self.spec.activation.pieces();
        for (group, (x, bias)) in x
            .chunks_exact(pieces)
            .zip(bias.chunks_exact(pieces))
            .enumerate()
        {
            let (piece, value) = first_maximum(x.iter().zip(bias).map(|(&x, &bias)| x + bias));
            (row.sources[group], row.values[group]) = (group * pieces + piece, value);
        }
    }

    /// Applies dropout to row `number`, unless `mask` is absent and so empty.
    fn drop_out<R: Real>(&self, values: &mut [R], mask: &[R], number: usize) {
        let boost = R::of((1.0 - self.spec.dropout).recip());
        let mask = mask.get(number * self.width..).unwrap_or_default();
        for (value, &kept) in values.iter_mut().zip(mask) {
            *value *= kept * boost;
        }
    }
}

impl Loops<6> for Fused {
    type Saved = ();

    fn reads_inputs(&self) -> [bool; 6] {
        [true, true, true, false, false, true]
    }

    fn forward<R: Real>(&self, inputs: [&[R]; 6], [y]: [&mut [R]; 1]) {
        let [x, bias, gamma, beta, residual, mask] = inputs;
        let (norm, mut row) = (
            RowNorm::new(gamma, true, self.spec.epsilon),
            self.new_row(false),
        );
        let rows = x
            .chunks(bias.len().max(1))
            .zip(y.chunks_mut(self.width.max(1)));
        for (number, (x, y)) in rows.enumerate() {
            self.activate(x, bias, &mut row);
            norm.forward(&row.values, beta, y);
            self.drop_out(y, mask, number);
        }
        add(y, residual);
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, (), 6>, grads: [&mut [R]; 6]) {
        let ([x, bias, gamma, _, _, mask], [grad]) = (pass.inputs, pass.grads);
        let [of_x, of_bias, of_gamma, of_beta, of_residual, _] = grads;
        let (mut norm, mut row) = (
            RowNorm::new(gamma, true, self.spec.epsilon),
            self.new_row(true),
        );
        let (mut dropped, mut flow) = (row.values.clone(), row.values.clone());
        let (mut bias_sums, wide) = (vec![0.0; bias.len()], bias.len().max(1));
        let rows = x
            .chunks(wide)
            .zip(of_x.chunks_mut(wide))
            .zip(grad.chunks(self.width.max(1)));
        for (number, ((x, of_x), grad)) in rows.enumerate() {
            self.activate(x, bias, &mut row);
            dropped.copy_from_slice(grad);
            self.drop_out(&mut dropped, mask, number);
            norm.backward(&row.values, &dropped, &mut flow);
            for ((&source, &slope), &flow) in row.sources.iter().zip(&row.slopes).zip(&flow) {
                of_x[source] = flow * slope;
            }
            accumulate(&mut bias_sums, of_x);
        }
        norm.finish(of_gamma, of_beta);
        round_into(of_bias, &bias_sums);
        add(of_residual, grad);
    }
}
