use kindling_catalogue::scan::oracle;
use kindling_kernels::scan::{self as kernels, ScanOp, ScanSpec};

use super::tiling::tiled;
use crate::harness::*;

fn agree(ops: (ScanOp, Op), x: &Array, grad: &Array, course: &Course) {
    let (op, (value, x_grad)) = (ops.0, oracle::scan(x, ops.1, course, grad));
    tiled(3, x.data.len(), |t| {
        let on = t.rig.launcher();
        let segments = course.lengths.as_ref().map(|lengths| t.segments(lengths));
        let mut spec = ScanSpec::new(&course.dims);
        spec.segments = segments.as_ref();
        let huge_x = t.input(x);
        let found = kernels::scan(&on, huge_x.clone(), op, &spec).unwrap();
        t.check(&found, &value, &format!("{op:?}"));
        drop(found);
        let found = kernels::scan_backward(&on, Some(&huge_x), t.input(grad), op, &spec).unwrap();
        t.check(&found, &x_grad, &format!("{op:?}'s gradient"));
    });
}

/// Each copy adds up to zero, so one sum runs through them all.
#[test]
fn a_sum_of_one_sequence() {
    let [x, grad] = [1, 2].map(|seed| {
        let half = random(&[30_001], seed);
        vector(&[half.data.clone(), half.map(|value| -value).data].concat())
    });
    agree(OPS[0], &x, &grad, &along(&[0]));
}

#[test]
fn maxima_along_rows() {
    let [x, grad] = [1, 2].map(|seed| random(&[7, 9001], seed));
    agree(OPS[2], &x, &grad, &along(&[1]));
}

#[test]
fn log_sums_across_rows() {
    let [x, grad] = [1, 2].map(|seed| random(&[9, 101, 72], seed));
    agree(OPS[4], &x, &grad, &along(&[1]));
}

#[test]
fn sums_of_segments() {
    let lengths = vec![3, 0, 700, 41, 1, 256];
    let [x, grad] = [1, 2].map(|seed| random(&[1001, 72], seed));
    let course = Course {
        lengths: Some(lengths),
        ..along(&[0])
    };
    agree(OPS[0], &x, &grad, &course);
}

fn recurrence(gates: &Array, inputs: &Array, dim: usize) {
    let (course, grad) = (along(&[dim]), random(&gates.shape, 2));
    let zeros = Array::full(&course.initial_shape(&gates.shape), 0.0);
    let (value, [of_gates, of_inputs, _]) =
        oracle::recurrence([gates, inputs, &zeros], &course, &grad);
    tiled(5, gates.data.len(), |t| {
        let (on, spec, gates) = (
            t.rig.launcher(),
            ScanSpec::new(&course.dims),
            t.input(gates),
        );
        let states = kernels::linear_recurrence(&on, &gates, t.input(inputs), None, &spec).unwrap();
        t.check(&states, &value, "states");
        let grad = t.input(&grad);
        let grads =
            kernels::linear_recurrence_backward(&on, &gates, Some(&states), None, grad, &spec)
                .unwrap();
        t.check(&grads.inputs, &of_inputs, "inputs' gradient");
        let allowed = gate_tolerances(t.rig.dtype, &of_gates);
        t.check_within(&grads.gates.unwrap(), &of_gates, allowed, "gates' gradient");
    });
}

#[test]
fn a_recurrence_of_one_sequence() {
    let (mut gates, mut inputs) = (random_gates(&[60_001]), random(&[60_001], 1));
    // No state passes from one copy to the next, and no gradient passes back.
    (gates.data[0], gates.data[60_000], inputs.data[60_000]) = (0.0, 0.0, 0.0);
    recurrence(&gates, &inputs, 0);
}

#[test]
fn a_recurrence_across_rows() {
    let shape = [9, 101, 72];
    recurrence(&random_gates(&shape), &random(&shape, 1), 1);
}
