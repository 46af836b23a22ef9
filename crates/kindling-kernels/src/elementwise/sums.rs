//! Finishing the gradients of broadcast operands, from the sums that units leave.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use crate::collective::{Acc, Stored, Sum, Summary, Team, scan_cube};
use crate::launch::{Order, Output, Target, accumulator, buffer, scratch};
use crate::{KernelError, Launcher, TensorHandle};

/// The rows that a unit sums, if it leaves one sum for each operand. It takes more if it leaves one
/// for each lane, so that the sums stay a small part of the traffic.
const ROWS_JOINED: usize = 32;
const ROWS_BY_LANE: usize = 64;
/// The sums that a unit can keep apart for each operand, and still have loads in flight.
const MOST_LANES: usize = 4;
/// To fill the device, a unit may take as few rows as this.
const FEWEST_ROWS: usize = 4;
/// Where channels are adjacent in memory, a cube finishes a sector's worth.
const ADJACENT_CHANNELS: usize = 8;
const LARGEST_CUBE: usize = 1024;
/// The loads that a unit has in flight.
const LOADS: usize = 8;

/// The units' sums for operands of one shape: `[operands, splits, channels, per_channel]`.
pub(super) struct Partials {
    pub values: TensorHandle,
    /// Which of `x`, `y` and `z` they are for.
    pub summed: [bool; 3],
    /// `[rows, channels, inner]`.
    pub order: Order,
    pub width: usize,
    /// The vectors in a row.
    pub columns: usize,
    /// The units that share each column.
    pub splits: usize,
    /// The sums that a unit leaves for each operand: one if its vector lies within one channel.
    pub lanes: usize,
    per_channel: usize,
    shape: Vec<usize>,
    dtype: ElemType,
}

impl Partials {
    /// For operands of `shape`, which broadcasts to that of `grad`.
    pub fn new(
        launcher: &Launcher,
        grad: &TensorHandle,
        memory: &Order,
        shape: &[usize],
        summed: [bool; 3],
    ) -> Self {
        let full = grad.shape();
        let kept: Vec<usize> = memory
            .0
            .iter()
            .copied()
            .filter(|&dim| shape[dim] != 1)
            .collect();
        let (order, mut inner) = memory.around(&kept, full);
        if kept.is_empty() {
            // With one channel, any trailing dims can be a row; a few elements give vectors.
            inner = launcher.vector_width_dividing(grad.dtype, full.num_elements());
        }
        let row = shape.iter().product::<usize>() * inner;
        let mut width = launcher.vector_width_dividing(grad.dtype, row);
        if inner % width != 0 {
            width = width.min(MOST_LANES);
        }
        let (columns, rows) = (
            row / width,
            full.num_elements().checked_div(row).unwrap_or(0),
        );
        let joins_lanes = inner % width == 0;

        let filling = launcher.resident_units().div_ceil(columns.max(1));
        let usual = rows
            / if joins_lanes {
                ROWS_JOINED
            } else {
                ROWS_BY_LANE
            };
        let splits = if grad.dtype.size() == 2 {
            // Halves take more registers, and do best with just the units that are resident together.
            (filling / 2).min(rows / FEWEST_ROWS)
        } else {
            usual.max((filling / 2).min(rows / FEWEST_ROWS))
        };
        let splits = splits.clamp(1, filling);
        let per_channel = if joins_lanes { inner / width } else { inner };
        let operands = summed.iter().filter(|&&summed| summed).count();
        let stored = [operands, splits, shape.iter().product(), per_channel];
        Self {
            values: scratch(launcher, &stored, accumulator(grad.dtype)),
            summed,
            order,
            width,
            columns,
            // With nothing to sum no unit runs, and the gradients are zero.
            splits: if rows == 0 { 0 } else { splits },
            lanes: if joins_lanes { 1 } else { width },
            per_channel,
            shape: shape.to_vec(),
            dtype: grad.dtype,
        }
    }

    pub fn finish(self, launcher: &Launcher) -> Result<[Option<TensorHandle>; 3], KernelError> {
        let outputs = self.summed.map(|summed| {
            summed.then(|| Output::new(launcher, &self.shape, &self.order, self.dtype, 1))
        });
        let (channels, terms) = (
            self.shape.iter().product::<usize>(),
            self.splits * self.per_channel,
        );
        if channels > 0 && terms == 0 {
            outputs
                .iter()
                .flatten()
                .try_for_each(|output| output.clear(launcher))?;
        } else if channels > 0 {
            let plane = launcher.plane();
            // Few cubes with long sums are bound by latency, so they take all the units they can.
            let long = terms > LARGEST_CUBE && plane.is_some();
            let units = if long {
                launcher.units_up_to(LARGEST_CUBE)
            } else {
                launcher.units()
            };
            let columns = match (terms, self.per_channel) {
                (..=LOADS, _) => units,
                (_, 1) => ADJACENT_CHANNELS
                    .min(channels.next_power_of_two())
                    .min(plane.unwrap_or(units)),
                _ => 1,
            };
            let mut targets = SequenceArg::new();
            outputs
                .iter()
                .flatten()
                .for_each(|output| targets.push(output.arg()));
            let grid = launcher.grid(channels.div_ceil(columns), units, [&self.values])?;
            // SAFETY: it reads only the sums of channels that exist, all of which were written.
            unsafe {
                finish_sums::launch_unchecked::<Stored, Acc>(
                    launcher.client(),
                    grid.count,
                    grid.dim,
                    grid.address,
                    buffer(&self.values),
                    targets,
                    channels,
                    terms,
                    self.per_channel,
                    self.per_channel,
                    Team {
                        units,
                        columns,
                        plane,
                        flags: false,
                    },
                    [self.dtype, self.values.dtype],
                );
            }
        }
        Ok(outputs.map(|output| output.map(Output::finish)))
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn finish_sums<E: Float, A: Float>(
    partials: &[Acc],
    outputs: &mut Sequence<Target<Stored, Const<1>>>,
    channels: usize,
    terms: usize,
    per_channel: usize,
    by_per_channel: FastDivmod<usize>,
    #[comptime] team: Team,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let (operands, levels) = (outputs.len(), comptime!(team.levels()));
    let channel = CUBE_POS * comptime!(team.columns) + UNIT_POS as usize % comptime!(team.columns);
    let level = UNIT_POS as usize / comptime!(team.columns);
    let mut own = Summary::<Sum>::identity(operands);
    let mut term = level;
    while (term < terms) & (channel < channels) {
        #[unroll]
        for _ in 0..LOADS {
            let (split, within) = by_per_channel.div_mod(term.min(terms - 1));
            let place = (split * channels + channel) * per_channel + within;
            #[unroll]
            for operand in 0..operands {
                let value = partials[operand * channels * terms + place];
                own.states[operand] += Vector::new(select(term < terms, value, Acc::from_int(0)));
            }
            term += levels;
        }
    }
    let (_, total) = scan_cube::<Sum>(&own, team, false);
    if level == 0 {
        #[unroll]
        for operand in 0..operands {
            outputs
                .index_mut(operand)
                .write(channel, Vector::cast_from(total.states[operand]));
        }
    }
}
