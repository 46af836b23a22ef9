//! Both recurrences, one element at a time. Absent inputs are given as zeros.

use super::{Chunked, Rule};
use crate::Array;
use crate::ragged::oracle::spans;

/// The result and the final states, and the gradients of the eight inputs.
pub fn chunked(
    call: &Chunked,
    inputs @ [v, q, k, first, second, skip, bias, initial]: [&Array; 8],
    [grad, of_finals]: [&Array; 2],
) -> ([Array; 2], [Array; 8]) {
    let Chunked {
        heads, value_dim, ..
    } = *call;
    let by_head = |of: &Array, line: usize| of.data[line % heads];
    let each_line = |f: &dyn Fn(usize) -> f64| Array::from_fn(&first.shape, f);
    let raw = each_line(&|line| first.data[line] + by_head(bias, line));
    let (steps, slopes) = match call.rule {
        Rule::Ssd { softplus: true, .. } => (
            raw.map(|raw| raw.exp().ln_1p()),
            raw.map(|raw| 1.0 / (1.0 + (-raw).exp())),
        ),
        _ => (raw.clone(), raw.map(|_| 1.0)),
    };
    let (logs, gains) = match call.corrects() {
        true => (first.clone(), second.clone()),
        false => (
            each_line(&|line| steps.data[line] * by_head(second, line)),
            steps,
        ),
    };
    let (queries, keys) = (scaled(call, q, call.scale()), scaled(call, k, 1.0));
    let ([mut y, finals], [mut of_v, of_queries, of_keys, of_logs, of_gains, of_initial]) =
        recurrence(
            call,
            [v, &queries, &keys, &logs, &gains, initial],
            [grad, of_finals],
        );

    let [.., mut of_first, mut of_second, mut of_skip, mut of_bias, _] =
        inputs.map(|input| input.map(|_| 0.0));
    for at in 0..v.data.len() {
        let head = at / value_dim % heads;
        y.data[at] += skip.data[head] * v.data[at];
        of_v.data[at] += skip.data[head] * grad.data[at];
        of_skip.data[head] += v.data[at] * grad.data[at];
    }
    if call.corrects() {
        (of_first, of_second) = (of_logs, of_gains);
    } else {
        for line in 0..first.data.len() {
            let of_step = of_gains.data[line] + of_logs.data[line] * by_head(second, line);
            of_first.data[line] = of_step * slopes.data[line];
            of_second.data[line % heads] += of_logs.data[line] * gains.data[line];
            of_bias.data[line % heads] += of_first.data[line];
        }
    }
    let of_q = scaled_backward(call, q, call.scale(), &of_queries);
    let of_k = scaled_backward(call, k, 1.0, &of_keys);
    (
        [y, finals],
        [
            of_v, of_q, of_k, of_first, of_second, of_skip, of_bias, of_initial,
        ],
    )
}

/// The dot product of the lines of `a` and `b` that hold element `at`.
fn line_dot(a: &Array, b: &Array, at: usize) -> f64 {
    let dim = a.shape[2];
    (at / dim * dim..)
        .take(dim)
        .map(|at| a.data[at] * b.data[at])
        .sum()
}

/// What divides element `at` of the queries or keys, if anything does.
fn length(call: &Chunked, lines: &Array, at: usize) -> Option<f64> {
    let normalizes = matches!(call.rule, Rule::Delta { l2_norm: true, .. });
    normalizes.then(|| (line_dot(lines, lines, at) + 1e-6).sqrt())
}

fn scaled(call: &Chunked, lines: &Array, scale: f64) -> Array {
    Array::from_fn(&lines.shape, |at| {
        scale * lines.data[at] / length(call, lines, at).unwrap_or(1.0)
    })
}

fn scaled_backward(call: &Chunked, lines: &Array, scale: f64, grad: &Array) -> Array {
    Array::from_fn(&lines.shape, |at| match length(call, lines, at) {
        Some(length) => {
            let along = line_dot(lines, grad, at) / length.powi(2);
            scale * (grad.data[at] - along * lines.data[at]) / length
        }
        None => scale * grad.data[at],
    })
}

/// The recurrence on given log decays and gains, and its gradients.
fn recurrence(
    call: &Chunked,
    inputs @ [v, q, k, logs, gains, initial]: [&Array; 6],
    [grad, of_finals]: [&Array; 2],
) -> ([Array; 2], [Array; 6]) {
    let Chunked {
        heads,
        groups,
        key_dim,
        value_dim,
        ..
    } = *call;
    let correction = f64::from(call.corrects());
    let (mut y, mut finals) = (v.clone(), initial.clone());
    let mut grads = inputs.map(|input| input.map(|_| 0.0));
    let [of_v, of_q, of_k, of_logs, of_gains, of_initial] = &mut grads;
    let sum = |term: &dyn Fn(usize) -> f64| (0..key_dim).map(term).sum::<f64>();
    for (id, rows) in spans(&call.lengths).into_iter().enumerate() {
        for (head, column) in (0..heads * value_dim).map(|at| (at / value_dim, at % value_dim)) {
            let own = Vec::from_iter((0..key_dim).map(|key| match call.corrects() {
                true => initial.position(&[id, head, key, column]),
                false => initial.position(&[id, head, column, key]),
            }));
            // Where a row's gates, its value and its key lie.
            let places = rows.clone().map(|row| {
                let line = row * heads + head;
                (
                    line,
                    line * value_dim + column,
                    (row * groups + head * groups / heads) * key_dim,
                )
            });
            let mut state = Vec::from_iter(own.iter().map(|&at| initial.data[at]));
            let mut history = Vec::new();
            for (line, at, key) in places.clone() {
                let decayed = Vec::from_iter(state.iter().map(|s| s * logs.data[line].exp()));
                let residual = v.data[at] - correction * sum(&|i| decayed[i] * k.data[key + i]);
                let written = gains.data[line] * residual;
                state =
                    Vec::from_iter((0..key_dim).map(|i| decayed[i] + written * k.data[key + i]));
                y.data[at] = sum(&|i| state[i] * q.data[key + i]);
                history.push((decayed, residual, state.clone()));
            }

            let mut flow = Vec::from_iter(own.iter().map(|&at| of_finals.data[at]));
            for ((line, at, key), (decayed, residual, after)) in places.zip(history).rev() {
                for i in 0..key_dim {
                    flow[i] += grad.data[at] * q.data[key + i];
                    of_q.data[key + i] += grad.data[at] * after[i];
                }
                let of_written = sum(&|i| flow[i] * k.data[key + i]);
                of_gains.data[line] += of_written * residual;
                of_v.data[at] = of_written * gains.data[line];
                let of_recalled = -correction * of_v.data[at];
                for i in 0..key_dim {
                    of_k.data[key + i] +=
                        flow[i] * gains.data[line] * residual + of_recalled * decayed[i];
                    flow[i] += of_recalled * k.data[key + i];
                    of_logs.data[line] += flow[i] * decayed[i];
                    flow[i] *= logs.data[line].exp();
                }
            }
            for (i, &at) in own.iter().enumerate() {
                (finals.data[at], of_initial.data[at]) = (state[i], flow[i]);
            }
        }
    }
    ([y, finals], grads)
}
