//! From a tensor's shape and strides to the engine's geometry.

use cubecl::ir::features::Plane;

use super::tile::GeometryLaunch;
use crate::collective::{Team, Trading};
use crate::launch::{Grid, Order, Output};
use crate::scan::{ScanSpec, Strategy};
use crate::{KernelError, Launcher, TensorHandle};

/// The bytes of one step that a cube reads together, across the memory: a cache line.
pub(super) const LINE_BYTES: usize = 128;
/// Across the memory each lane is a sequence with a state to exchange, so wider vectors lose.
const ACROSS_WIDTH: usize = 4;
/// Sweeping must give each multiprocessor this many units, or it would often stand idle.
const UNITS_TO_SWEEP: usize = 384;
/// The input that one cube of a relay takes, along the memory and across it, where a trade moves
/// more. What all resident cubes take must fit the cache.
const LEG_BYTES: [usize; 2] = [16 << 10, 32 << 10];
/// How far ahead of the cubes that are starting a relay prefetches.
const LOOK_AHEAD_BYTES: usize = 2 << 20;
/// With so few chains across the memory, many legs of each are in flight, and wait on each other.
pub(crate) const FEW_CHAINS: usize = 4;
/// A forced relay has legs of this many tiles, so that small tests reach every part of it.
const FORCED_LEG_TILES: usize = 2;
/// A unit for each lane needs this fraction of the units that fill the device.
const SERIAL_OCCUPANCY: usize = 4;
/// A device without planes is a processor, or emulated on one. It has no latency to hide, pays
/// dearly for each barrier, and takes seconds to compile a large tile.
const WITHOUT_PLANES: Budget = Budget {
    inputs: 1,
    units: 32,
    elements: [8, 8],
};

/// How a tile learns what came before it in its chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Carry {
    /// Nothing did: each chain is one tile.
    None,
    /// One cube walks the whole chain.
    Running,
    /// Other cubes post it on a [`Board`](super::Board).
    Relayed,
}

/// The part of a plan that kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub team: Team,
    pub along: bool,
    pub width: usize,
    /// The vectors that a unit holds of each tensor.
    pub items: usize,
    /// Whether sequences begin and end only where runs do.
    pub aligned: bool,
    /// How units come to hold runs. Across the memory they load them, and trade nothing.
    pub trading: Trading,
    pub carry: Carry,
    /// Whether a forward scan prefetches its input. That pays only where trades are slow.
    pub prefetches: bool,
}

impl Shape {
    /// The independent sequences that a unit holds.
    pub fn lanes(&self) -> usize {
        if self.along { 1 } else { self.width }
    }

    /// The steps in a run.
    pub fn run(&self) -> usize {
        self.items * self.width / self.lanes()
    }

    pub fn tile_steps(&self) -> usize {
        self.run() * self.team.levels()
    }
}

/// How much of each tensor a kernel can afford to hold.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub inputs: usize,
    pub units: usize,
    /// The elements that a unit holds, along the memory and across it.
    pub elements: [usize; 2],
}

pub(crate) struct Plan<'a> {
    pub spec: ScanSpec<'a>,
    pub order: Order,
    pub shape: Shape,
    len: usize,
    inner: usize,
    elements: usize,
    /// The steps in a chain.
    span: usize,
    pub chains: usize,
    pub tiles: usize,
    /// The tiles that one cube of a relay takes.
    leg_tiles: usize,
    tiles_ahead: usize,
}

