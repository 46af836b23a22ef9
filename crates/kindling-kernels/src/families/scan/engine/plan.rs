//! From a tensor's shape and strides to the way that the engine divides it.

use cubecl::ir::ElemType;

use super::tiling::{Tiling, budget_on, units_for_running_prefix};
use crate::families::scan::policy::{
    Budget, FEW_CHAINS, FEW_CHAINS_ELEMENTS, FEW_CHAINS_PARTITION_BYTES, FEW_CHAINS_UNITS,
    FEW_CHAINS_WINDOW, FORCED_PARTITION_TILES, LARGE_INNERMOST_ELEMENTS, LARGE_OUTER_ELEMENTS,
    LARGE_TILE_UNITS, PARTITION_BYTES, PARTITION_HALOS, PORTABLE_PARTITION_BYTES,
    PREFETCH_DISTANCE_BYTES,
};
use crate::families::scan::spec::{ScanSpec, Strategy};
use crate::launch::{Grid, KernelError, Launcher, Order, Output, TensorHandle, accumulator};
use crate::primitives::exchange::ExchangeShape;
use crate::primitives::scan::ScanGroup;

/// How a tile learns what came before it in its chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Carry {
    /// Nothing did: each chain is one tile.
    None,
    /// One cube walks the whole chain.
    Running,
    /// Sequences are short, so a cube finds it by reducing the few tiles before its partition.
    Halo,
    /// A decoupled look-back finds it in the [`TileState`](super::TileState).
    LookBack,
}

impl Carry {
    /// Whether each chain is cut into partitions, each with a cube of its own.
    pub fn shares_chains(self) -> bool {
        matches!(self, Self::Halo | Self::LookBack)
    }
}

/// The part of a plan that kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub group: ScanGroup,
    /// Whether the scanned dims are the innermost in memory.
    pub innermost: bool,
    pub width: usize,
    /// The vectors that a unit holds of each tensor.
    pub items: usize,
    /// Whether sequences begin and end only where runs do.
    pub aligned: bool,
    /// How units come to hold runs. In an outer scan they load them, and exchange nothing.
    pub exchange_shape: ExchangeShape,
    pub carry: Carry,
    /// Whether [`TileIterator::prefetch`](super::TileIterator) prefetches. That pays only where
    /// memory would stand idle through slow look-backs.
    pub prefetches: bool,
    /// Whether a cube with a running prefix loads its next tile while it computes the current one.
    pub double_buffered: bool,
    /// Whether the compiler must be shown that every unit reaches each barrier, as WGSL's must. It
    /// takes whatever was read from memory to differ between units.
    pub proves_uniformity: bool,
}

/// What a kernel takes of the device's limits, beside the table of segments and the tile state.
#[derive(Clone, Copy)]
pub(crate) struct Footprint {
    /// The tensors that it reads in tiles.
    pub inputs: usize,
    /// The other buffers that it binds.
    pub buffers: usize,
    /// The numbers in a state, summed over its scans of the cube. A look-back is one of those.
    pub parts: usize,
}

impl Footprint {
    /// Scans of the cube, each with a word of flags, in the kernel that has the most.
    const MOST_SCANS: usize = 3;

    /// The buffers other than the inputs, if the kernel looks back.
    fn others(&self, spec: &ScanSpec) -> usize {
        self.buffers + usize::from(spec.segments.is_some()) + 1
    }

    pub fn can_bind(&self, launcher: &Launcher, spec: &ScanSpec) -> bool {
        self.inputs + self.others(spec) <= launcher.bindings()
    }

    fn shared_bytes(&self, shape: &Shape, dtype: ElemType) -> usize {
        let exchange = shape.exchange_shape.shared_vectors() * shape.width * dtype.size();
        let states = shape.lanes() * self.parts * accumulator(dtype).size();
        let slot = states + Self::MOST_SCANS * size_of::<u32>();
        // The look-back agrees on its partition and on its lateness through a few more words.
        let words = (shape.group.columns + 8) * size_of::<u32>();
        exchange + shape.group.shared_slots() * slot + words
    }
}

impl Shape {
    /// The independent sequences that a unit holds.
    pub fn lanes(&self) -> usize {
        if self.innermost { 1 } else { self.width }
    }

    /// The steps in a run.
    pub fn run(&self) -> usize {
        self.items * self.width / self.lanes()
    }

