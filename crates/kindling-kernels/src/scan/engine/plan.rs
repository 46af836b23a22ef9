//! From a tensor's shape and strides to the engine's geometry.

use super::tile::GeometryLaunch;
use super::tiling::{Budget, Tiling, units_to_sweep};
use crate::collective::{Team, Trading};
use crate::launch::{Grid, Order, Output};
use crate::scan::{ScanSpec, Strategy};
use crate::{KernelError, Launcher, TensorHandle};

/// The input that one cube of a relay takes, along the memory and across it, where a trade moves
/// more. What all resident cubes take must fit the cache.
const LEG_BYTES: [usize; 2] = [16 << 10, 32 << 10];
/// How far ahead of the cubes that are starting a relay prefetches.
const LOOK_AHEAD_BYTES: usize = 2 << 20;
/// A prefetch that must reach further than this costs more than it saves.
const FARTHEST_LOOK_BYTES: usize = 8 << 20;
/// With so few chains across the memory, many legs of each are in flight, and wait on each other.
pub(crate) const FEW_CHAINS: usize = 4;
/// A forced relay has legs of this many tiles, so that small tests reach every part of it.
const FORCED_LEG_TILES: usize = 2;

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
    /// Whether [`Walk::look_ahead`](super::Walk) prefetches. That pays only where memory would
    /// stand idle, through slow trades or heavy arithmetic.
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
        let budget = budget.on(launcher);
        let Tiling {
            units,
            columns,
            width,
            items,
            slender,
        } = if along {
            Tiling::along(launcher, x.dtype, budget)
        } else {
            let lanes = [elements / len, inner];
            Tiling::across(launcher, x.dtype, budget, lanes, spec.strategy)
        };
        let mut shape = Shape {
            team: Team {
                units,
                columns,
                plane: launcher.plane(),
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
        let (hardware, to_sweep) = (
            &launcher.client().properties().hardware,
            units_to_sweep(launcher),
        );
        // The CPU runtime runs one cube at a time, so a relay would gain it nothing.
        let can_sweep =
            hardware.num_cpu_cores.is_some() || (!slender && chains * units >= to_sweep);
        shape.carry = match spec.strategy {
            _ if tiles == 1 => Carry::None,
            _ if shape.team.levels() == 1 => Carry::Running,
            Some(Strategy::Serial | Strategy::Sweep) => Carry::Running,
            None if can_sweep => Carry::Running,
            _ => Carry::Relayed,
        };
        let tile_bytes = units * items * width * x.dtype.size() * budget.inputs;
        let memory_idles = if slender {
            chains * tile_bytes <= FARTHEST_LOOK_BYTES
        } else {
            spec.segments.is_some() || (!along && chains <= FEW_CHAINS)
        };
        shape.prefetches = shape.carry == Carry::Relayed && memory_idles;
        // With one sequence to a chain, and no steps past its end, nothing hides what came before.
        shape.team.flags = !shape.aligned || span != len || len % shape.tile_steps() != 0;

        let most = LEG_BYTES[usize::from(!along)] / tile_bytes;
        let spare = chains * tiles * units / to_sweep;
        let leg_tiles = match spec.strategy {
            Some(_) => FORCED_LEG_TILES,
            // Revisiting a tile would repeat its arithmetic.
            None if slender => 1,
            None => most.min(spare).max(1),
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
