//! The recurrence a row at a time, as generation runs it. A chunk would be nearly all padding.
//!
//! A state is read once and written once. A few *lanes* hold each of its columns in registers.

use cubecl::prelude::*;

use super::chunks::Chunks;
use super::ends::Ends;
use super::pass::Pass;
use super::table::{Field, Table};
use crate::families::recurrent::policy::chunked::STEP_LANES;
use crate::families::recurrent::workspace::{Operand, Placed};
use crate::launch::{KernelError, Output, Target, TensorHandle};
use crate::primitives::math::exp;
use crate::primitives::tile::Tiles;
use crate::primitives::types::{Acc, Stored};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Step {
    /// The columns of a cube, the lanes of each, and the numbers that a lane holds.
    columns: usize,
    lanes: usize,
    own: usize,
    corrects: bool,
    skips: bool,
}

impl Step {
    /// The units from one lane to the next, and from one column to the next. Neighbouring units
    /// hold what lies side by side in a state.
    fn strides(self) -> [usize; 2] {
        match self.corrects {
            true => [self.columns, 1],
            false => [1, self.lanes],
        }
    }
}

impl Pass<'_> {
    pub fn step(&self, y: &Output, finals: &TensorHandle) -> Result<(), KernelError> {
        let (scan, sizes) = (self.scan, self.sizes);
        let units = Tiles::plain(self.launcher, scan.v.dtype).units;
        let lanes = STEP_LANES.min(units);
        let step = Step {
            columns: units / lanes,
            lanes,
            own: sizes.key_dim.div_ceil(lanes).next_power_of_two(),
            corrects: scan.rule.corrects(),
            skips: scan.skip.is_some(),
        };
        let cubes = sizes.segments * sizes.heads * sizes.value_dim.div_ceil(step.columns);
        let grid = self.grid(cubes, units, &[finals])?;
        // SAFETY: a cube past the last segment does nothing. The others keep to their segments'
        // rows, and to the state's sizes.
        unsafe {
            step_rows::launch_unchecked::<Stored, Acc>(
                self.launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                self.table(),
                self.chunks(),
                self.ends(&self.initial, finals),
                Placed::Own(scan.q).arg(),
                Placed::Own(scan.k).arg(),
                Placed::Own(scan.v).arg(),
                y.arg(),
                sizes.heads / sizes.groups,
                step,
                self.types(),
            );
        }
        Ok(())
    }
}

/// A lane's part of a column: every `lanes`th number.
#[derive(CubeType)]
struct Column {
    numbers: Array<Acc>,
    lane: usize,
    /// The unit that is the column's first lane.
    leader: usize,
    key_dim: usize,
    terms: Shared<[Acc]>,
    #[cube(comptime)]
    step: Step,
    #[cube(comptime)]
    unrolls: bool,
}

#[cube]
impl Column {
    fn key(&self, own: usize) -> usize {
        self.lane + own * comptime!(self.step.lanes)
    }

    /// The element of a query or a key that meets number `own`, which must be within the state for
    /// this to mean anything.
    fn element(&self, lines: &Operand<Stored>, row: usize, group: usize, own: usize) -> Acc {
        Acc::cast_from(lines.of_states(row, group, self.key(own).min(self.key_dim - 1)))
    }

    /// The whole column's dot product with a query or a key. Every unit must call it.
    fn dot(&mut self, lines: &Operand<Stored>, row: usize, group: usize) -> Acc {
        let (step, unrolls) = (comptime!(self.step), comptime!(self.unrolls));
        let mut term = Acc::from_int(0);
        #[unroll(unrolls)]
        for own in 0..comptime!(step.own) {
            let product = self.numbers[own] * self.element(lines, row, group, own);
            term += select(self.key(own) < self.key_dim, product, Acc::from_int(0));
        }
        sync_cube();
        self.terms[UNIT_POS as usize] = term;
        sync_cube();
        let mut sum = Acc::from_int(0);
        #[unroll]
        for lane in 0..comptime!(step.lanes) {
            sum += self.terms[self.leader + comptime!(lane * step.strides()[0])];
        }
        sum
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn step_rows<E: Float, A: Float>(
    table: &Table,
    chunks: &Chunks,
    ends: &mut Ends,
    q: &Operand<Stored>,
    k: &Operand<Stored>,
    v: &Operand<Stored>,
    y: &mut Target<Stored, Const<1>>,
    heads_per_group: usize,
    #[comptime] step: Step,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let (unit, unrolls) = (UNIT_POS as usize, comptime!(chunks.form.unrolls));
    let (columns, value_dim) = (comptime!(step.columns), ends.value_dim);
    let strips = value_dim.div_ceil(columns);
    let state = CUBE_POS / strips;
    let (segment, head) = (state / chunks.heads, state % chunks.heads);
    let within = unit / comptime!(step.strides()[1]) % columns;
    let (column, group) = (CUBE_POS % strips * columns + within, head / heads_per_group);
    let mut held = Column {
        numbers: Array::<Acc>::new(comptime!(step.own)),
        lane: unit / comptime!(step.strides()[0]) % comptime!(step.lanes),
        leader: within * comptime!(step.strides()[1]),
        key_dim: ends.key_dim,
        terms: Shared::<[Acc]>::new_slice(comptime!(step.columns * step.lanes)),
        step,
        unrolls,
    };
    let (start, end) = chunks.rows_of(segment);
    if segment < chunks.segment_count {
        #[unroll(unrolls)]
        for own in 0..comptime!(step.own) {
            let number = ends.read(state, held.key(own), column);
            held.numbers[own] = number;
        }
        for row in start..end {
            let decay = exp::<Acc>(table.get(comptime!(Field::LogDecay), head, row));
            let value = Acc::cast_from(v.of_states(row, head, column.min(value_dim - 1)));
            let mut residual = value;
            if comptime!(step.corrects) {
                residual -=
                    held.dot(k, row, group) * decay * table.get(comptime!(Field::Key), head, row);
            }
            let written = residual * table.get(comptime!(Field::GainedKey), head, row);
            #[unroll(unrolls)]
            for own in 0..comptime!(step.own) {
                let number = held.numbers[own] * decay + written * held.element(k, row, group, own);
                held.numbers[own] = number;
            }
            let mut result =
                held.dot(q, row, group) * table.get(comptime!(Field::Query), head, row);
            if comptime!(step.skips) {
                result += value * table.get(comptime!(Field::Skip), head, row);
            }
            if (held.lane == 0) & (column < value_dim) {
                y.write(
                    (row * chunks.heads + head) * value_dim + column,
                    Vector::cast_from(result),
                );
            }
        }
        #[unroll(unrolls)]
        for own in 0..comptime!(step.own) {
            ends.write(state, held.key(own), column, held.numbers[own]);
        }
    }
}