    pub fn tile_steps(&self) -> usize {
        self.run() * self.group.levels()
    }
}

pub(crate) struct Plan<'a> {
    pub spec: ScanSpec<'a>,
    pub order: Order,
    pub shape: Shape,
    pub(super) len: usize,
    pub(super) inner: usize,
    pub(super) elements: usize,
    /// The steps in a chain.
    pub(super) span: usize,
    pub chains: usize,
    /// Whether it is an outer scan of so few chains that their partitions wait on each other.
    has_few_chains: bool,
    pub tiles: usize,
    /// The tiles in a partition, which is what one cube writes if several share a chain.
    pub(super) partition_tiles: usize,
    /// The most tiles that a sequence can reach back from the start of a partition.
    pub(super) halo_tiles: usize,
    pub(super) tiles_ahead: usize,
}

impl<'a> Plan<'a> {
    /// The plan for a tensor that has elements, and whose dims have been checked.
    /// Vectors are narrowed and cubes are halved until the kernel is within the device's limits.
    pub fn new(
        launcher: &Launcher,
        x: &TensorHandle,
        spec: &ScanSpec<'a>,
        budget: Budget,
        footprint: Footprint,
    ) -> Self {
        let (elements, others) = (x.shape().num_elements(), footprint.others(spec));
        let width = launcher.vector_width_binding(x.dtype, elements, footprint.inputs, others);
        let mut launcher = launcher.clone().with_max_vector_width(width);
        loop {
            let plan = Self::unchecked(&launcher, x, spec, budget);
            let units = plan.shape.group.units;
            if units == 1 || footprint.shared_bytes(&plan.shape, x.dtype) <= launcher.shared_bytes()
            {
                return plan;
            }
            launcher = launcher.with_max_units(units / 2);
        }
    }

    fn unchecked(
        launcher: &Launcher,
        x: &TensorHandle,
        spec: &ScanSpec<'a>,
        budget: Budget,
    ) -> Self {
        let (order, inner) = Order::of_memory(x).around(spec.dims, x.shape());
        let len: usize = spec.dims.iter().map(|&dim| x.shape()[dim]).product();
        let elements = x.shape().num_elements();
        let innermost = inner == 1;
        // So that small tests reach the double buffers on any device.
        let forces_buffers = budget.coarsening.is_some() && spec.strategy.is_some();
        let budget = budget_on(launcher, budget);
        let Tiling {
            units,
            columns,
            width,
            items,
            coarsened,
        } = if innermost {
            Tiling::innermost(launcher, x.dtype, budget)
        } else {
            let lanes = [elements / len, inner];
            Tiling::outer(launcher, x.dtype, budget, lanes, spec.strategy)
        };
        let mut shape = Shape {
            group: ScanGroup {
                units,
                columns,
                plane: launcher.plane(),
                flags: true,
            },
            innermost,
            width,
            items,
            aligned: false,
            exchange_shape: ExchangeShape::new(launcher, units, if innermost { items } else { 1 }),
            carry: Carry::None,
            prefetches: false,
            double_buffered: false,
            // Of the GPU languages, only WGSL lacks this.
            proves_uniformity: !launcher.client().features().device_memory_scope,
        };
        shape.aligned = spec.segments.is_none() && len % shape.run() == 0;

        let (span, chains) = if innermost {
            // The fewest rows that are whole vectors, or as many of those as fit a tile.
            let rows = len * (width / launcher.vector_width_dividing(x.dtype, len));
            let span = (rows * (shape.tile_steps() / rows).max(1)).min(elements);
            (span, elements.div_ceil(span))
        } else {
            (len, (elements / len / width).div_ceil(columns))
        };
        let tiles = span.div_ceil(shape.tile_steps());
        let (hardware, enough_units) = (
            &launcher.client().properties().hardware,
            units_for_running_prefix(launcher),
        );
        // The CPU runtime runs one cube at a time, so a look-back would gain it nothing.
        let running_suffices =
            hardware.num_cpu_cores.is_some() || coarsened || chains * units >= enough_units;
        // The most tiles in a partition that leave the device enough cubes.
        let spare = chains * tiles * units / enough_units;
        let longest = spec.counts().map_or(len, |counts| counts.longest());
        let halo_tiles = longest.div_ceil(shape.tile_steps());
        let [shortest_with_halo, longest_with_halo] = PARTITION_HALOS.map(|n| n * halo_tiles);
        shape.carry = match spec.strategy {
            _ if tiles == 1 => Carry::None,
            _ if shape.group.levels() == 1 => Carry::Running,
            Some(Strategy::Serial | Strategy::RunningPrefix) => Carry::Running,
            Some(Strategy::Halo) => Carry::Halo,
            None if running_suffices => Carry::Running,
            None if !launcher.is_cuda() && shortest_with_halo <= spare.min(tiles) => Carry::Halo,
            _ => Carry::LookBack,
        };
        let tile_bytes = units * items * width * x.dtype.size() * budget.inputs;
        let has_few_chains = !innermost && chains <= FEW_CHAINS;
        let memory_idles = spec.segments.is_some() || (has_few_chains && launcher.is_cuda());
        shape.prefetches = shape.carry == Carry::LookBack && memory_idles;
        shape.double_buffered = shape.carry == Carry::Running && (coarsened || forces_buffers);
        // With one sequence to a chain, and no steps past its end, nothing hides what came before.
        shape.group.flags = !shape.aligned || span != len || len % shape.tile_steps() != 0;

        let partition_bytes = match innermost {
            true if !launcher.is_cuda() => PORTABLE_PARTITION_BYTES,
            false if has_few_chains => FEW_CHAINS_PARTITION_BYTES,
            _ => PARTITION_BYTES[usize::from(!innermost)],
        };
        let partition_tiles = match spec.strategy {
            Some(_) => FORCED_PARTITION_TILES,
            None if shape.carry == Carry::Halo => longest_with_halo.min(spare),
            None => (partition_bytes / tile_bytes).min(spare).max(1),
        };
        Self {
            partition_tiles,
            halo_tiles,
            tiles_ahead: PREFETCH_DISTANCE_BYTES
                .div_ceil(chains * tile_bytes)
                .min(tiles),
            spec: *spec,
            order,
            shape,
            len,
            inner,
            elements,
            span,
            chains,
            has_few_chains,
            tiles,
        }
    }

