//! What both passes share: how rows are cut into runs, and the window that slides down each.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::CausalConv;
use crate::families::recurrent::curves;
use crate::families::recurrent::policy::causal_conv::{
    LONGEST_RUN, RUN_WINDOWS, SHORTEST_RUN, SOFTWARE_LOADS, Tuning,
};
use crate::families::recurrent::workspace::{Operand, Placed, entry_or_zero, state_or_zero};
use crate::launch::{Grid, KernelError, Launcher, Matrix, Optional, RowVectors, TensorHandle};
use crate::primitives::segments::{Boundaries, DeviceSegments};
use crate::primitives::types::{Acc, Stored, Width};

/// One row of a unit's channels.
pub(super) type Channels = Vector<Acc, Width>;

/// What kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Form {
    pub taps: usize,
    pub loads: usize,
    pub silu: bool,
}

/// How a launch divides rows that have elements.
pub(super) struct Plan<'a> {
    conv: CausalConv<'a>,
    segments: &'a DeviceSegments,
    form: Form,
    pub vectors: RowVectors,
    row_vectors: usize,
    run: usize,
    pub runs: usize,
}

impl<'a> Plan<'a> {
    pub fn new(
        launcher: &Launcher,
        conv: CausalConv<'a>,
        segments: &'a DeviceSegments,
        tuning: Tuning,
    ) -> Self {
        let (rows, width, taps) = (conv.x.shape()[0], conv.x.shape()[1], conv.taps());
        let narrowed = launcher
            .clone()
            .with_max_vector_width((tuning.weights / taps).min(tuning.channels));
        let vectors = RowVectors::dividing(&narrowed, conv.x.dtype, width);
        let row_vectors = width / vectors.width;
        let vector_bytes = vectors.width * conv.x.dtype.size();
        let loads = if launcher.is_software() {
            SOFTWARE_LOADS
        } else {
            (tuning.batch_bytes / vector_bytes).min(tuning.loads)
        };
        let filling = (rows * row_vectors).div_ceil(launcher.resident_units() / tuning.occupancy);
        let run = filling
            .min((tuning.run_bytes / vector_bytes).max(RUN_WINDOWS * taps))
            .clamp(SHORTEST_RUN, LONGEST_RUN)
            .next_multiple_of(loads);
        Self {
            form: Form {
                taps,
                loads,
                silu: conv.silu,
            },
            runs: rows.div_ceil(run),
            conv,
            segments,
            vectors,
            row_vectors,
            run,
        }
    }

    /// A unit for each vector of each run, and then, if asked, of each segment.
    pub fn grid(
        &self,
        launcher: &Launcher,
        visits_segments: bool,
        others: &[Option<&TensorHandle>],
    ) -> Result<Grid, KernelError> {
        let segments = if visits_segments {
            self.segments.counts.segments()
        } else {
            0
        };
        let cubes = ((self.runs + segments) * self.row_vectors).div_ceil(launcher.units());
        let mut tensors: Vec<&TensorHandle> = self.conv.tensors().collect();
        tensors.extend(others.iter().flatten().chain([&&self.segments.table]));
        launcher.grid(cubes, launcher.units(), tensors)
    }

    pub fn arg(&self, weight: &Placed, [bias, initial]: [Option<Placed>; 2]) -> ConvolutionLaunch {
        ConvolutionLaunch::new(
            Matrix::arg(self.conv.x, self.vectors),
            weight.arg(),
            bias.map(|bias| bias.arg()),
            initial.map(|initial| initial.arg()),
            self.segments.arg(),
            self.segments.counts.segments(),
            self.row_vectors,
            self.row_vectors,
            self.run,
            self.runs,
            self.form,
        )
    }
}

/// The inputs and the [`Plan`], on the device.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Convolution {
    pub x: Matrix<Stored, Width>,
    weight: Operand<Acc>,
    bias: Optional<Operand<Acc>>,
    initial: Optional<Operand<Acc>>,
    pub segments: Boundaries,
    pub segment_count: usize,
    pub row_vectors: usize,
    by_row_vectors: FastDivmod<usize>,
    pub run: usize,
    pub runs: usize,
    #[cube(comptime)]
    pub form: Form,
}

/// A segment, and its rows.
#[derive(CubeType)]
pub(super) struct Segment {
    pub id: usize,
    pub start: usize,
    pub end: usize,
}

#[cube]
impl Segment {
    pub fn new(segments: &Boundaries, id: usize) -> Segment {
        Segment {
            id,
            start: segments.start(id),
            end: segments.end(id),
        }
    }
}

#[cube]
impl Convolution {
    /// This unit's run, and its vector of each row. Segments are numbered on from the last run.
    pub fn task(&self) -> (usize, usize) {
        self.by_row_vectors
            .div_mod(CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize)
    }

    /// What `place` of the extended `segment` holds.
    pub fn extended(&self, segment: &Segment, place: usize, column: usize) -> Channels {
        let history = comptime!(self.form.taps - 1);
        if place >= history {
            Channels::cast_from(self.x.run(segment.start + place - history, column))
        } else {
            state_channels(&self.initial, segment.id, place, column)
        }
    }

