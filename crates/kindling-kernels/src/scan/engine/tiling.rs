//! How a tile is laid over the units of a cube.

use cubecl::ir::{ElemType, features::Plane};

use crate::Launcher;
use crate::scan::Strategy;

/// The bytes of one step that a cube reads together, across the memory: a cache line.
pub(super) const LINE_BYTES: usize = 128;
/// Across the memory each lane is a sequence with a state to exchange, so wider vectors lose.
const ACROSS_WIDTH: usize = 4;
/// Sweeping must give each multiprocessor this many units, or it would often stand idle.
const UNITS_TO_SWEEP: usize = 384;
/// A unit for each lane needs this fraction of the units that fill the device.
const SERIAL_OCCUPANCY: usize = 4;
const MOST_ITEMS: usize = 16;
/// A device without planes is a processor, or emulated on one. It has no latency to hide, pays
/// dearly for each barrier, and takes seconds to compile a large tile.
const WITHOUT_PLANES: Budget = Budget {
    inputs: 1,
    units: 32,
    elements: [8, 8],
    heavy: false,
};
const SLENDER_UNITS: usize = 128;
const SLENDER_STEPS: usize = 16;
const SLENDER_VECTOR_BYTES: usize = 4;
/// A slender relay's window is short, so it needs this much in each step to keep memory busy.
const SLENDER_STEP_BYTES: usize = 8 << 10;

/// How much of each tensor a kernel can afford to hold.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub inputs: usize,
    pub units: usize,
    /// The elements that a unit holds, along the memory and across it.
    pub elements: [usize; 2],
    /// Whether each element takes much arithmetic, which makes slender tiles pay.
    pub heavy: bool,
}

impl Budget {
    pub(super) fn on(self, launcher: &Launcher) -> Self {
        if launcher.client().features().plane.contains(Plane::Ops) {
            self
        } else {
            WITHOUT_PLANES
        }
    }
}

pub(super) struct Tiling {
    pub units: usize,
    pub columns: usize,
    pub width: usize,
    /// The vectors that a unit holds of each tensor.
    pub items: usize,
    /// Whether a unit takes one word of each step, so that its run is long and it trades little.
    /// Such cubes are small. Unless lanes are plenty they relay, so that some load while others
    /// compute.
    pub slender: bool,
}

impl Tiling {
    pub fn along(launcher: &Launcher, dtype: ElemType, budget: Budget) -> Self {
        let (units, width) = (units(launcher, budget.units), launcher.vector_width(dtype));
        // A unit trades its elements through shared memory.
        let tradable = launcher.shared_bytes() / 2 / (units * dtype.size());
        let held = budget.elements[0].min(1 << tradable.ilog2());
        Self {
            units,
            columns: 1,
            width,
            items: items(held / width, dtype),
            slender: false,
        }
    }

    /// For `lanes` sequences, of which each `inner` lie side by side.
    pub fn across(
        launcher: &Launcher,
        dtype: ElemType,
        budget: Budget,
        [lanes, inner]: [usize; 2],
        strategy: Option<Strategy>,
    ) -> Self {
        let slender = budget.heavy && lanes * dtype.size() >= SLENDER_STEP_BYTES;
        let widest = launcher.vector_width_dividing(dtype, inner);
        let (units, width, steps) = if slender {
            let width = widest.min(SLENDER_VECTOR_BYTES.div_ceil(dtype.size()));
            (units(launcher, SLENDER_UNITS), width, SLENDER_STEPS)
        } else {
            let width = widest.min(ACROSS_WIDTH);
            let steps = budget.elements[1] / width;
            (units(launcher, budget.units), width, steps)
        };

        let vectors = lanes / width;
        let plenty = vectors * SERIAL_OCCUPANCY >= launcher.resident_units();
        let mut line = LINE_BYTES / (width * dtype.size());
        // Half a line is nearly as good, and far better than a relay.
        let sweeps = |columns: usize| vectors / columns * units >= units_to_sweep(launcher);
        if !slender && !sweeps(line) && sweeps(line / 2) {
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
            slender,
        }
    }
}

/// The units that it takes for sweeps to keep the device busy.
pub(super) fn units_to_sweep(launcher: &Launcher) -> usize {
    UNITS_TO_SWEEP * launcher.multiprocessors()
}

fn units(launcher: &Launcher, wanted: usize) -> usize {
    launcher.units_up_to(wanted.max(launcher.plane().unwrap_or(1)))
}

/// Budgets count registers, and a number of 8 bytes takes two.
fn items(budgeted: usize, dtype: ElemType) -> usize {
    (budgeted / dtype.size().div_ceil(4)).clamp(1, MOST_ITEMS)
}
