//! How a tile is laid over the units of a cube.

use cubecl::ir::ElemType;

use crate::families::scan::policy::{
    BUSY_EIGHTHS, Budget, COARSENED_STEP_BYTES, COARSENED_UNITS, LINE_BYTES, MOST_ITEMS,
    OUTER_WIDTH, RUNNING_PREFIX_UNITS, SECTOR_BYTES, SERIAL_OCCUPANCY, SOFTWARE,
};
use crate::families::scan::spec::Strategy;
use crate::launch::Launcher;

/// What becomes of `budget` on this device.
pub(super) fn budget_on(launcher: &Launcher, budget: Budget) -> Budget {
    if launcher.is_software() {
        SOFTWARE
    } else {
        budget
    }
}

pub(super) struct Tiling {
    pub units: usize,
    pub columns: usize,
    pub width: usize,
    /// The vectors that a unit holds of each tensor.
    pub items: usize,
    /// Whether a unit takes a word or two of each step, so that its run is long and it has few
    /// aggregates to pass on. Such a cube is narrow, walks its whole chain, and loads each tile
    /// while it computes the one before.
    pub coarsened: bool,
}

impl Tiling {
    pub fn innermost(launcher: &Launcher, dtype: ElemType, budget: Budget) -> Self {
        let (units, width) = (units(launcher, budget.units), launcher.vector_width(dtype));
        // A unit exchanges its elements through shared memory.
        let room = launcher.shared_bytes() / 2 / (units * dtype.size());
        let held = budget.elements[0].min(1 << room.ilog2());
        Self {
            units,
            columns: 1,
            width,
            items: items(held / width, dtype),
            coarsened: false,
        }
    }

    /// For `lanes` sequences, of which each `inner` lie side by side.
    pub fn outer(
        launcher: &Launcher,
        dtype: ElemType,
        budget: Budget,
        [lanes, inner]: [usize; 2],
        strategy: Option<Strategy>,
    ) -> Self {
        let is_wide = lanes * dtype.size() >= COARSENED_STEP_BYTES;
        let coarsening = budget.coarsening.filter(|_| is_wide);
        let widest = launcher.vector_width_dividing(dtype, inner);
        let (units, width, steps) = if let Some(coarsening) = coarsening {
            let size = usize::from(dtype.size() > 2);
            let width = widest.min(coarsening.lanes[size]);
            (
                units(launcher, COARSENED_UNITS),
                width,
                coarsening.steps[size],
            )
        } else {
            let width = widest.min(OUTER_WIDTH);
            let steps = budget.elements[1] / width;
            (units(launcher, budget.units), width, steps)
        };

        let vectors = lanes / width;
        let plenty = vectors * SERIAL_OCCUPANCY >= launcher.resident_units();
        let mut line = LINE_BYTES / (width * dtype.size());
        let fills_device =
            |columns: usize| vectors / columns * units >= units_for_running_prefix(launcher);
        if let Some(coarsening) = coarsening {
            let wanted = coarsening.cubes * launcher.multiprocessors() * BUSY_EIGHTHS / 8;
            while vectors / line < wanted && line * width * dtype.size() > SECTOR_BYTES {
                line /= 2;
            }
        } else if !fills_device(line) && fills_device(line / 2) {
            // Half a line is nearly as good, and far better than a look-back.
            line /= 2;
        }
        let columns = match strategy {
            Some(Strategy::Serial) => units,
            None if plenty => units,
            _ => line
                .min(vectors.next_power_of_two())
                .min(launcher.plane().unwrap_or(units / 2))
                .max(1),
        };
        Self {
            units,
            columns,
            width,
            items: items(steps, dtype),
            coarsened: coarsening.is_some(),
        }
    }
}

/// The units that it takes for running prefixes to keep the device busy.
pub(super) fn units_for_running_prefix(launcher: &Launcher) -> usize {
    RUNNING_PREFIX_UNITS * launcher.multiprocessors()
}

fn units(launcher: &Launcher, wanted: usize) -> usize {
    launcher.units_up_to(wanted.max(launcher.plane().unwrap_or(1)))
}

/// Budgets count registers, and a number of 8 bytes takes two.
fn items(budgeted: usize, dtype: ElemType) -> usize {
    (budgeted / dtype.size().div_ceil(4)).clamp(1, MOST_ITEMS)
}
