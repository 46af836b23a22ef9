//! Splitting the jobs of the backward pass, where a few long ones would leave the device idle.
//!
//! That happens when a long sequence has few key heads, and when one side of cross-attention is
//! short. Each split takes every few steps of a run, and leaves *partial* gradients to be summed.

use super::inputs::AttentionInputs;
use super::policy::{MOST_SPLITS, PARTIALS_IN_A_SLOT, SHORTEST_SPLIT, USUAL_SLOTS};
use super::spans::Side;
use crate::launch::{KernelError, Launcher, Output, TensorHandle, accumulator, scratch};
use crate::primitives::reduce::sum_partials;
use crate::primitives::segments::SegmentCounts;

/// The slots of one side, for one key head.
#[derive(Clone, Copy)]
struct Extent {
    slots: usize,
    mean: usize,
    longest: usize,
}

impl Extent {
    fn new(counts: SegmentCounts, group: usize) -> Self {
        let mean = counts.rows().div_ceil(counts.segments());
        // Of a batch that is refilled in place, only the mean length is known.
        let longest = match counts.is_exact() {
            true => counts.longest(),
            false => mean,
        };
        Self {
            slots: counts.rows() * group,
            mean: mean * group,
            longest: longest * group,
        }
    }
}

/// How many ways to split the jobs that own `side`.
pub(super) fn splits(launcher: &Launcher, inputs: &AttentionInputs, side: Side) -> usize {
    let queries = Extent::new(inputs.queries.counts, inputs.group());
    let keys = Extent::new(inputs.keys.unwrap_or(inputs.queries).counts, 1);
    let (own, streamed, group) = match side {
        Side::Queries => (queries, keys, 1),
        Side::Keys => (keys, queries, inputs.group()),
    };
    let [before, after] = inputs.options.reach();
    let window = before.saturating_add(after).saturating_add(USUAL_SLOTS);
    let seen = streamed.longest.min(window.saturating_mul(group));
    let heads = inputs.key_heads();
    ways(
        own,
        [streamed.mean, seen],
        heads,
        launcher.multiprocessors(),
    )
}

/// A job streams `mean` slots on average, and at most `most`.
fn ways(own: Extent, [mean, most]: [usize; 2], heads: usize, multiprocessors: usize) -> usize {
    // All the work comes to at least this many of the longest jobs.
    let busy = own.longest.max(own.slots / most.div_ceil(mean));
    let filling = multiprocessors / (busy.div_ceil(USUAL_SLOTS) * heads);
    // Splits divide the longest job, and multiply the partials. The sum of both is least here.
    let worthwhile = (most.saturating_mul(PARTIALS_IN_A_SLOT) / (own.slots * heads)).isqrt();
    (filling.min(worthwhile).min(most / SHORTEST_SPLIT)).clamp(1, MOST_SPLITS)
}

/// Room for the partials of `result`, with the splits end to end.
pub(super) fn partials_of(
    launcher: &Launcher,
    result: &TensorHandle,
    splits: usize,
) -> TensorHandle {
    let [rows, heads, dim] = std::array::from_fn(|dim| result.shape()[dim]);
    let shape = [splits * rows, heads, dim];
    scratch(launcher, &shape, accumulator(result.dtype))
}

pub(super) fn sum_into(
    launcher: &Launcher,
    partials: &TensorHandle,
    result: &TensorHandle,
) -> Result<(), KernelError> {
    let elements = result.shape().num_elements();
    let shape = [partials.shape().num_elements() / elements, elements, 1];
    let flat = TensorHandle::new_contiguous(shape, partials.handle.clone(), partials.dtype);
    sum_partials(launcher, &flat, &[&Output::over(result.clone())])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For the keys of self-attention, on an H100.
    fn of_keys(lengths: &[usize], [heads, key_heads]: [usize; 2]) -> usize {
        let counts = SegmentCounts::of(lengths);
        let queries = Extent::new(counts, heads / key_heads);
        let streamed = [queries.mean, queries.longest];
        ways(Extent::new(counts, 1), streamed, key_heads, 132)
    }

    #[test]
    fn only_jobs_that_would_leave_the_device_idle_are_split() {
        let beside_short = [&[4096][..], &[64; 31]].concat();
        assert_eq!(of_keys(&beside_short, [32, 1]), 4);
        assert_eq!(of_keys(&beside_short, [16, 2]), 2);
        assert_eq!(of_keys(&beside_short, [16, 16]), 1);
        assert_eq!(of_keys(&[4096; 4], [32, 1]), 1);
        let mixed = [2048, 37, 512, 1100, 200, 199].repeat(4);
        assert_eq!(of_keys(&mixed, [9, 3]), 1);
        assert_eq!(of_keys(&[40; 8], [4, 1]), 1);
    }
}