    /// The places before `row` of `segment`.
    pub fn window_before(&self, segment: &Segment, row: usize, column: usize) -> Window {
        let taps = comptime!(self.form.taps);
        let mut window = Window::zeros(taps);
        if row - segment.start >= comptime!(taps - 1) {
            // Without a branch between them, the loads are in flight together.
            #[unroll]
            for back in 1..taps {
                window.slots[taps - back] = Channels::cast_from(self.x.run(row - back, column));
            }
        } else {
            for slot in 0..comptime!(taps - 1) {
                window.push(self.extended(segment, row - segment.start + slot, column));
            }
        }
        window
    }

    pub fn filter(&self, column: usize) -> Filter {
        let taps = comptime!(self.form.taps);
        let mut weights = Array::<Channels>::new(taps);
        #[unroll]
        for tap in 0..taps {
            let mut weight = Channels::empty();
            #[unroll]
            for lane in 0..Width::value() {
                weight.insert(lane, self.weight.of_matrix(column + lane, tap));
            }
            weights[tap] = weight;
        }
        let mut bias = Channels::empty();
        #[unroll]
        for lane in 0..Width::value() {
            bias.insert(lane, entry_or_zero::<Acc>(&self.bias, column + lane));
        }
        Filter { weights, bias }
    }
}

/// A few rows of an input, and the next few, which load while those are worked on.
#[derive(CubeType)]
pub(super) struct Batches {
    rows: Array<Vector<Stored, Width>>,
    next: Array<Vector<Stored, Width>>,
    #[cube(comptime)]
    len: usize,
}

#[cube]
impl Batches {
    pub fn new(#[comptime] len: usize) -> Batches {
        Batches {
            rows: Array::new(len),
            next: Array::new(len),
            len,
        }
    }

    /// Starts loading the next batch, from `first` on. Rows from `end` on repeat the one before.
    pub fn fetch(
        &mut self,
        input: &Matrix<Stored, Width>,
        first: usize,
        end: usize,
        column: usize,
    ) {
        #[unroll]
        for item in 0..comptime!(self.len) {
            self.next[item] = input.run((first + item).min(end - 1), column);
        }
    }

    /// Moves on to the batch from `first`, and starts loading the one after it.
    pub fn advance(
        &mut self,
        input: &Matrix<Stored, Width>,
        first: usize,
        end: usize,
        column: usize,
    ) {
        #[unroll]
        for item in 0..comptime!(self.len) {
            self.rows[item] = self.next[item];
        }
        let after = first + comptime!(self.len);
        if after < end {
            self.fetch(input, after, end, column);
        }
    }

    pub fn row(&self, #[comptime] item: usize) -> Channels {
        Channels::cast_from(self.rows[item])
    }
}

#[cube]
pub(super) fn state_channels(
    states: &Optional<Operand<Acc>>,
    segment: usize,
    slot: usize,
    column: usize,
) -> Channels {
    let mut channels = Channels::empty();
    #[unroll]
    for lane in 0..Width::value() {
        channels.insert(
            lane,
            state_or_zero::<Acc>(states, segment, slot, column + lane),
        );
    }
    channels
}

/// The parameters of a unit's channels.
#[derive(CubeType)]
pub(super) struct Filter {
    pub weights: Array<Channels>,
    bias: Channels,
}

#[cube]
impl Filter {
    pub fn apply(&self, window: &Window) -> Channels {
        let mut sum = self.bias;
        #[unroll]
        for tap in 0..comptime!(window.taps) {
            sum += self.weights[tap] * window.slots[tap];
        }
        sum
    }
}

/// A slot for each tap, oldest first.
#[derive(CubeType)]
pub(super) struct Window {
    pub slots: Array<Channels>,
    #[cube(comptime)]
    taps: usize,
}

#[cube]
impl Window {
    pub fn zeros(#[comptime] taps: usize) -> Window {
        let mut slots = Array::<Channels>::new(taps);
        #[unroll]
        for tap in 0..taps {
            slots[tap] = Channels::new(Acc::from_int(0));
        }
        Window { slots, taps }
    }

    /// Drops the oldest slot, and puts `newest` last.
    pub fn push(&mut self, newest: Channels) {
        #[unroll]
        for tap in 0..comptime!(self.taps - 1) {
            self.slots[tap] = self.slots[tap + 1];
        }
        self.slots[comptime!(self.taps - 1)] = newest;
    }
}

/// SiLU of each channel, and its slope.
#[cube]
pub(super) fn silu(x: Channels) -> (Channels, Channels) {
    let mut values = Channels::empty();
    let mut slopes = Channels::empty();
    #[unroll]
    for lane in 0..Width::value() {
        let (value, slope) = curves::silu(x.extract(lane));
        values.insert(lane, value);
        slopes.insert(lane, slope);
    }
    (values, slopes)
}
