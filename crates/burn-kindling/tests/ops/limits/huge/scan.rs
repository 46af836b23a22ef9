use kindling_catalogue::scan::oracle::{self, Traversal};
use kindling_catalogue::tolerance;
use kindling_kernels::scan::{self as kernels, ScanOp, ScanSpec};

use super::tiling::tiled;
use crate::harness::*;

/// Gates within -1..1, some of them zero.
fn random_gates(shape: &[usize]) -> Array {
    random(shape, 3).map(|value| value / 4.0)
}

fn agree(op: ScanOp, x: &Array, grad: &Array, traversal: &Traversal) {
    let (value, x_grad) = oracle::scan(x, op, traversal, grad);
    tiled(3, x.data.len(), |t| {
        let on = t.fixture.launcher();
        let segments = traversal
            .lengths
            .as_ref()
            .map(|lengths| t.segments(lengths));
        let mut spec = ScanSpec::new(&traversal.dims);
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
    agree(ScanOp::Sum, &x, &grad, &Traversal::along(&[0]));
}

#[test]
fn maxima_along_rows() {
    let [x, grad] = [1, 2].map(|seed| random(&[7, 9001], seed));
    agree(ScanOp::Max, &x, &grad, &Traversal::along(&[1]));
}

#[test]
fn log_sums_across_rows() {
    let [x, grad] = [1, 2].map(|seed| random(&[9, 101, 72], seed));
    agree(ScanOp::LogSumExp, &x, &grad, &Traversal::along(&[1]));
}

#[test]
fn sums_of_segments() {
    let lengths = vec![3, 0, 700, 41, 1, 256];
    let [x, grad] = [1, 2].map(|seed| random(&[1001, 72], seed));
    let traversal = Traversal {
        lengths: Some(lengths),
        ..Traversal::along(&[0])
    };
    agree(ScanOp::Sum, &x, &grad, &traversal);
}

fn recurrence(gates: &Array, inputs: &Array, dim: usize) {
    let (traversal, grad) = (Traversal::along(&[dim]), random(&gates.shape, 2));
    let zeros = Array::full(&traversal.initial_shape(&gates.shape), 0.0);
    let (value, [of_gates, of_inputs, _]) =
        oracle::recurrence([gates, inputs, &zeros], &traversal, &grad);
    tiled(5, gates.data.len(), |t| {
        let (on, spec, gates) = (
            t.fixture.launcher(),
            ScanSpec::new(&traversal.dims),
            t.input(gates),
        );
        let states = kernels::linear_recurrence(&on, &gates, t.input(inputs), None, &spec).unwrap();
        t.check(&states, &value, "states");
        let grad = t.input(&grad);
        let grads =
            kernels::linear_recurrence_backward(&on, &gates, Some(&states), None, grad, &spec)
                .unwrap();
        t.check(&grads.inputs, &of_inputs, "inputs' gradient");
        let allowed = tolerance::rounded_twice(t.fixture.dtype, &of_gates);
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
