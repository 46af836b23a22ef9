//! Sums across a whole launch: a second, small kernel adds up what the first one's units left.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::{BlockedSum, Blocks};
use crate::launch::{KernelError, Launcher, Output, Target, TensorHandle, buffer};
use crate::primitives::operator::Sum;
use crate::primitives::policy::reduce::{ADJACENT_CHANNELS, LARGEST_CUBE, LOADS, SMALLEST_CUBE};
use crate::primitives::scan::{Aggregate, ScanGroup, scan_cube};
use crate::primitives::types::{Acc, Stored};

/// Sums each channel of `partials`, a dense `[splits, channels, per_channel]`, in a fixed order.
/// The channels fill `outputs` end to end; those are of one type, and written element by element.
pub(crate) fn sum_partials(
    launcher: &Launcher,
    partials: &TensorHandle,
    outputs: &[&Output],
) -> Result<(), KernelError> {
    let [splits, channels, per_channel] = std::array::from_fn(|dim| partials.shape()[dim]);
    let terms = splits * per_channel;
    if channels == 0 {
        return Ok(());
    }
    if terms == 0 {
        return outputs.iter().try_for_each(|output| output.clear(launcher));
    }

    let plane = launcher.plane();
    let units = match (terms, per_channel) {
        // Few cubes with long sums are bound by latency, so they take all the units they can.
        (LARGEST_CUBE.., _) if plane.is_some() => launcher.units_up_to(LARGEST_CUBE),
        (..LARGEST_CUBE, 2..) => launcher.units_up_to(SMALLEST_CUBE.max(plane.unwrap_or(1))),
        _ => launcher.units(),
    };
    let columns = match (terms, per_channel) {
        (..=LOADS, _) => units,
        // The channels alone fill the device.
        (_, 1) if channels >= launcher.resident_units() => units,
        (_, 1) => ADJACENT_CHANNELS
            .min(channels.next_power_of_two())
            .min(plane.unwrap_or(units)),
        _ => 1,
    };
    let group = ScanGroup {
        units,
        columns,
        plane,
        flags: false,
    };
    let mut targets = SequenceArg::new();
    outputs.iter().for_each(|output| targets.push(output.arg()));
    let grid = launcher.grid(channels.div_ceil(columns), units, [partials])?;
    // SAFETY: it reads only the sums of channels that exist, and `Target` guards every write.
    unsafe {
        finish_sums::launch_unchecked::<Stored, Acc>(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            buffer(partials),
            targets,
            channels,
            terms,
            per_channel,
            per_channel,
            group,
            Blocks::of(terms.div_ceil(group.levels())),
            [outputs[0].tensor.dtype, partials.dtype],
        );
    }
    Ok(())
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn finish_sums<E: Float, A: Float>(
    partials: &[Acc],
    outputs: &mut Sequence<Target<Stored, Const<1>>>,
    channels: usize,
    terms: usize,
    per_channel: usize,
    by_per_channel: FastDivmod<usize>,
    #[comptime] group: ScanGroup,
    #[comptime] blocks: Blocks,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let columns = comptime!(group.columns);
    let channel = CUBE_POS * columns + UNIT_POS as usize % columns;
    let mut term = UNIT_POS as usize / columns;
    let mut sum = BlockedSum::<Acc, Const<1>>::new(Acc::from_int(0), blocks);
    let mut item = 0usize;
    while (term < terms) & (channel < channels) {
        #[unroll]
        for _ in 0..LOADS {
            let (split, within) = by_per_channel.div_mod(term.min(terms - 1));
            let value = partials[(split * channels + channel) * per_channel + within];
            sum.add(
                item,
                Vector::new(select(term < terms, value, Acc::from_int(0))),
            );
            item += 1;
            term += comptime!(group.levels());
        }
    }
    let mut own = Aggregate::<Sum>::identity(1usize);
    own.states[0] = Vector::new(sum.total());
    let (_, total) = scan_cube::<Sum>(&own, group, false);
    if (UNIT_POS as usize) < columns {
        // A place before an output's start wraps to one past its end, and is not written.
        let mut place = channel;
        #[unroll]
        for output in 0..outputs.len() {
            let target = outputs.index_mut(output);
            target.write(place, Vector::cast_from(total.states[0]));
            place -= target.vectors();
        }
    }
}
