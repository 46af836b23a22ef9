//! Attention by plain loops.

use super::Attention;
use crate::ragged::oracle::spans;
use crate::{Array, Outcome};

/// The result and the gradients of `q`, `k` and `v`. `dropout` gives the factor on each weight,
/// from its query's row, its head and its key's row.
pub fn attention(
    call: &Attention,
    [q, k, v]: [&Array; 3],
    grad: &Array,
    dropout: impl Fn(usize, usize, usize) -> f64,
) -> Outcome {
    let zeros = |like: &Array| Array::full(&like.shape, 0.0);
    let [mut y, mut of_q, mut of_k, mut of_v] = [grad, q, k, v].map(zeros);
    let scale = call.scale.unwrap_or((call.dim as f64).sqrt().recip());
    for (queries, keys) in spans(&call.lengths).into_iter().zip(spans(call.keys())) {
        for (row, h) in queries
            .clone()
            .flat_map(|row| (0..call.heads).map(move |h| (row, h)))
        {
            let g = h / (call.heads / call.key_heads);
            let lengths = [queries.len(), keys.len()];
            let sees = |key: &usize| call.sees(row - queries.start, key - keys.start, lengths);
            let seen = Vec::from_iter(keys.clone().filter(sees));
            let (query, incoming) = (head(q, row, h), head(grad, row, h));

            let score = |&key: &usize| {
                let scaled = scale * dot(query, head(k, key, g));
                call.softcap
                    .map_or(scaled, |cap| cap * (scaled / cap).tanh())
            };
            let scores = Vec::from_iter(seen.iter().map(score));
            let largest = scores.iter().copied().fold(f64::MIN, f64::max);
            let sum: f64 = scores.iter().map(|score| (score - largest).exp()).sum();
            let weight = |place: usize| (scores[place] - largest).exp() / sum;

            let of_weight = |&key: &usize| dropout(row, h, key) * dot(incoming, head(v, key, g));
            let of_weights = Vec::from_iter(seen.iter().map(of_weight));
            let mean: f64 = (0..seen.len()).map(|at| weight(at) * of_weights[at]).sum();
            for (place, &key) in seen.iter().enumerate() {
                let applied = weight(place) * dropout(row, h, key);
                add(&mut y, [row, h], applied, head(v, key, g));
                add(&mut of_v, [key, g], applied, incoming);
                let slope = (call.softcap).map_or(1.0, |cap| 1.0 - (scores[place] / cap).powi(2));
                let of_product = weight(place) * (of_weights[place] - mean) * slope * scale;
                add(&mut of_q, [row, h], of_product, head(k, key, g));
                add(&mut of_k, [key, g], of_product, query);
            }
        }
    }
    Outcome::new([y], [of_q, of_k, of_v])
}

fn head(x: &Array, row: usize, head: usize) -> &[f64] {
    &x.data[x.position(&[row, head, 0])..][..x.shape[2]]
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add(total: &mut Array, [row, head]: [usize; 2], factor: f64, terms: &[f64]) {
    let start = total.position(&[row, head, 0]);
    for (sum, term) in total.data[start..].iter_mut().zip(terms) {
        *sum += factor * term;
    }
}
