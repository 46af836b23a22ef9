//! lavapipe silently ends a unit's loops after 65,535 turns in all. These sequences would pass that
//! even after their jobs are split.

use burn::tensor::DType;
use kindling_kernels::attention::{AttentionInputs, AttentionOptions, backward, forward};
use kindling_kernels::ragged::SegmentTable;
use kindling_kernels::{KernelError, TensorHandle};

use super::fixture::{Fixture, Force, Layout};
use crate::harness::*;

/// The driver itself unrolls a loop over a narrower head, which then takes no turns.
const DIM: usize = 64;

/// With equal scores, each query takes the mean of the values, which are `last` for the last key and
/// 0 before it. Gives that mean, and if asked the gradient of the values.
fn mean_of_values(
    fixture: &Fixture,
    [queries, keys]: [usize; 2],
    last: f64,
    with_gradient: bool,
) -> Result<(Array, Option<Array>), KernelError> {
    let repeated = |value, rows, dim| {
        let (one, _) = fixture.input(&Array::full(&[1, 1, 1], value));
        TensorHandle::new(one.handle, [rows, 1, dim], [0, 0, 0], one.dtype)
    };
    let (q, k) = (repeated(0.0, queries, DIM), repeated(0.0, keys, DIM));
    let values = Array::from_fn(&[keys, 1, 1], |key| last * f64::from(key + 1 == keys));
    let (v, _) = fixture.input(&values);
    let [of_queries, of_keys] =
        [queries, keys].map(|rows| SegmentTable::new(&[rows]).unwrap().upload(&fixture.client));
    let mut inputs = AttentionInputs::new(&q, &k, &v, &of_queries, AttentionOptions::new());
    inputs.keys = Some(&of_keys);

    let launcher = fixture.launcher();
    let attended = forward(&launcher, &inputs)?;
    let (grad, wanted) = (repeated(1.0, queries, 1), [false, false, with_gradient]);
    let [_, _, of_v] = backward(&launcher, &inputs, &attended, &grad, wanted)?;
    Ok((
        fixture.read(&attended.output),
        of_v.map(|of_v| fixture.read(&of_v)),
    ))
}

fn dense_f32() -> Option<Fixture> {
    Fixture::new(DType::F32, Layout::Dense, Force::Nothing)
}

fn scalar(value: usize) -> Array {
    Array::full(&[1, 1, 1], value as f64)
}

#[test]
fn every_key_of_a_long_sequence_counts() {
    let Some(fixture) = dense_f32() else { return };
    let keys = 5 << 17;
    let (mean, _) = mean_of_values(&fixture, [1, keys], keys as f64, false).unwrap();
    assert_close(&mean, &scalar(1), DType::F32, "the mean");
}

#[test]
fn every_query_of_a_long_sequence_counts() {
    let Some(fixture) = dense_f32() else { return };
    let queries = 5 << 16;
    let (_, of_v) = mean_of_values(&fixture, [queries, 1], 1.0, true).unwrap();
    assert_exact(&of_v.unwrap(), &scalar(queries), "the gradient");
}

#[test]
fn a_sequence_that_the_device_would_cut_short_is_refused() {
    let Some(fixture) = dense_f32() else { return };
    let keys = 1 << 21;
    match mean_of_values(&fixture, [1, keys], keys as f64, false) {
        Ok((mean, _)) => assert_close(&mean, &scalar(1), DType::F32, "the mean"),
        Err(error) => assert!(error.to_string().contains("on lavapipe"), "{error}"),
    }
}
