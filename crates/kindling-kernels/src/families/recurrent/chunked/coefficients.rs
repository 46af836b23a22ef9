//! Each row's decay, gain and scales. After this step, the two rules differ only in the correction.

use cubecl::prelude::*;

use super::Rule;
use super::lines::Lines;
use super::pass::Pass;
use super::table::{Field, Table};
use crate::families::recurrent::workspace::{Operand, Placed, entry_or_zero};
use crate::launch::{KernelError, Optional, Strided};
use crate::primitives::math::{constant, sigmoids, softplus, unless_nan};
use crate::primitives::types::{Acc, Stored, Width};

/// A log decay that leaves nothing, even in f64. Holding to it keeps the running sums finite.
const LEAST_LOG: f64 = -1024.0;

impl Pass<'_> {
    pub fn find_coefficients(&self) -> Result<(), KernelError> {
        let (client, scan) = (self.launcher.client(), self.scan);
        let [first, second] = scan.gates.map(Placed::Own);
        match scan.rule {
            Rule::Ssd { softplus } => {
                let grid = self.row_grid()?;
                // SAFETY: a unit past the last head does nothing.
                unsafe {
                    ssd_coefficients::launch_unchecked::<Stored, Acc>(
                        client,
                        grid.count,
                        grid.dim,
                        grid.address,
                        self.table(),
                        first.arg(),
                        second.arg(),
                        scan.skip.map(|skip| Placed::Own(skip).arg()),
                        scan.delta_bias.map(|bias| Placed::Own(bias).arg()),
                        self.sizes.heads,
                        softplus,
                        self.types(),
                    );
                }
            }
            // The fused kernels take the norms from their tiles.
            Rule::Delta { scale, l2_norm } if !l2_norm || self.is_fused => {
                let grid = self.row_grid()?;
                // SAFETY: a unit past the last head does nothing.
                unsafe {
                    delta_coefficients::launch_unchecked::<Acc>(
                        client,
                        grid.count,
                        grid.dim,
                        grid.address,
                        self.table(),
                        first.arg(),
                        second.arg(),
                        self.sizes.heads,
                        scale.to_bits(),
                        self.types()[1],
                    );
                }
            }
            Rule::Delta { scale, .. } => {
                let (lines, width, grid) = self.lines(scan.k, &[])?;
                // SAFETY: every line is one that exists.
                unsafe {
                    normalized_coefficients::launch_unchecked::<Stored, Acc, Width>(
                        client,
                        grid.count,
                        grid.dim,
                        grid.address,
                        self.table(),
                        lines,
                        first.arg(),
                        second.arg(),
                        Strided::row_major(scan.q, width),
                        Strided::row_major(scan.k, width),
                        scale.to_bits(),
                        self.types(),
                        width,
                    );
                }
            }
        }
        Ok(())
    }
}

#[cube]
fn record(table: &mut Table, head: usize, row: usize, log: Acc, gain: Acc, query: Acc, key: Acc) {
    let least = constant::<Acc>(LEAST_LOG);
    let held = select(unless_nan::<Acc>(log < least, log), least, log);
    table.set(comptime!(Field::LogDecay), head, row, held);
    table.set(comptime!(Field::Gain), head, row, gain);
    table.set(comptime!(Field::Query), head, row, query);
    table.set(comptime!(Field::Key), head, row, key);
    table.set(comptime!(Field::GainedKey), head, row, gain * key);
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn ssd_coefficients<E: Float, A: Float>(
    table: &mut Table,
    delta: &Operand<Stored>,
    rates: &Operand<Acc>,
    skip: &Optional<Operand<Acc>>,
    bias: &Optional<Operand<Acc>>,
    heads: usize,
    #[comptime] takes_softplus: bool,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let (head, row) = (ABSOLUTE_POS / table.rows, ABSOLUTE_POS % table.rows);
    if head < heads {
        let one = Acc::from_int(1);
        let raw = Acc::cast_from(delta.of_matrix(row, head)) + entry_or_zero::<Acc>(bias, head);
        let mut step = raw;
        let mut slope = Acc::from_int(1);
        if comptime!(takes_softplus) {
            let (sigmoid, _) = sigmoids::<Acc>(raw);
            step = softplus::<Acc>(raw);
            slope = sigmoid;
        }
        let rate = rates.of_vector(head);
        record(table, head, row, step * rate, step, one, one);
        table.set(
            comptime!(Field::Skip),
            head,
            row,
            entry_or_zero::<Acc>(skip, head),
        );
        table.set(comptime!(Field::Rate), head, row, rate);
        table.set(comptime!(Field::Slope), head, row, slope);
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn delta_coefficients<A: Float>(
    table: &mut Table,
    log_decay: &Operand<Acc>,
    beta: &Operand<Acc>,
    heads: usize,
    #[comptime] scale_bits: u64,
    #[define(A)] _sums: ElemType,
) {
    let (head, row) = (ABSOLUTE_POS / table.rows, ABSOLUTE_POS % table.rows);
    if head < heads {
        let (log, gain) = (log_decay.of_matrix(row, head), beta.of_matrix(row, head));
        let scale = constant::<Acc>(comptime!(f64::from_bits(scale_bits)));
        record(table, head, row, log, gain, scale, Acc::from_int(1));
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn normalized_coefficients<E: Float, A: Float, W: Size>(
    table: &mut Table,
    lines: &Lines,
    log_decay: &Operand<Acc>,
    beta: &Operand<Acc>,
    q: &Strided<Stored, Width>,
    k: &Strided<Stored, Width>,
    #[comptime] scale_bits: u64,
    #[define(E, A)] _types: [ElemType; 2],
    #[define(W)] _width: usize,
) {
    let mut line = lines.own();
    let scale = constant::<Acc>(comptime!(f64::from_bits(scale_bits)));
    let query = scale / line.squared_length(q).sqrt();
    let key = Acc::from_int(1) / line.squared_length(k).sqrt();
    if line.leads {
        let log = log_decay.of_matrix(line.row, line.head);
        let gain = beta.of_matrix(line.row, line.head);
        record(table, line.head, line.row, log, gain, query, key);
    }
}
