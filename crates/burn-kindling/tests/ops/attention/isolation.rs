//! Sequences that share a tile do not affect each other.

use std::ops::Range;

use burn_kindling::{AttentionOptions, Segments, attention};
use kindling_catalogue::attention::{Attention, oracle};
use kindling_catalogue::ragged::oracle::spans;

use super::{
    DIM, agrees_with_the_oracle, assert_near, assert_zeros, on_each_kind_of_tile, rows, run,
    samples,
};
use crate::harness::*;

const QUERIES: [usize; 5] = [3, 9, 1, 70, 4];
const KEYS: [usize; 5] = [20, 2, 5, 41, 6];

/// Self-attention and cross-attention, each with its keys' lengths. The backward pass splits the
/// jobs of the last.
fn calls() -> [(Attention, [usize; 5]); 3] {
    let call = |heads| Attention::new(&QUERIES, heads, DIM);
    [
        (call([2, 2]).causal(), QUERIES),
        (call([2, 1]).against(&KEYS), KEYS),
        (call([8, 1]).causal(), QUERIES),
    ]
}

fn fill(x: &mut Array, rows: Range<usize>, value: f64) {
    let width = x.shape[1] * x.shape[2];
    x.data[rows.start * width..rows.end * width].fill(value);
}

#[test]
fn each_sequence_gets_what_it_gets_alone() {
    for (setting, (call, keys)) in in_f32()
        .iter()
        .flat_map(|one| calls().map(|call| (one, call)))
    {
        let arrays = samples(&call);
        let packed = run(setting, &call, &arrays);
        for (queries, keys) in spans(&QUERIES).into_iter().zip(spans(&keys)) {
            let alone = Attention {
                lengths: vec![queries.len()],
                key_lengths: call.key_lengths.as_ref().map(|_| vec![keys.len()]),
                ..call.clone()
            };
            let part = |x: &Array, span: &Range<usize>| rows(x, span.clone());
            let sides = [&queries, &keys, &keys, &queries];
            let found = run(
                setting,
                &alone,
                &[0, 1, 2, 3].map(|i| part(&arrays[i], sides[i])),
            );
            let sides = [&queries, &queries, &keys, &keys];
            for ((found, packed), side) in found.iter().zip(&packed).zip(sides) {
                assert_near(&part(packed, side), found, setting);
            }
        }
    }
}

#[test]
fn infinity_and_nan_change_no_bit_of_another_sequence() {
    // The input, the sequence, and the value of its last row.
    let faults = [
        (0, 1, NAN),
        (1, 1, INF),
        (1, 3, NAN),
        (2, 2, -INF),
        (2, 3, NAN),
        (3, 0, INF),
        (3, 3, NAN),
    ];
    for (setting, (call, keys)) in on_each_kind_of_tile()
        .iter()
        .flat_map(|one| calls().map(|call| (one, call)))
    {
        let clean = run(setting, &call, &samples(&call));
        for (input, sequence, value) in faults {
            let [queries, keys] = [QUERIES, keys].map(|lengths| spans(&lengths).remove(sequence));
            let (mut arrays, end) = (
                samples(&call),
                [&queries, &keys, &keys, &queries][input].end,
            );
            fill(&mut arrays[input], end - 1..end, value);
            let found = run(setting, &call, &arrays);
            assert!(found.iter().flat_map(|x| &x.data).any(|x| !x.is_finite()));

            let sides = [&queries, &queries, &keys, &keys];
            for ((mut found, mut clean), side) in found.into_iter().zip(clean.clone()).zip(sides) {
                fill(&mut found, side.clone(), 0.0);
                fill(&mut clean, side.clone(), 0.0);
                let context = format!("{value} in input {input} of sequence {sequence}");
                assert_exact(&found, &clean, &format!("{context}, {setting:?}"));
            }
        }
    }
}

#[test]
fn a_cube_with_many_jobs_does_again_those_that_met_a_nan() {
    // The long sequences move the cuts between tiles, and the short ones share runs.
    let lengths = [9, 140, 3, 20, 7, 260, 30, 1, 50].repeat(3);
    let call = Attention::new(&lengths, [4, 2], DIM).causal();
    let spoiled = || spans(&lengths).into_iter().skip(2).step_by(5);
    let mut arrays = samples(&call);
    for rows in spoiled() {
        fill(&mut arrays[2], rows.clone(), NAN);
        fill(&mut arrays[3], rows, INF);
    }
    for setting in on_each_kind_of_tile() {
        let clean = agrees_with_the_oracle(&setting, &call);
        for (mut found, mut clean) in run(&setting, &call, &arrays).into_iter().zip(clean) {
            for rows in spoiled() {
                fill(&mut found, rows.clone(), 0.0);
                fill(&mut clean, rows, 0.0);
            }
            assert_exact(&found, &clean, &format!("{setting:?}"));
        }
    }
}

#[test]
fn the_spare_rows_of_a_cache_may_hold_anything() {
    let keys = [500, 20, 3, 700, 90, 1];
    let call = Attention::new(&[1, 0, 1, 0, 2, 0], [2, 1], DIM)
        .against(&keys)
        .causal();
    let spare = || spans(&keys).into_iter().skip(1).step_by(2);
    let mut arrays = samples(&call);
    for rows in spare() {
        fill(&mut arrays[1], rows.clone(), INF);
        fill(&mut arrays[2], rows, NAN);
    }
    for setting in on_each_kind_of_tile() {
        let (found, clean) = (
            run(&setting, &call, &arrays),
            run(&setting, &call, &samples(&call)),
        );
        for (found, clean) in found.iter().zip(&clean) {
            assert_exact(found, clean, &format!("{setting:?}"));
        }
        for (grad, span) in found[2..]
            .iter()
            .flat_map(|grad| spare().map(move |span| (grad, span)))
        {
            assert_zeros(&rows(grad, span), "the gradient of spare rows");
        }
    }
}

#[test]
fn segments_of_fixed_capacity_give_each_batch_its_own_result() {
    const CAPACITY: usize = 100;
    let whole = Attention::new(&[CAPACITY], [2, 1], DIM).causal();
    let arrays = samples(&whole);
    for setting in in_f32() {
        let mut segments =
            Segments::with_capacity(CAPACITY, QUERIES.len(), &setting.device).unwrap();
        for lengths in [&QUERIES[..], &[40, 2]] {
            segments.refill(lengths).unwrap();
            let [q, k, v] = [0, 1, 2].map(|input| setting.tensor(&arrays[input]));
            let y = attention(
                q,
                k,
                v,
                &segments,
                AttentionOptions::new().with_causal(true),
            );

            let (call, used) = (
                Attention::new(lengths, [2, 1], DIM).causal(),
                0..lengths.iter().sum(),
            );
            let [q, k, v, grad] = &arrays.each_ref().map(|x| rows(x, used.clone()));
            let expected = oracle::attention(&call, [q, k, v], grad, |_, _, _| 1.0);
            assert_near(&rows(&download(y), used), &expected.outputs[0], &setting);
        }
    }
}
