//! Splitting the keys of a few queries between cubes, which is known as flash-decoding.
//!
//! Each split takes every few steps of a run, and writes the attention over those keys alone. The
//! splits' normalizers then weigh their outputs as logits weigh values.

use cubecl::prelude::*;

use super::attended::Attended;
use super::heads::Heads;
use super::inputs::AttentionInputs;
use super::policy::{MOST_SPLITS, SHORTEST_SPLIT, SPLIT_WAVES, USUAL_SLOTS};
use super::scoring::Scoring;
use crate::launch::{KernelError, Launcher, buffer};
use crate::primitives::online_softmax::inverse;
use crate::primitives::tile::Tiles;
use crate::primitives::types::{Acc, Stored};

/// How many ways to split the keys. Self-attention has as many queries as keys, and never needs to.
pub(super) fn splits(launcher: &Launcher, inputs: &AttentionInputs) -> usize {
    let Some(keys) = inputs.keys else {
        return 1;
    };
    let rows = inputs.q.shape()[0];
    let tiles = (rows * inputs.group() / USUAL_SLOTS).max(rows.min(keys.counts.segments()));
    let filling = SPLIT_WAVES * launcher.multiprocessors() / (tiles * inputs.key_heads());
    (filling.min(keys.counts.longest() / SHORTEST_SPLIT)).clamp(1, MOST_SPLITS)
}

/// Writes to `whole` the attention over all the keys, from that of the splits.
pub(super) fn merge(
    launcher: &Launcher,
    inputs: &AttentionInputs,
    parts: &Attended,
    whole: &Attended,
    tiles: Tiles,
) -> Result<(), KernelError> {
    let (shape, units) = (whole.output.shape(), launcher.units());
    let grid = launcher.grid(shape.num_elements().div_ceil(units), units, [&parts.output])?;
    let splits = parts.output.shape()[0] / shape[0];
    // SAFETY: all four tensors are dense, and the parts have `splits` times the whole's elements.
    unsafe {
        merge_splits::launch_unchecked::<Stored, Acc>(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            buffer(&parts.output),
            buffer(&parts.normalizers),
            buffer(&whole.output),
            buffer(&whole.normalizers),
            Heads::arg(inputs),
            shape[2],
            splits,
            Scoring::arg(inputs, tiles),
            [whole.output.dtype, parts.output.dtype],
        );
    }
    Ok(())
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn merge_splits<E: Float, A: Float>(
    outputs: &[Acc],
    normalizers: &[Acc],
    output: &mut [Stored],
    normalizer: &mut [Acc],
    heads: &Heads,
    dim: usize,
    splits: usize,
    scoring: &Scoring,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let element = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    if element < heads.count * dim {
        let place = heads.place(element / dim);
        let mut largest = Acc::min_value();
        for split in 0..splits {
            largest = max(largest, normalizers[split * heads.count + place]);
        }
        let mut sum = Acc::from_int(0);
        let mut total = Acc::from_int(0);
        for split in 0..splits {
            let weight = scoring.weight(normalizers[split * heads.count + place], largest);
            sum += weight;
            total += weight * outputs[split * heads.count * dim + element];
        }
        output[element] = Stored::cast_from(total * inverse::<Acc>(sum));
        if element % dim == 0 {
            normalizer[place] = scoring.normalizer(largest, sum);
        }
    }
}
