//! How units divide the sums that give the gradients of broadcast operands.

use cubecl::ir::ElemType;

use super::policy::{FEWEST_ROWS, MOST_LANES, ROWS_BY_LANE, ROWS_JOINED};
use crate::launch::{KernelError, Launcher, Order, Output, TensorHandle, accumulator, scratch};
use crate::primitives::reduce::sum_partials;

/// Operands of one shape and type, whose gradients one pass sums together.
#[derive(Clone, Copy)]
pub(super) struct Group<'a> {
    /// It broadcasts to the shape of the result.
    pub shape: &'a [usize],
    pub dtype: ElemType,
    /// Which of `x`, `y` and `z` they are.
    pub summed: [bool; 3],
}

/// The units' sums for a [`Group`]: `[splits, operands * channels, per_channel]`.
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
    shape: Vec<usize>,
    dtype: ElemType,
}

impl Partials {
    pub fn new(launcher: &Launcher, grad: &TensorHandle, memory: &Order, group: Group) -> Self {
        let Group {
            shape,
            dtype,
            summed,
        } = group;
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
        // With nothing to sum no unit runs, and the gradients are zero.
        let splits = if rows == 0 {
            0
        } else {
            splits.clamp(1, filling)
        };
        let per_channel = if joins_lanes { inner / width } else { inner };
        let operands = summed.iter().filter(|&&summed| summed).count();
        let stored = [
            splits,
            operands * shape.iter().product::<usize>(),
            per_channel,
        ];
        Self {
            values: scratch(launcher, &stored, accumulator(grad.dtype)),
            summed,
            order,
            width,
            columns,
            splits,
            lanes: if joins_lanes { 1 } else { width },
            shape: shape.to_vec(),
            dtype,
        }
    }

    pub fn finish(self, launcher: &Launcher) -> Result<[Option<TensorHandle>; 3], KernelError> {
        let outputs = self.summed.map(|summed| {
            summed.then(|| Output::new(launcher, &self.shape, &self.order, self.dtype, 1))
        });
        let wanted: Vec<&Output> = outputs.iter().flatten().collect();
        sum_partials(launcher, &self.values, &wanted)?;
        Ok(outputs.map(|output| output.map(Output::finish)))
    }
}
