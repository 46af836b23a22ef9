//! Recurrences with a state.

mod causal_conv;
mod chunked;
pub mod oracle;
mod selective;

use std::ops::RangeInclusive;

pub(crate) use self::causal_conv::causal_conv1d;
pub(crate) use self::chunked::{gated_delta_rule, ssd};
pub(crate) use self::selective::selective_scan;
use crate::Element;
use crate::prelude::*;
use crate::ragged::Batch;

/// A parameter or a state, in the type that the kernels take it in.
fn in_full_precision(name: &'static str, shape: &[usize]) -> Operand {
    Operand::new(name, shape).of_type(Element::Accumulator)
}

/// Gives every input the type of the rows, in both half types.
fn all_in_halves(mut case: Case) -> Case {
    case.inputs
        .iter_mut()
        .for_each(|input| input.element = Element::Own);
    case.in_types(&[DType::F16, DType::BF16])
}

/// The next of `inputs`, if the call has it.
fn next_if<T>(inputs: &mut impl Iterator<Item = T>, present: bool) -> Option<T> {
    present.then(|| inputs.next().expect("an input is missing"))
}

/// Those of `all` that the call has.
fn only_present<T, const N: usize>(present: [bool; N], all: [T; N]) -> Vec<T> {
    let marked = all.into_iter().zip(present);
    marked
        .filter_map(|(item, present)| present.then_some(item))
        .collect()
}

/// A batch and a size, neither empty. Fusion would merge the tests' ops on an empty result with
/// those on the other, and skip both.
fn drawn(sizes: RangeInclusive<usize>) -> impl Strategy<Value = (Batch, usize)> {
    let batch = Batch::drawn().prop_filter("empty", |batch| batch.rows() * batch.width > 0);
    (batch, sizes)
}

/// The benchmarks' batches of 16,384 rows, each with its name: documents of mixed lengths, one long
/// segment, and short ones.
fn benchmark_batches(scale: Scale, width: usize) -> [(&'static str, Batch); 3] {
    let (rows, width) = (scale.rows(16_384), scale.size(width));
    [
        ("mixed", Batch::new(sizes::mixed(scale), width)),
        ("one segment", Batch::new([rows], width)),
        ("lengths 1 to 80", Batch::new(sizes::up_to(80, rows), width)),
    ]
}

/// The benchmarks' step of generation, with its name. Its calls start from initial states.
fn generation_batch(scale: Scale, width: usize) -> (&'static str, Batch) {
    let batch = Batch::new(vec![1; scale.size(256)], scale.size(width));
    ("one row from each of 256 states", batch)
}

/// Kernel variants in which small inputs are copied into the workspace.
const LEAST_LIMITS: [Variant; 2] = [
    Variant(DType::F32, Layout::Gapped, Force::LeastLimits),
    Variant(DType::BF16, Layout::Padded, Force::LeastLimits),
];
