//! The baseline, which predicts each byte from counts of what followed the byte before it.

use std::iter;

use kindling_support::training::language::{Score, Window};

use super::text::VOCABULARY;

/// Bigram counts, smoothed as Witten and Bell do, which needs no tuning.
pub struct Bigram {
    /// The probability of each byte after each byte.
    table: Vec<Distribution>,
}

type Distribution = [f64; VOCABULARY];

impl Bigram {
    pub fn count(windows: &[Window]) -> Self {
        let (mut after, mut anywhere) = (vec![[0.0; VOCABULARY]; VOCABULARY], [0.0; VOCABULARY]);
        for (byte, next) in pairs(windows) {
            after[byte][next] += 1.0;
            anywhere[next] += 1.0;
        }
        let unigram = smoothed(&anywhere, &[1.0 / VOCABULARY as f64; VOCABULARY]);
        let table = after.iter().map(|counts| smoothed(counts, &unigram));
        Self {
            table: table.collect(),
        }
    }

    pub fn score(&self, windows: &[Window]) -> Score {
        let mut score = Score::default();
        for (byte, next) in pairs(windows) {
            score.nats -= self.table[byte][next].ln();
            score.tokens += 1;
        }
        score
    }
}

/// Mixes `counts` with `fallback`, which weighs as much as one count for each distinct byte seen.
fn smoothed(counts: &[f64; VOCABULARY], fallback: &Distribution) -> Distribution {
    let distinct = counts.iter().filter(|&&count| count > 0.0).count().max(1) as f64;
    let total = counts.iter().sum::<f64>() + distinct;
    std::array::from_fn(|byte| (counts[byte] + distinct * fallback[byte]) / total)
}

fn pairs(windows: &[Window]) -> impl Iterator<Item = (usize, usize)> {
    let pairs = windows
        .iter()
        .flat_map(|window| iter::zip(&window.tokens, &window.classes));
    pairs.map(|(&[byte], &next)| (byte as usize, next))
}