impl<'a> Plan<'a> {
    /// The plan for a tensor that has elements, and whose dims have been checked.
    pub fn new(launcher: &Launcher, x: &TensorHandle, spec: &ScanSpec<'a>, budget: Budget) -> Self {
        let (order, inner) = Order::of_memory(x).around(spec.dims, x.shape());
        let len: usize = spec.dims.iter().map(|&dim| x.shape()[dim]).product();
        let elements = x.shape().num_elements();
        let along = inner == 1;
        let plane = launcher.plane();
        let device = launcher.client().properties();
        let budget = if device.features.plane.contains(Plane::Ops) {
            budget
        } else {
            WITHOUT_PLANES
        };
        let units = launcher.units_up_to(budget.units.max(plane.unwrap_or(1)));

        let to_sweep = UNITS_TO_SWEEP * launcher.multiprocessors();
        let (width, columns) = if along {
            (launcher.vector_width(x.dtype), 1)
        } else {
            let width = launcher
                .vector_width_dividing(x.dtype, inner)
                .min(ACROSS_WIDTH);
            let vectors = elements / len / width;
            let plenty = vectors * SERIAL_OCCUPANCY >= launcher.resident_units();
            let line = LINE_BYTES / (width * x.dtype.size());
            // Half a line is nearly as good, and far better than a relay.
            let sweeps = |columns: usize| vectors / columns * units >= to_sweep;
            let line = if !sweeps(line) && sweeps(line / 2) {
                line / 2
            } else {
                line
            };
            let columns = match spec.strategy {
                Some(Strategy::Serial) => units,
                None if plenty => units,
                _ => line
                    .min(vectors.next_power_of_two())
                    .min(plane.unwrap_or(units / 2))
                    .max(1),
            };
            (width, columns)
        };
        // A unit trades its elements through shared memory.
        let tradable = launcher.shared_bytes() / 2 / (units * x.dtype.size());
        let held = if along {
            budget.elements[0].min(1 << tradable.ilog2())
        } else {
            budget.elements[1]
        };
        // Budgets count registers, and a number of 8 bytes takes two.
        let items = (held / width / x.dtype.size().div_ceil(4)).clamp(1, 16);
        let mut shape = Shape {
            team: Team {
                units,
                columns,
                plane,
                flags: true,
            },
            along,
            width,
            items,
            aligned: false,
            trading: Trading::new(launcher, units, if along { items } else { 1 }),
            carry: Carry::None,
            prefetches: false,
        };
        shape.aligned = spec.segments.is_none() && len % shape.run() == 0;

        let (span, chains) = if along {
            // The fewest rows that are whole vectors, or as many of those as fit a tile.
            let rows = len * (width / launcher.vector_width_dividing(x.dtype, len));
            let span = (rows * (shape.tile_steps() / rows).max(1)).min(elements);
            (span, elements.div_ceil(span))
        } else {
            (len, (elements / len / width).div_ceil(columns))
        };
        let tiles = span.div_ceil(shape.tile_steps());
        // The CPU runtime runs one cube at a time, so a relay would gain it nothing.
        let can_sweep = device.hardware.num_cpu_cores.is_some() || chains * units >= to_sweep;
        shape.carry = match spec.strategy {
            _ if tiles == 1 => Carry::None,
            _ if shape.team.levels() == 1 => Carry::Running,
            Some(Strategy::Serial | Strategy::Sweep) => Carry::Running,
            None if can_sweep => Carry::Running,
            _ => Carry::Relayed,
        };
        let slow_trades = spec.segments.is_some() || (!along && chains <= FEW_CHAINS);
        shape.prefetches = shape.carry == Carry::Relayed && slow_trades;
        // With one sequence to a chain, and no steps past its end, nothing hides what came before.
        shape.team.flags = !shape.aligned || span != len || len % shape.tile_steps() != 0;

        let tile_bytes = units * items * width * x.dtype.size() * budget.inputs;
        let most = LEG_BYTES[usize::from(!along)] / tile_bytes;
        let spare = chains * tiles * units / to_sweep;
        let leg_tiles = if spec.strategy.is_some() {
            FORCED_LEG_TILES
        } else {
            most.min(spare).max(1)
        };
        Self {
            leg_tiles,
            tiles_ahead: LOOK_AHEAD_BYTES.div_ceil(chains * tile_bytes).min(tiles),
            spec: *spec,
            order,
            shape,
            len,
            inner,
            elements,
            span,
            chains,
            tiles,
        }
    }

    pub fn legs(&self) -> usize {
        self.tiles.div_ceil(self.leg_tiles)
    }

    /// A new tensor like `x`, laid out as the engine writes it.
    pub fn output(&self, launcher: &Launcher, x: &TensorHandle) -> Output {
        Output::new(launcher, x.shape(), &self.order, x.dtype, self.shape.width)
    }

    /// As [`Self::output`], but over `first`, the kernel's first argument, where that is safe.
    /// A relay may read a tile that another cube is already writing, so there it never is.
    pub fn output_over(&self, launcher: &Launcher, first: &TensorHandle) -> Output {
        match self.shape.carry {
            Carry::Relayed => self.output(launcher, first),
            _ => Output::reusing(launcher, first, &self.order, self.shape.width),
        }
    }

    pub fn grid<'t>(
        &self,
        launcher: &Launcher,
        tensors: impl IntoIterator<Item = &'t TensorHandle>,
    ) -> Result<Grid, KernelError> {
        let cubes = if self.shape.carry == Carry::Relayed {
            self.chains * self.legs()
        } else {
            self.chains
        };
        launcher.grid(cubes, self.shape.team.units, tensors)
    }

    pub fn geometry(&self) -> GeometryLaunch {
        let Shape { width, along, .. } = self.shape;
        let step_vectors = if along { 1 } else { self.inner / width };
        let tile_vectors = self.shape.team.units * self.shape.items;
        let step_of_tile = if along {
            tile_vectors
        } else {
            self.shape.tile_steps() * step_vectors
        };
        GeometryLaunch::new(
            self.spec.segments.map(|segments| segments.arg()).into(),
            self.spec.counts().map_or(1, |counts| counts.segments()),
            self.len,
            self.len,
            step_vectors,
            step_vectors,
            self.elements.div_ceil(width),
            self.span,
            self.chains,
            self.chains,
            self.tiles,
            self.leg_tiles,
            self.tiles_ahead * step_of_tile,
            0,
            self.shape,
        )
    }
}
