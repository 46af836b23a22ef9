//! Ops on `[rows, width]` arrays whose rows fall into segments of the given lengths.

use std::ops::Range;

use crate::{Array, first_max};

/// The rows of each segment.
pub fn spans(lengths: &[usize]) -> Vec<Range<usize>> {
    let mut end = 0;
    let span = |&len: &usize| {
        end += len;
        end - len..end
    };
    lengths.iter().map(span).collect()
}

/// Calls `link` with each element of `seq2col`'s result that is a copy, and the element it copies.
fn links(lengths: &[usize], width: usize, window: usize, mut link: impl FnMut(usize, usize)) {
    let slots = 2 * window + 1;
    for span in spans(lengths) {
        for row in span.clone() {
            for slot in 0..slots {
                if let Some(source) = (row + slot)
                    .checked_sub(window)
                    .filter(|s| span.contains(s))
                {
                    for column in 0..width {
                        link(
                            (row * slots + slot) * width + column,
                            source * width + column,
                        );
                    }
                }
            }
        }
    }
}

/// Each row beside its neighbours.
pub fn seq2col(x: &Array, lengths: &[usize], window: usize) -> Array {
    let mut out = Array::full(&[x.shape[0], (2 * window + 1) * x.shape[1]], 0.0);
    links(lengths, x.shape[1], window, |to, from| {
        out.data[to] = x.data[from]
    });
    out
}

/// The gradient of [`seq2col`].
pub fn seq2col_backward(lengths: &[usize], window: usize, grad: &Array) -> Array {
    let width = grad.shape[1] / (2 * window + 1);
    let mut out = Array::full(&[grad.shape[0], width], 0.0);
    links(lengths, width, window, |to, from| {
        out.data[from] += grad.data[to]
    });
    out
}

/// Reduces each column of each segment.
fn pool(x: &Array, lengths: &[usize], reduce: impl Fn(&[f64]) -> f64) -> Array {
    let (spans, width) = (spans(lengths), x.shape[1]);
    Array::from_fn(&[lengths.len(), width], |i| {
        let column = spans[i / width]
            .clone()
            .map(|row| x.data[row * width + i % width]);
        reduce(&column.collect::<Vec<_>>())
    })
}

/// Spreads `grad` over the rows. `share` is given a pooled element's number and a row's place.
fn unpool(lengths: &[usize], grad: &Array, share: impl Fn(usize, usize) -> f64) -> Array {
    let width = grad.shape[1];
    let mut data = Vec::new();
    for (segment, &len) in lengths.iter().enumerate() {
        for place in 0..len {
            data.extend((0..width).map(|column| share(segment * width + column, place)));
        }
    }
    Array::new(&[lengths.iter().sum(), width], data)
}

/// Each segment's sum.
pub fn sum(x: &Array, lengths: &[usize]) -> Array {
    pool(x, lengths, |column| column.iter().sum())
}

/// The gradient of [`sum`].
pub fn sum_backward(lengths: &[usize], grad: &Array) -> Array {
    unpool(lengths, grad, |i, _| grad.data[i])
}

/// Each segment's mean.
pub fn mean(x: &Array, lengths: &[usize]) -> Array {
    pool(x, lengths, |column| {
        column.iter().sum::<f64>() / column.len().max(1) as f64
    })
}

/// The gradient of [`mean`].
pub fn mean_backward(lengths: &[usize], grad: &Array) -> Array {
    unpool(lengths, grad, |i, _| {
        grad.data[i] / lengths[i / grad.shape[1]] as f64
    })
}

/// Each segment's maximum, and its place in the segment.
pub fn max(x: &Array, lengths: &[usize]) -> (Array, Array) {
    let winner = |column: &[f64]| first_max(column.iter().copied());
    (
        pool(x, lengths, |column| {
            winner(column).map_or(0.0, |place| column[place])
        }),
        pool(x, lengths, |column| {
            winner(column).map_or(-1.0, |place| place as f64)
        }),
    )
}

/// The gradient of [`max`].
pub fn max_backward(x: &Array, lengths: &[usize], grad: &Array) -> Array {
    let (_, winners) = max(x, lengths);
    unpool(lengths, grad, |i, place| {
        if winners.data[i] == place as f64 {
            grad.data[i]
        } else {
            0.0
        }
    })
}
