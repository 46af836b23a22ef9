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
fn links(
    lengths: &[usize],
    width: usize,
    [before, after]: [usize; 2],
    mut link: impl FnMut(usize, usize),
) {
    let slots = before + 1 + after;
    for span in spans(lengths) {
        for row in span.clone() {
            for slot in 0..slots {
                if let Some(source) = (row + slot)
                    .checked_sub(before)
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
    windows(x, lengths, [window; 2])
}

/// Each row beside so many neighbours before it and after it.
pub fn windows(x: &Array, lengths: &[usize], reach: [usize; 2]) -> Array {
    let mut out = Array::full(&[x.shape[0], (reach[0] + 1 + reach[1]) * x.shape[1]], 0.0);
    links(lengths, x.shape[1], reach, |to, from| {
        out.data[to] = x.data[from]
    });
    out
}

/// The gradient of [`seq2col`].
pub fn seq2col_backward(lengths: &[usize], window: usize, grad: &Array) -> Array {
    windows_backward(lengths, [window; 2], grad)
}

/// The gradient of [`windows`].
pub fn windows_backward(lengths: &[usize], reach: [usize; 2], grad: &Array) -> Array {
    let width = grad.shape[1] / (reach[0] + 1 + reach[1]);
    let mut out = Array::full(&[grad.shape[0], width], 0.0);
    links(lengths, width, reach, |to, from| {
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

/// Each segment's minimum, and its place in the segment.
pub fn min(x: &Array, lengths: &[usize]) -> (Array, Array) {
    let (negated, places) = max(&x.map(|value| -value), lengths);
    (negated.map(|value| -value), places)
}

/// The gradient of [`min`].
pub fn min_backward(x: &Array, lengths: &[usize], grad: &Array) -> Array {
    max_backward(&x.map(|value| -value), lengths, grad)
}

/// Each row's segment's row of `x`. Its gradient is [`sum`].
pub fn broadcast(x: &Array, lengths: &[usize]) -> Array {
    unpool(lengths, x, |i, _| x.data[i])
}

/// Each segment's first row.
pub fn first(x: &Array, lengths: &[usize]) -> Array {
    pool(x, lengths, |column| column.first().copied().unwrap_or(0.0))
}

/// The gradient of [`first`].
pub fn first_backward(lengths: &[usize], grad: &Array) -> Array {
    unpool(
        lengths,
        grad,
        |i, place| if place == 0 { grad.data[i] } else { 0.0 },
    )
}

/// Each segment's last row.
pub fn last(x: &Array, lengths: &[usize]) -> Array {
    pool(x, lengths, |column| column.last().copied().unwrap_or(0.0))
}

/// The gradient of [`last`].
pub fn last_backward(lengths: &[usize], grad: &Array) -> Array {
    unpool(lengths, grad, |i, place| {
        if place + 1 == lengths[i / grad.shape[1]] {
            grad.data[i]
        } else {
            0.0
        }
    })
}

/// The softmax of each column of each segment. A column of nothing but -inf gives zeros.
pub fn softmax(x: &Array, lengths: &[usize]) -> Array {
    let largest = broadcast(&max(x, lengths).0, lengths);
    let powers = Array::from_fn(&x.shape, |i| match largest.data[i] {
        f64::NEG_INFINITY => 0.0,
        largest => (x.data[i] - largest).exp(),
    });
    let sums = broadcast(&sum(&powers, lengths), lengths);
    Array::from_fn(&x.shape, |i| match sums.data[i] {
        0.0 => 0.0,
        sum => powers.data[i] / sum,
    })
}

/// The gradient of [`softmax`]. A weight of 0 passes nothing on.
pub fn softmax_backward(x: &Array, lengths: &[usize], grad: &Array) -> Array {
    let weights = softmax(x, lengths);
    let weighted = |i: usize, value: f64| match weights.data[i] {
        0.0 => 0.0,
        weight => weight * value,
    };
    let flows = Array::from_fn(&x.shape, |i| weighted(i, grad.data[i]));
    let means = broadcast(&sum(&flows, lengths), lengths);
    Array::from_fn(&x.shape, |i| weighted(i, grad.data[i] - means.data[i]))
}

/// The logarithm of the sum of each column's exponentials. A column with +inf gives NaN.
pub fn logsumexp(x: &Array, lengths: &[usize]) -> Array {
    pool(x, lengths, |column| {
        let largest = column.iter().copied().fold(f64::MIN, f64::max);
        largest + column.iter().map(|x| (x - largest).exp()).sum::<f64>().ln()
    })
}

/// The gradient of [`logsumexp`]. A weight of 0 passes nothing on.
pub fn logsumexp_backward(x: &Array, lengths: &[usize], grad: &Array) -> Array {
    let (weights, grad) = (softmax(x, lengths), broadcast(grad, lengths));
    Array::from_fn(&x.shape, |i| match weights.data[i] {
        0.0 => 0.0,
        weight => weight * grad.data[i],
    })
}

/// The logarithm of [`softmax`].
pub fn log_softmax(x: &Array, lengths: &[usize]) -> Array {
    let log_sums = broadcast(&logsumexp(x, lengths), lengths);
    Array::from_fn(&x.shape, |i| match log_sums.data[i] {
        f64::NEG_INFINITY => f64::NEG_INFINITY,
        log_sum => x.data[i] - log_sum,
    })
}

/// The gradient of [`log_softmax`].
pub fn log_softmax_backward(x: &Array, lengths: &[usize], grad: &Array) -> Array {
    let through_sum = logsumexp_backward(x, lengths, &sum(grad, lengths));
    Array::from_fn(&x.shape, |i| grad.data[i] - through_sum.data[i])
}

/// Each segment's first `length` rows, then rows of `value` up to that. Its gradient is [`unpad`].
pub fn pad(x: &Array, lengths: &[usize], length: usize, value: f64) -> Array {
    let width = x.shape[1];
    let mut data = Vec::new();
    for span in spans(lengths) {
        let kept = span.len().min(length);
        data.extend(&x.data[span.start * width..][..kept * width]);
        data.extend(vec![value; (length - kept) * width]);
    }
    Array::new(&[lengths.len(), length, width], data)
}

/// The rows of a padded batch that belong to segments, and zeros for any that were cut off. Its
/// gradient is [`pad`] with zeros.
pub fn unpad(x: &Array, lengths: &[usize]) -> Array {
    let (length, width) = (x.shape[1], x.shape[2]);
    let mut data = Vec::new();
    for (segment, &len) in lengths.iter().enumerate() {
        let kept = len.min(length);
        data.extend(&x.data[segment * length * width..][..kept * width]);
        data.extend(vec![0.0; (len - kept) * width]);
    }
    Array::new(&[lengths.iter().sum(), width], data)
}

/// 1 for each row that [`pad`] fills, and 0 for each that it copies.
pub fn padding_mask(lengths: &[usize], length: usize) -> Array {
    Array::from_fn(&[lengths.len(), length], |i| {
        f64::from(i % length >= lengths[i / length])
    })
}
