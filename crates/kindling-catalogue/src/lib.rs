//! Plain f64 host loops that define what each op computes. Tests and examples compare against them.
//!
//! An op's function gives its result; its `_backward` twin gives the gradients of its inputs from
//! the gradient of that result. The scans, the norm and the binary ops give both from one function.

pub mod activation;
mod array;
pub mod elementwise;
pub mod embedding;
pub mod linear;
pub mod norm;
pub mod patches;
pub mod ragged;
pub mod scan;

pub use array::Array;

/// The index of the maximum: the first NaN if there is one, or else the first of the largest.
fn first_max(values: impl Iterator<Item = f64>) -> Option<usize> {
    let beats = |new: f64, old: f64| !old.is_nan() && (new.is_nan() || new > old);
    let best = values
        .enumerate()
        .reduce(|old, new| if beats(new.1, old.1) { new } else { old });
    best.map(|(index, _)| index)
}
