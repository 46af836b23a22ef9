//! What the public and the kernel tests of scans share.

use burn::tensor::DType;
use burn_kindling::ScanOp;
pub use kindling_catalogue::scan::oracle::{Course, Op};

use super::{Array, random, with_specials};

pub const OPS: [(ScanOp, Op); 5] = [
    (ScanOp::Sum, Op::Sum),
    (ScanOp::Prod, Op::Prod),
    (ScanOp::Max, Op::Max),
    (ScanOp::Min, Op::Min),
    (ScanOp::LogSumExp, Op::LogSumExp),
];

pub fn along(dims: &[usize]) -> Course {
    Course {
        dims: dims.to_vec(),
        ..Course::default()
    }
}

/// `course` forward and backward, each inclusive and exclusive.
pub fn every_way(course: &Course) -> [Course; 4] {
    [(false, false), (true, true), (true, false), (false, true)].map(|(exclusive, reverse)| {
        Course {
            exclusive,
            reverse,
            ..course.clone()
        }
    })
}

/// Data on which `op` neither dies away nor overflows over a long sequence.
pub fn scannable(op: Op, shape: &[usize]) -> Array {
    match op {
        Op::Prod => random(shape, 1).map(tame_factor),
        Op::Max | Op::Min => with_specials(shape, 4000, 1),
        Op::Sum | Op::LogSumExp => random(shape, 1),
    }
}

/// Mostly signs, so that a long product stays within even an f16's range.
pub fn tame_factor(sample: f64) -> f64 {
    match (sample * 32.0) as i32 {
        0 => 1.25,
        1 => 0.75,
        _ => sample.signum(),
    }
}

/// Gates within -1..1, some of them zero.
pub fn random_gates(shape: &[usize]) -> Array {
    random(shape, 3).map(|value| value / 4.0)
}

/// The relative and absolute error allowed in the gates' gradient, which multiplies by states
/// that were rounded to `dtype`, and so is rounded twice.
pub fn gate_tolerances(dtype: DType, expected: &Array) -> (f64, f64) {
    let (relative, absolute) = super::tolerances(dtype, expected);
    (2.0 * relative, absolute)
}

/// The same for the logits' gradient. That takes a difference with a rounded state, so the state's
/// rounding is an absolute error.
pub fn logit_tolerances(dtype: DType, expected: &Array) -> (f64, f64) {
    let (relative, noise) = super::tolerances(dtype, expected);
    let largest = super::largest_magnitude(expected);
    (relative, noise.max(relative * largest))
}
