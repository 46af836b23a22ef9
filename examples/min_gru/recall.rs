//! A task that needs a long memory: a key, hundreds of distractors, then a query whose answer is
//! the key.

use std::ops::Range;

use fastrand::Rng;
use kindling_support::training::Sample;

use super::model::{CharModelConfig, Symbol};

const KEYS: Range<u32> = 0..8;
const DISTRACTORS: Range<u32> = KEYS.end..KEYS.end + 16;
const QUERY: u32 = DISTRACTORS.end;

/// Symbols in a sequence, with its key and query.
const LENGTH: usize = 256;
const LONGEST_GAP: usize = LENGTH - 2;

// Each fills a whole number of batches of the default size, so all batches have one shape.
const TRAIN_SEQUENCES: usize = 1200;
const EVAL_SEQUENCES: usize = 600;

type Queries = Vec<Sample<Symbol>>;

/// One narrow layer is enough.
pub fn model() -> CharModelConfig {
    let (symbols, width, depth) = (QUERY as usize + 1, 16, 1);
    CharModelConfig::new(symbols, width, depth, LENGTH).with_last_only(true)
}

/// Sequences to train on, with the key at any distance, and others to evaluate on, with the key
/// as far back as it can be.
pub fn split(seed: u64) -> (Queries, Queries) {
    let mut rng = Rng::with_seed(seed);
    let train = (0..TRAIN_SEQUENCES).map(|_| sequence(training_gap(&mut rng), &mut rng));
    let train = train.collect();
    let eval = (0..EVAL_SEQUENCES).map(|_| sequence(LONGEST_GAP, &mut rng));
    (train, eval.collect())
}

/// Often short. At first a distant key is lost among the distractors; it is the near ones that
/// teach the gates to shut those out.
fn training_gap(rng: &mut Rng) -> usize {
    (LONGEST_GAP as f64 * rng.f64().powi(3)).round() as usize
}

/// Distractors, with `gap` of them between the key and the query at the end.
fn sequence(gap: usize, rng: &mut Rng) -> Sample<Symbol> {
    let key = rng.u32(KEYS);
    let mut tokens: Vec<Symbol> = (0..LENGTH).map(|_| [rng.u32(DISTRACTORS)]).collect();
    tokens[LONGEST_GAP - gap] = [key];
    tokens[LENGTH - 1] = [QUERY];
    Sample {
        tokens,
        classes: vec![key as usize],
    }
}
