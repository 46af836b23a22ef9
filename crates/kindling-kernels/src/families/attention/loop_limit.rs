//! Keeping a job within the turns that a device lets a unit's loops take.

use super::inputs::AttentionInputs;
use super::spans::Side;
use super::tiling::{Operands, Tiling};
use crate::launch::{KernelError, Launcher, most_turns};

/// Unrolls the products of `tiling` if its longest job would pass the limit, and refuses a job that
/// would pass it even so.
pub(super) fn within_loop_limit(
    launcher: &Launcher,
    inputs: &AttentionInputs,
    operands: &Operands,
    mut tiling: Tiling,
    splits: usize,
) -> Result<Tiling, KernelError> {
    let Some(turns) = most_turns(launcher.client().properties()) else {
        return Ok(tiling);
    };
    let slots = most_streamed(inputs, tiling);
    // A run can start within a step, and loading and storing its own slots is worth another.
    let runs = (inputs.queries.counts.segments()).min(2 * tiling.rows);
    let steps = slots.div_ceil(splits * tiling.step) + 2 * runs;
    let [of_products, others] = turns_in_a_step(operands, tiling);
    if steps * others > turns {
        let streamed = match tiling.side {
            Side::Queries => "keys",
            Side::Keys => "queries for one key head",
        };
        return Err(KernelError::Argument(format!(
            "a tile may see {slots} {streamed}, which is past the limit of {} on lavapipe, \
             the software Vulkan driver; use Flex or a GPU",
            (turns / others).saturating_sub(2 * runs) * splits * tiling.step
        )));
    }
    tiling.tiles.unrolls_depth = steps * (of_products + others) > turns;
    Ok(tiling)
}

/// The most slots that one job can stream.
fn most_streamed(inputs: &AttentionInputs, tiling: Tiling) -> usize {
    let (streamed, group) = match tiling.side {
        Side::Queries => (inputs.keys.unwrap_or(inputs.queries).counts, 1),
        Side::Keys => (inputs.queries.counts, inputs.group()),
    };
    if inputs.keys.is_some() {
        return streamed.rows() * group;
    }
    // A job owns less than two tiles, and only its first and last sequences reach beyond those.
    let [before, after] = inputs.options.reach();
    let beyond = streamed.longest().min(before.max(after));
    streamed.rows().min(2 * (tiling.rows + beyond)) * group
}

/// The most turns that a step's products take, and the most that its other loops do.
fn turns_in_a_step(operands: &Operands, tiling: Tiling) -> [usize; 2] {
    let Tiling {
        tiles, step, dims, ..
    } = tiling;
    let of_scores: usize = dims[..operands.own.len()].iter().map(|dim| dim + 1).sum();
    let of_results = operands.results.iter().flatten().count() * (step + 1);
    let loading = |dim: &usize| (dim * step.max(tiling.rows)).div_ceil(tiles.units) + 1;
    let of_loads: usize = dims.iter().map(loading).sum();
    // The forward pass reduces each row's scores. The backward pass loads stats instead, in fewer.
    let of_rows = tiling.scores().own_rows() * tiles.lanes;
    [of_scores + of_results, 1 + of_loads + of_rows]
}
