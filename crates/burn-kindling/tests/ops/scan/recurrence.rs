use super::*;

pub(super) fn recurrence_agrees<const D: usize>(setting: &Setting, gates: &Array, course: &Course) {
    let (inputs, grad) = (random(&gates.shape, 1), random(&gates.shape, 2));
    let initial = random(&course.initial_shape(&gates.shape), 4);
    let recur = |gates: Tensor<D>, inputs, initial| {
        linear_recurrence(gates, inputs, initial, options(course, &setting.device))
    };

    let (value, grads) = oracle::recurrence([gates, &inputs, &initial], course, &grad);
    let op = |[gates, inputs, initial]: [_; 3]| recur(gates, inputs, Some(initial));
    setting.expect(
        [gates, &inputs, &initial],
        op,
        &value,
        &grad,
        grads.each_ref(),
    );

    // With no initial state, and gates that want no gradient.
    let (value, grads) = oracle::recurrence([gates, &inputs, &initial.map(|_| 0.0)], course, &grad);
    let op = |[inputs]: [Tensor<D>; 1]| {
        recur(upload(gates, setting.dtype, &inputs.device()), inputs, None)
    };
    setting.expect([&inputs], op, &value, &grad, [&grads[1]]);
}

#[test]
fn the_recurrence_agrees_every_way() {
    for setting in in_f32() {
        for course in every_way(&packed(1, &[5, 0, 1, 30])) {
            recurrence_agrees::<3>(&setting, &random_gates(&[2, 36, 4]), &course);
        }
        recurrence_agrees::<3>(&setting, &random_gates(&[4, 3, 5]), &along(&[0, 2]));
    }
}

#[test]
fn the_gated_recurrence_agrees() {
    let ways = every_way(&packed(1, &[5, 0, 1, 30]));
    for setting in settings(&[DType::F32, DType::F64]) {
        for (shape, course) in [([2, 36, 4], &ways[0]), ([4, 36, 1], &ways[3])] {
            let [mut logits, inputs, grad] = [1, 2, 3].map(|seed| random(&shape, seed));
            logits.data[7..9].copy_from_slice(&[200.0, -200.0]);
            let initial = random(&course.initial_shape(&shape), 4);
            let tensors = [&logits, &inputs, &initial];
            let (value, grads) = oracle::gated_recurrence(tensors, course, &grad);
            let op = |[logits, inputs, initial]: [Tensor<3>; 3]| {
                gated_recurrence(
                    logits,
                    inputs,
                    Some(initial),
                    options(course, &setting.device),
                )
            };
            setting.expect(tensors, op, &value, &grad, grads.each_ref());
        }
    }
}

#[test]
fn gates_near_one_carry_far() {
    // Exact in f32, and close enough to 1 that the first step still counts at the last.
    let gates = random(&[10_000], 3).map(|value| 1.0 - value.abs() / 8192.0);
    let (inputs, grad) = (random(&[10_000], 1), random(&[10_000], 2));
    let (value, [of_gates, of_inputs, _]) =
        oracle::recurrence([&gates, &inputs, &vector(&[0.0])], &along(&[0]), &grad);
    for setting in in_f32() {
        let op = |[gates, inputs]: [Tensor<1>; 2]| {
            linear_recurrence(gates, inputs, None, ScanOptions::dim(0))
        };
        let (states, grads) = setting.differentiate(false, [&gates, &inputs], &grad, op);
        for (actual, expected) in [
            (&states, &value),
            (&grads[0], &of_gates),
            (&grads[1], &of_inputs),
        ] {
            // Each of 10,000 gates adds a rounding error, and those grow as their square root.
            let (relative, absolute) = tolerances(DType::F32, expected);
            assert_within(
                actual,
                expected,
                relative,
                10.0 * absolute,
                "a long recurrence",
            );
        }
    }
}
