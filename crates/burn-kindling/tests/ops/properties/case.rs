//! What a family of ops tells the properties about itself.

use std::fmt::Debug;

use burn::tensor::DType;

use super::run::{Outcome, Run};
use super::view::View;
use crate::harness::{Array, tolerances};

/// Gives the incoming gradient for a result of some shape.
pub type Incoming<'a> = &'a dyn Fn(&[usize]) -> Array;

/// One op, with its sizes and options.
pub trait Case: Clone + Debug {
    /// The shape of each input.
    fn shapes(&self) -> Vec<Vec<usize>>;

    /// Calls the public function.
    fn apply(&self, run: Run) -> Outcome;

    fn oracle(&self, inputs: &[Array], grad: Incoming) -> Outcome;

    /// Moves a sample from -4..4 to where the op is defined and stays in range.
    fn element(&self, _input: usize, sample: f64) -> f64 {
        sample
    }

    /// Whether inputs in these layouts leave the op well conditioned.
    fn admits(&self, _views: &[View]) -> bool {
        true
    }

    fn gradient_tolerances(&self, _input: usize, dtype: DType, expected: &Array) -> (f64, f64) {
        tolerances(dtype, expected)
    }

    /// The public op that is this linear op's adjoint, if there is one.
    fn adjoint(&self) -> Option<Self> {
        None
    }
}
