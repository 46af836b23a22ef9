//! Finishing the gradients of the queries, keys and values, a line at a time.

use cubecl::prelude::*;

use super::Rule;
use super::coefficients::squared_length;
use super::lines::{Line, Lines};
use super::pass::Pass;
use super::table::{Field, Table};
use crate::families::recurrent::workspace::{Operand, Placed};
use crate::launch::{KernelError, Output, Target, TensorHandle};
use crate::primitives::types::{Acc, Stored};

impl Pass<'_> {
    /// The values' gradient, from the residuals and the gradients of the results and of what the rows
    /// write. It also records those of the gains and the skip.
    pub fn value_grads(
        &self,
        tensors @ [residuals, grad, of_written]: [&TensorHandle; 3],
    ) -> Result<TensorHandle, KernelError> {
        let out = Output::row_major(self.launcher, grad.shape(), grad.dtype, 1);
        let (lines, grid) = self.lines(grad, &tensors)?;
        // SAFETY: every line is one that exists, and the tensors have one shape.
        unsafe {
            finish_values::launch_unchecked::<Stored, Acc>(
                self.launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                self.table(),
                lines,
                Placed::Own(of_written).arg(),
                Placed::Own(residuals).arg(),
                Placed::Own(grad).arg(),
                out.arg(),
                self.scan.skip.is_some(),
                self.types(),
            );
        }
        Ok(out.finish())
    }

    /// The gradient of the queries or the keys, from each head's in the table.
    pub fn key_grads(&self, input: &TensorHandle) -> Result<TensorHandle, KernelError> {
        let out = Output::row_major(self.launcher, input.shape(), input.dtype, 1);
        let (lines, grid) = self.lines(input, &[])?;
        // SAFETY: every line is one that exists, and the table has it for each of its heads.
        unsafe {
            finish_keys::launch_unchecked::<Stored, Acc>(
                self.launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                self.table(),
                lines,
                Placed::Own(input).arg(),
                out.arg(),
                self.sizes.heads / input.shape()[1],
                matches!(self.scan.rule, Rule::Delta { l2_norm: true, .. }),
                self.types(),
            );
        }
        Ok(out.finish())
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn finish_values<E: Float, A: Float>(
    table: &mut Table,
    lines: &Lines,
    of_written: &Operand<Stored>,
    residuals: &Operand<Stored>,
    grad: &Operand<Stored>,
    out: &mut Target<Stored, Const<1>>,
    #[comptime] skips: bool,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let line = lines.own();
    let (row, head) = (line.row, line.head);
    let gain = table.get(comptime!(Field::Gain), head, row);
    let mut of_gain = Acc::from_int(0);
    let mut of_skip = Acc::from_int(0);
    for column in range_stepped(line.lane, lines.dim, comptime!(lines.tiles.lanes)) {
        let flow = Acc::cast_from(of_written.of_states(row, head, column));
        let residual = Acc::cast_from(residuals.of_states(row, head, column));
        let mut of_value = flow * gain;
        of_gain += flow * residual;
        if comptime!(skips) {
            let incoming = Acc::cast_from(grad.of_states(row, head, column));
            of_value += incoming * table.get(comptime!(Field::Skip), head, row);
            of_skip += incoming * residual;
        }
        if line.live {
            out.write(line.index * lines.dim + column, Vector::cast_from(of_value));
        }
    }
    of_gain = lines.sum(of_gain);
    if comptime!(skips) {
        of_skip = lines.sum(of_skip);
    }
    if line.live & (line.lane == 0) {
        table.set(comptime!(Field::OfGain), head, row, of_gain);
        table.set(comptime!(Field::OfSkip), head, row, of_skip);
    }
}

#[cube]
fn sum_over_heads(table: &Table, lines: &Lines, line: &Line, column: usize, heads: usize) -> Acc {
    let mut sum = Acc::from_int(0);
    for head in 0..heads {
        sum += table.numbers[table.partials + (line.index * heads + head) * lines.dim + column];
    }
    sum
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn finish_keys<E: Float, A: Float>(
    table: &Table,
    lines: &Lines,
    input: &Operand<Stored>,
    out: &mut Target<Stored, Const<1>>,
    heads_per_group: usize,
    #[comptime] l2_norm: bool,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let (line, lanes) = (lines.own(), comptime!(lines.tiles.lanes));
    // A norm takes away the part of the gradient that lies along the line.
    let mut along = Acc::from_int(0);
    if comptime!(l2_norm) {
        for column in range_stepped(line.lane, lines.dim, lanes) {
            let element = Acc::cast_from(input.of_states(line.row, line.head, column));
            along += element * sum_over_heads(table, lines, &line, column, heads_per_group);
        }
        along = lines.sum(along) / squared_length(lines, &line, input);
    }
    if line.live {
        for column in range_stepped(line.lane, lines.dim, lanes) {
            let mut sum = sum_over_heads(table, lines, &line, column, heads_per_group);
            if comptime!(l2_norm) {
                sum -= along * Acc::cast_from(input.of_states(line.row, line.head, column));
            }
            out.write(line.index * lines.dim + column, Vector::cast_from(sum));
        }
    }
}
