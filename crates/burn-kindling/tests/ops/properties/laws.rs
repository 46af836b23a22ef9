//! The properties. Their sums are taken on the host, in f64.

use burn::tensor::DType;
use proptest::prelude::*;

use super::case::Case;
use super::run::Run;
use super::runner::{Trial, for_all};
use super::view::View;
use crate::harness::{Array, FLOATS, assert_close, assert_within, tolerances};

/// Values, in inference and in training, and gradients are the oracle's.
pub fn agrees_with_the_oracle<C: Case>(cases: impl Strategy<Value = C>) {
    for_all(cases, &FLOATS, |trial| {
        let (inputs, dtype) = (trial.inputs(), trial.setting.dtype);
        let (value, grads) = trial.oracle(&inputs);
        assert_close(&trial.infer(&inputs), &value, dtype, "inference");
        let (found, found_grads) = trial.differentiate(&inputs, &trial.grad(&value.shape));
        assert_close(&found, &value, dtype, "training");
        for (i, found) in found_grads.iter().enumerate() {
            let (relative, absolute) = trial.case.gradient_tolerances(i, dtype, &grads[i]);
            assert_within(
                found,
                &grads[i],
                relative,
                absolute,
                &format!("gradient {i}"),
            );
        }
        Ok(())
    });
}

/// `<A x, y> = <x, A^T y>` for each input, of ops that are linear in each.
/// `A^T` is the backward pass, and then the public op that is the adjoint.
pub fn has_its_adjoint<C: Case>(cases: impl Strategy<Value = C>) {
    for_all(cases, &FLOATS, |trial| {
        let (inputs, dtype) = (trial.inputs(), trial.setting.dtype);
        let image = trial.infer(&inputs);
        let y = [trial.grad(&image.shape)];
        let forward = Dot::of(&image, &y[0], dtype);
        for (i, back) in trial.differentiate(&inputs, &y[0]).1.iter().enumerate() {
            forward.assert_equals(Dot::of(back, &inputs[i], dtype), &format!("gradient {i}"));
        }
        if let Some(adjoint) = trial.case.adjoint() {
            let (back, _) = adjoint.apply(Run::new(&trial.setting, &y, &[View::Dense], None));
            forward.assert_equals(Dot::of(&back, &inputs[0], dtype), "the adjoint op");
        }
        Ok(())
    });
}

const STEP: f64 = 1.0 / (1 << 22) as f64;

/// Each gradient predicts the op's own central difference along a random direction.
pub fn matches_finite_differences<C: Case>(cases: impl Strategy<Value = C>) {
    for_all(cases, &[DType::F64], |trial| {
        // Moved off the samples' grid, on which ties are common.
        let (mut inputs, directions) = (trial.inputs(), trial.samples(1));
        for (input, jitter) in inputs.iter_mut().zip(trial.samples(2)) {
            *input = moved(input, &jitter, 1.0 / 509.0);
        }
        for (i, direction) in directions.iter().enumerate() {
            let sides = [STEP, -STEP].map(|step| {
                let mut side = inputs.clone();
                side[i] = moved(&inputs[i], direction, step);
                side
            });
            let grad = away_from_kinks(trial, [&sides[0], &inputs, &sides[1]]);
            let [above, below] = sides.map(|side| Dot::of(&trial.infer(&side), &grad, DType::F64));
            let difference = Dot {
                value: (above.value - below.value) / (2.0 * STEP),
                error: (above.error + below.error) / (2.0 * STEP),
            };
            let (_, grads) = trial.differentiate(&inputs, &grad);
            let predicted = Dot::of(&grads[i], direction, DType::F64);
            difference.assert_equals(predicted, &format!("input {i}"));
        }
        Ok(())
    });
}

fn moved(from: &Array, direction: &Array, step: f64) -> Array {
    Array::from_fn(&from.shape, |i| from.data[i] + step * direction.data[i])
}

/// An incoming gradient that is 0 for each result that bends, jumps or is infinite between `points`.
fn away_from_kinks<C: Case>(trial: &Trial<C>, points: [&[Array]; 3]) -> Array {
    let [above, middle, below] = points.map(|inputs| trial.oracle(inputs).0);
    let grad = trial.grad(&middle.shape);
    Array::from_fn(&grad.shape, |i| {
        let bend = above.data[i] - 2.0 * middle.data[i] + below.data[i];
        let smooth = bend.abs() <= 1e-10 * (1.0 + middle.data[i].abs());
        if smooth { grad.data[i] } else { 0.0 }
    })
}

/// A dot product, and the error that the harness's tolerances allow it.
#[derive(Clone, Copy)]
struct Dot {
    value: f64,
    error: f64,
}

impl Dot {
    /// A weight of 0 leaves its element out, even an infinite one.
    fn of(computed: &Array, weights: &Array, dtype: DType) -> Self {
        assert_eq!(computed.shape, weights.shape);
        let (relative, absolute) = tolerances(dtype, computed);
        let (mut value, mut error) = (0.0, 0.0);
        for (element, &weight) in computed.data.iter().zip(&weights.data) {
            if weight != 0.0 {
                value += element * weight;
                error += (relative * element.abs() + absolute) * weight.abs();
            }
        }
        Self { value, error }
    }

    #[track_caller]
    fn assert_equals(self, other: Self, context: &str) {
        let (a, b, allowed) = (self.value, other.value, self.error + other.error);
        assert!(
            allowed.is_finite() && (a - b).abs() <= allowed,
            "{context}: {a:e} and {b:e} differ by more than {allowed:e}"
        );
    }
}
