//! The running product. Doubling would overflow where the serial product does not, and stock
//! `cumprod` is serial but its gradient divides. So the value and the gradient are made apart.

use std::collections::BTreeMap;
use std::ops::Range;

use burn::tensor::Tensor;

use super::rows::Rows;
use super::{scan_recurrence, times};
use crate::stock::indices;

pub(super) fn scan(rows: &Rows, x: Tensor<2>) -> Tensor<2> {
    let constant = x.clone().detach();
    let products = serial(rows, constant.clone());
    if !x.device().is_autodiff() {
        return products;
    }
    // The product's first-order change, for a change in `x` that is zero but carries its gradient.
    let finite = x.mask_fill(constant.clone().is_finite().bool_not(), 0);
    let perturbation = finite.clone() - finite.detach();
    let before = rows.shift_within_sequences(products.clone(), products.ones_like());
    products + scan_recurrence(rows, constant, times(before, perturbation))
}

/// Stock `cumprod` on each sequence. Those of like length are padded to one size and done together.
fn serial(rows: &Rows, x: Tensor<2>) -> Tensor<2> {
    let mut by_size: BTreeMap<usize, Vec<Range<usize>>> = BTreeMap::new();
    let mut end = 0;
    for &len in rows.lengths.iter().filter(|&&len| len > 0) {
        end += len;
        by_size
            .entry(len.next_power_of_two())
            .or_default()
            .push(end - len..end);
    }

    let (device, [count, columns]) = (x.device(), x.dims());
    let (mut parts, mut positions, mut filled) = (Vec::new(), vec![0; columns], 0);
    for (size, spans) in by_size {
        let padded = spans.iter().flat_map(|span| {
            (span.start..span.start + size).map(|column| column.min(span.end - 1))
        });
        let gathered = x.clone().select(1, indices(padded, &device));
        let products = gathered.reshape([count * spans.len(), size]).cumprod(1);
        parts.push(products.reshape([count, spans.len() * size]));
        for span in spans {
            for (step, column) in span.enumerate() {
                positions[column] = filled + step;
            }
            filled += size;
        }
    }
    Tensor::cat(parts, 1).select(1, indices(positions.into_iter(), &device))
}
