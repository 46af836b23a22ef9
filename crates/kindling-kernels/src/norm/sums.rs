//! The parameters' gradients: summed by each unit, then by its cube, then across cubes.

use cubecl::prelude::*;

use super::row::{Holding, Rows};
use crate::collective::{Acc, Stored, Sum, Summary, Team, scan_cube};
use crate::launch::{Output, Target, buffer};
use crate::{KernelError, Launcher, TensorHandle};

/// A cube finishes a sector's worth of neighbouring sums.
const COLUMNS: usize = 8;
/// The loads that a unit has in flight.
const LOADS: usize = 8;

/// For each item that a unit holds: the bias's pieces, then gamma, then beta.
#[derive(CubeType)]
pub(super) struct ParameterSums<A: Float, N: Size> {
    sums: Array<Vector<A, N>>,
    #[cube(comptime)]
    pieces: usize,
}

#[cube]
impl<A: Float, N: Size> ParameterSums<A, N> {
    pub fn new(#[comptime] holding: Holding) -> ParameterSums<A, N> {
        let pieces = comptime!(holding.activation.pieces());
        let count = comptime!(holding.items * (pieces + 2));
        let unroll = comptime!(holding.unrolls_items() && holding.unrolls_pieces());
        let mut sums = Array::new(count);
        #[unroll(unroll)]
        for slot in 0..count {
            sums[slot] = Vector::new(A::new(0.0f32));
        }
        ParameterSums::<A, N> { sums, pieces }
    }

    pub fn add_to_bias(&mut self, item: usize, part: usize, term: Vector<A, N>) {
        self.sums[item * comptime!(self.pieces + 2) + part] += term;
    }

    pub fn add_to_norm(&mut self, item: usize, to_gamma: Vector<A, N>, to_beta: Vector<A, N>) {
        let pieces = comptime!(self.pieces);
        self.add_to_bias(item, pieces, to_gamma);
        self.add_to_bias(item, comptime!(pieces + 1), to_beta);
    }

    /// Writes the cube's row of `partials`: the bias, gamma and beta, end to end.
    /// Every unit of the cube must call it.
    pub fn leave(&self, partials: &mut Target<A, N>, rows: &Rows) {
        let (holding, pieces) = (comptime!(rows.holding), comptime!(self.pieces));
        let (gangs, slots) = (comptime!(holding.gangs), comptime!(pieces + 2));
        let unroll = comptime!(holding.unrolls_items() && holding.unrolls_pieces());
        let unit = UNIT_POS as usize;
        let mut posted = Shared::<[Vector<A, N>]>::new_slice(comptime!(gangs.units));
        #[unroll(unroll)]
        for slot in 0..comptime!(holding.items * slots) {
            let (vector, part) = (rows.vector(slot / slots), slot % slots);
            sync_cube();
            posted[unit] = self.sums[slot];
            sync_cube();
            if (unit < comptime!(gangs.size)) & (vector < rows.vectors) {
                let mut sum = posted[unit];
                for gang in 1..comptime!(gangs.count()) {
                    sum += posted[gang * comptime!(gangs.size) + unit];
                }
                let place = select(
                    part < pieces,
                    vector * pieces + part,
                    part * rows.vectors + vector,
                );
                partials.write(CUBE_POS * slots * rows.vectors + place, sum);
            }
        }
    }
}

/// Sums the rows of `partials`, and cuts the result into vectors of `lens`.
pub(super) fn finish(
    launcher: &Launcher,
    partials: &TensorHandle,
    lens: [usize; 3],
    dtype: ElemType,
) -> Result<[TensorHandle; 3], KernelError> {
    let outputs = lens.map(|len| Output::row_major(launcher, &[len], dtype, 1));
    let (terms, channels) = (partials.shape()[0], partials.shape()[1]);
    if channels > 0 && terms == 0 {
        outputs
            .iter()
            .try_for_each(|output| output.clear(launcher))?;
    } else if channels > 0 {
        let (units, plane) = (launcher.units(), launcher.plane());
        let columns = COLUMNS.min(plane.unwrap_or(units));
        let grid = launcher.grid(channels.div_ceil(columns), units, [partials])?;
        let mut targets = SequenceArg::new();
        outputs.iter().for_each(|output| targets.push(output.arg()));
        // SAFETY: it reads only sums that exist, and `Target` guards every write.
        unsafe {
            norm_sums::launch_unchecked::<Stored, Acc>(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                buffer(partials),
                targets,
                channels,
                terms,
                Team {
                    units,
                    columns,
                    plane,
                    flags: false,
                },
                [dtype, partials.dtype],
            );
        }
    }
    Ok(outputs.map(Output::finish))
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn norm_sums<E: Float, A: Float>(
    partials: &[Acc],
    outputs: &mut Sequence<Target<Stored, Const<1>>>,
    channels: usize,
    terms: usize,
    #[comptime] team: Team,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let columns = comptime!(team.columns);
    let channel = CUBE_POS * columns + UNIT_POS as usize % columns;
    let mut term = UNIT_POS as usize / columns;
    let mut own = Summary::<Sum>::identity(1usize);
    while (term < terms) & (channel < channels) {
        #[unroll]
        for _ in 0..LOADS {
            let value = partials[term.min(terms - 1) * channels + channel];
            own.states[0] += Vector::new(select(term < terms, value, Acc::from_int(0)));
            term += comptime!(team.levels());
        }
    }
    let (_, total) = scan_cube::<Sum>(&own, team, false);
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
