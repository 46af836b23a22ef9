//! Scans as serial loops, for backends without CubeCL.

mod integers;
mod operators;
mod sequences;

use burn::tensor::Tensor;
use kindling_kernels::scan::ScanOp;

use crate::backend::direct::{self, Backward, Loops, Real};
pub(super) use integers::int_scan;
use operators::{Extremum, LogSumExp, Operator, Product, Sum};
pub(super) use sequences::{Sequences, Way, times};

#[track_caller]
pub(super) fn float_scan<const D: usize>(
    name: &str,
    x: Tensor<D>,
    op: ScanOp,
    sequences: Sequences,
) -> Tensor<D> {
    let x = sequences.arrange(x);
    let (output, order) = ((x.dims(), x.dtype()), sequences.clone());
    order.restore(direct::run(
        name,
        Scan { op, sequences },
        [x.into()],
        output,
    ))
}

struct Scan {
    op: ScanOp,
    sequences: Sequences,
}

impl Loops<1> for Scan {
    type Saved = ();

    fn reads_inputs(&self) -> [bool; 1] {
        [self.op != ScanOp::Sum]
    }

    fn forward<R: Real>(&self, [x]: [&[R]; 1], [y]: [&mut [R]; 1]) {
        let (sequences, way) = (&self.sequences, Way::WithTheScan);
        match self.op {
            ScanOp::Sum => scan::<R, Sum>(sequences, way, x, y),
            ScanOp::Prod => scan::<R, Product>(sequences, way, x, y),
            ScanOp::Max => scan::<R, Extremum<true>>(sequences, way, x, y),
            ScanOp::Min => scan::<R, Extremum<false>>(sequences, way, x, y),
            ScanOp::LogSumExp => scan::<R, LogSumExp>(sequences, way, x, y),
        }
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, (), 1>, [of_x]: [&mut [R]; 1]) {
        let (sequences, [x], [grad]) = (&self.sequences, pass.inputs, pass.grads);
        match self.op {
            ScanOp::Sum => scan::<R, Sum>(sequences, Way::Against, grad, of_x),
            ScanOp::Prod => gradient::<R, Product>(sequences, x, grad, of_x),
            ScanOp::Max => gradient::<R, Extremum<true>>(sequences, x, grad, of_x),
            ScanOp::Min => gradient::<R, Extremum<false>>(sequences, x, grad, of_x),
            ScanOp::LogSumExp => gradient::<R, LogSumExp>(sequences, x, grad, of_x),
        }
    }
}

fn scan<R: Real, O: Operator<R>>(sequences: &Sequences, way: Way, x: &[R], y: &mut [R]) {
    // A step is a few instructions, so even this choice is worth making outside the loop.
    match sequences.exclusive {
        true => sequences.sweep_from(way, O::identity(), move |state, at| {
            y[at] = O::value(*state);
            *state = O::append(*state, x[at]);
        }),
        false => sequences.sweep_from(way, O::identity(), move |state, at| {
            *state = O::append(*state, x[at]);
            y[at] = O::value(*state);
        }),
    }
}

/// A linear recurrence against the scan, whose gates are the operator's slopes. It never divides.
fn gradient<R: Real, O: Operator<R>>(sequences: &Sequences, x: &[R], grad: &[R], of_x: &mut [R]) {
    // Each step's gate, and the gradient of the state that its result comes from.
    let mut steps = vec![[R::zero(); 2]; x.len()];
    sequences.sweep_from(Way::WithTheScan, (O::identity(), true), |state, at| {
        let (before, first) = *state;
        let (after, (gate, slope)) = (O::append(before, x[at]), O::slopes(before, x[at], first));
        steps[at] = [
            gate,
            grad[at] * O::value_slope(sequences.result(before, after)),
        ];
        (of_x[at], *state) = (slope, (after, false));
    });
    sequences.sweep_from(Way::Against, 0.0, |flow, at| {
        let [gate, grad] = steps[at].map(R::wide);
        of_x[at] = R::of(times(
            of_x[at].wide(),
            sequences.step_back(flow, grad, gate),
        ));
    });
}