    /// This look-back planned again, for a kernel with registers to spare beyond `budget`.
    pub fn with_larger_tiles(
        &self,
        launcher: &Launcher,
        x: &TensorHandle,
        budget: Budget,
        footprint: Footprint,
    ) -> Self {
        let (mut launcher, size) = (launcher.clone(), x.dtype.size());
        let (units, elements) = if self.has_few_chains {
            let units = FEW_CHAINS_UNITS[usize::from(!launcher.is_cuda())];
            let lanes = self.shape.group.columns * self.shape.width;
            let width = lanes * FEW_CHAINS_WINDOW / launcher.units_up_to(units);
            launcher = launcher.with_max_vector_width(width.max(size_of::<u32>() / size));
            (units, FEW_CHAINS_ELEMENTS)
        } else if self.shape.innermost {
            (LARGE_TILE_UNITS, LARGE_INNERMOST_ELEMENTS)
        } else {
            (
                LARGE_TILE_UNITS,
                LARGE_OUTER_ELEMENTS[usize::from(size > 2)],
            )
        };
        let larger = Budget {
            units,
            elements: [elements; 2],
            ..budget
        };
        Self::new(&launcher, x, &self.spec, larger, footprint)
    }

    pub fn partitions(&self) -> usize {
        self.tiles.div_ceil(self.partition_tiles)
    }

    /// A new tensor like `x`, laid out as the engine writes it.
    pub fn output(&self, launcher: &Launcher, x: &TensorHandle) -> Output {
        Output::new(launcher, x.shape(), &self.order, x.dtype, self.shape.width)
    }

    /// As [`Self::output`], but over `first`, the kernel's first argument, where that is safe.
    /// Where cubes share a chain, one may read a tile that another is already writing.
    pub fn output_over(&self, launcher: &Launcher, first: &TensorHandle) -> Output {
        if self.shape.carry.shares_chains() {
            self.output(launcher, first)
        } else {
            Output::reusing(launcher, first, &self.order, self.shape.width)
        }
    }

    pub fn grid<'t>(
        &self,
        launcher: &Launcher,
        tensors: impl IntoIterator<Item = &'t TensorHandle>,
    ) -> Result<Grid, KernelError> {
        let cubes = if self.shape.carry.shares_chains() {
            self.chains * self.partitions()
        } else {
            self.chains
        };
        launcher.grid(cubes, self.shape.group.units, tensors)
    }
}
