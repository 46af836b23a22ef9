//! The properties. Their sums are taken on the host, in f64.

use burn::tensor::DType;
use kindling_catalogue::AnyTensor;

use super::trial::Trial;
use crate::harness::{Array, assert_agrees, assert_outputs, tolerances};

/// Values, in inference and in training, and gradients are the oracle's.
pub fn agrees_with_the_oracle(trial: &Trial) {
    let (case, dtype) = (&trial.case, trial.setting.dtype);
    let (inputs, incoming) = trial.data();
    let expected = case.op.oracle(&inputs, &incoming);
    assert_outputs(
        &case.outputs,
        trial.infer(&inputs),
        &expected.outputs,
        dtype,
        "inference",
    );
    if incoming.is_empty() {
        return;
    }
    let (outputs, grads) = trial.differentiate(&inputs, &incoming);
    assert_outputs(&case.outputs, outputs, &expected.outputs, dtype, "training");
    for (number, (input, found)) in case.inputs.iter().zip(&grads).enumerate() {
        assert_agrees(
            input,
            found,
            &expected.grads[number],
            input.precision(dtype),
            "the gradients",
        );
    }
}

/// `<A x, y> = <x, A^T y>` for each input, of an op that is linear in each.
/// `A^T` is the backward pass, and then the public op that is the adjoint.
pub fn has_its_adjoint(trial: &Trial) {
    let ((inputs, y), dtype) = (trial.data(), trial.setting.dtype);
    let forward = Dot::of_outputs(trial.infer(&inputs), &y, dtype);
    for (i, back) in trial.differentiate(&inputs, &y).1.iter().enumerate() {
        forward.assert_equals(Dot::of(back, &inputs[i], dtype), &format!("gradient {i}"));
    }
    if let Some(adjoint) = trial.case.op.adjoint() {
        let device = &trial.setting.device;
        let back = adjoint
            .function(device)
            .apply(vec![AnyTensor::upload(&y[0], dtype, device)]);
        forward.assert_equals(Dot::of_outputs(back, &inputs[..1], dtype), "the adjoint op");
    }
}

const STEP: f64 = 1.0 / (1 << 22) as f64;

/// Each gradient predicts the op's own central difference along a random direction.
pub fn matches_finite_differences(trial: &Trial) {
    // Moved off the samples' grid, on which ties are common.
    let ((mut inputs, incoming), directions) = (trial.data(), trial.directions(1));
    for (input, jitter) in inputs.iter_mut().zip(trial.directions(2)) {
        *input = moved(input, &jitter, 1.0 / 509.0);
    }
    for (i, direction) in directions.iter().enumerate() {
        let sides = [STEP, -STEP].map(|step| {
            let mut side = inputs.clone();
            side[i] = moved(&inputs[i], direction, step);
            side
        });
        let incoming = away_from_kinks(trial, [&sides[0], &inputs, &sides[1]], &incoming);
        let [above, below] =
            sides.map(|side| Dot::of_outputs(trial.infer(&side), &incoming, DType::F64));
        let difference = Dot {
            value: (above.value - below.value) / (2.0 * STEP),
            error: (above.error + below.error) / (2.0 * STEP),
        };
        let (_, grads) = trial.differentiate(&inputs, &incoming);
        let predicted = Dot::of(&grads[i], direction, DType::F64);
        difference.assert_equals(predicted, &format!("input {i}"));
    }
}

fn moved(from: &Array, direction: &Array, step: f64) -> Array {
    Array::from_fn(&from.shape, |i| from.data[i] + step * direction.data[i])
}

/// `incoming`, with 0 for each result that bends, jumps or is infinite between `points`.
fn away_from_kinks(trial: &Trial, points: [&[Array]; 3], incoming: &[Array]) -> Vec<Array> {
    let outputs = points.map(|inputs| trial.case.op.oracle(inputs, incoming).outputs);
    let masked = |(output, grad): (usize, &Array)| {
        Array::from_fn(&grad.shape, |i| {
            let [above, middle, below] = outputs.each_ref().map(|at| at[output].data[i]);
            let smooth = (above - 2.0 * middle + below).abs() <= 1e-10 * (1.0 + middle.abs());
            if smooth { grad.data[i] } else { 0.0 }
        })
    };
    incoming.iter().enumerate().map(masked).collect()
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

    /// Over those of `outputs` that have `weights`.
    fn of_outputs(outputs: Vec<AnyTensor>, weights: &[Array], dtype: DType) -> Self {
        let each = outputs.into_iter().zip(weights);
        let each = each.map(|(output, weights)| Self::of(&output.download(), weights, dtype));
        let sum = each.reduce(|a, b| Self {
            value: a.value + b.value,
            error: a.error + b.error,
        });
        sum.expect("some output has a gradient")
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
