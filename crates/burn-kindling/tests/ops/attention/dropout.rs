//! Dropout of the weights.

use kindling_catalogue::attention::{Attention, oracle};

use super::{DIM, assert_near, on_each_kind_of_tile, samples};
use crate::harness::*;

#[test]
fn both_passes_drop_the_same_weights_and_each_call_drops_others() {
    const DROPOUT: f64 = 0.25;
    let call = Attention::new(&[DIM; 5], [4, 2], DIM);
    // Each key's value marks its place in the sequence, so the result shows the weights.
    let [q, k, v, grad] = samples(&call);
    let v = Array::from_fn(&v.shape, |i| f64::from(i / (2 * DIM) % DIM == i % DIM));
    for setting in on_each_kind_of_tile() {
        let masks = [false, true].map(|checkpointing| {
            let op = call.dropping(DROPOUT, &setting.device);
            let (y, grads) = setting.differentiate(checkpointing, [&q, &k, &v], &grad, op);
            let kept = y.map(|weight| f64::from(weight != 0.0));
            let factor = |row, head, key: usize| {
                kept.data[kept.position(&[row, head, key % DIM])] / (1.0 - DROPOUT)
            };
            let expected = oracle::attention(&call, [&q, &k, &v], &grad, factor);
            assert_near(&y, &expected.outputs[0], &setting);
            for (found, expected) in grads.iter().zip(&expected.grads) {
                assert_near(found, expected, &setting);
            }
            kept.data
        });

        // Of 5,120 weights, each share is then within five standard deviations.
        let [first, second] = &masks;
        let both_keep = |others: &[f64]| {
            let products = first.iter().zip(others).map(|(a, b)| a * b);
            products.sum::<f64>() / others.len() as f64
        };
        assert!((both_keep(first) - 0.75).abs() < 0.035, "{setting:?}");
        // Another call, and the next key, head and row, are all independent.
        for others in [second, &first[1..], &first[DIM..], &first[4 * DIM..]] {
            assert!((both_keep(others) - 0.5625).abs() < 0.05, "{setting:?}");
        }
    }
}
