//! One level of the scan, and where its elements lie.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::formula::Formulas;
use crate::families::scan::policy::{CUSTOM_RUN, CUSTOM_RUN_BYTES};
use crate::families::scan::spec::ScanSpec;
use crate::launch::{Grid, KernelError, Launcher, Optional, OptionalExpand, Strided, TensorHandle};
use crate::primitives::segments::{Boundaries, DeviceSegments};
use crate::primitives::types::{Acc, Stored};

pub(super) struct Level<'a> {
    pub launcher: &'a Launcher<'a>,
    pub formulas: &'a Formulas,
    spec: ScanSpec<'a>,
    /// Of shape `[n, outer, len, inner]`. Above the first level they lie in the order of the scan.
    pub elements: TensorHandle,
    /// The length of the first level, and how many of its elements each of these stands for.
    steps: usize,
    span: usize,
}

impl<'a> Level<'a> {
    pub fn first(
        launcher: &'a Launcher<'a>,
        x: &TensorHandle,
        formulas: &'a Formulas,
        spec: &ScanSpec<'a>,
    ) -> Self {
        let (spec, elements, steps) = (*spec, x.clone(), x.shape()[2]);
        Self {
            launcher,
            formulas,
            spec,
            elements,
            steps,
            span: 1,
        }
    }

    /// The level whose elements are the `totals` of this one's runs.
    pub fn above(&self, totals: TensorHandle) -> Self {
        Self {
            elements: totals,
            span: self.span * self.run_length(),
            ..*self
        }
    }

    fn run_length(&self) -> usize {
        match self.elements.shape()[3] {
            1 => CUSTOM_RUN_BYTES / self.elements.dtype.size(),
            _ => CUSTOM_RUN,
        }
    }

    pub fn runs(&self) -> usize {
        self.elements.shape()[2].div_ceil(self.run_length())
    }

    /// The shape of a tensor with a state for each run.
    pub fn shape_above(&self) -> [usize; 4] {
        let shape = self.elements.shape();
        [shape[0], shape[1], self.runs(), shape[3]]
    }

    pub fn is_exclusive(&self) -> bool {
        self.spec.exclusive && self.span == 1
    }

    /// The widest vectors that each run is made of.
    pub fn run_width(&self) -> usize {
        let (shape, width) = (
            self.elements.shape(),
            self.launcher.vector_width(self.elements.dtype),
        );
        if shape[3] == 1 && shape[2] % width == 0 {
            width
        } else {
            1
        }
    }

    /// A unit for each run.
    pub fn grid(&self, other: Option<&TensorHandle>) -> Result<Grid, KernelError> {
        let (tasks, units) = (
            self.shape_above()[1..].iter().product::<usize>(),
            self.launcher.units(),
        );
        self.launcher.grid(
            tasks.div_ceil(units),
            units,
            [&self.elements].into_iter().chain(other),
        )
    }

    pub fn arg(&self) -> RunsLaunch {
        let [parts, outer, runs, inner] = self.shape_above();
        RunsLaunch::new(
            Strided::row_major(&self.elements, 1),
            self.spec.segments.map(DeviceSegments::arg),
            outer,
            self.elements.shape()[2],
            runs,
            runs,
            inner,
            inner,
            self.steps,
            self.span,
            parts,
            self.run_length(),
            self.spec.reverse,
        )
    }
}

/// A [`Level`] on the device. A *turn* numbers its elements in the order of the scan.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Runs {
    pub elements: Strided<Stored, Const<1>>,
    segments: Optional<Boundaries>,
    outer: usize,
    len: usize,
    pub count: usize,
    by_count: FastDivmod<usize>,
    inner: usize,
    by_inner: FastDivmod<usize>,
    steps: usize,
    span: usize,
    #[cube(comptime)]
    pub parts: usize,
    /// The turns in a whole run.
    #[cube(comptime)]
    pub length: usize,
    #[cube(comptime)]
    reverse: bool,
}

/// A unit's run, which has the turns `first..end`.
#[derive(CubeType)]
pub(super) struct Run {
    pub exists: bool,
    pub number: usize,
    pub first: usize,
    pub end: usize,
    outer: usize,
    lane: usize,
}

/// Where a state's first part lies, and how far apart its parts are.
#[derive(CubeType)]
pub(super) struct Place {
    pub first: usize,
    pub pitch: usize,
}

#[cube]
impl Runs {
    pub fn own(&self) -> Run {
        let (rest, lane) = self
            .by_inner
            .div_mod(CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize);
        let (outer, number) = self.by_count.div_mod(rest);
        let first = number * comptime!(self.length);
        let end = (first + comptime!(self.length)).min(self.len);
        Run {
            exists: outer < self.outer,
            number,
            first,
            end,
            outer,
            lane,
        }
    }

    /// Of the element at `turn` of the sequence of `run`.
    pub fn place(&self, run: &Run, turn: usize) -> Place {
        let mut index = turn;
        if self.span == 1 {
            index = self.step(turn);
        }
        self.within(run, index, self.len)
    }

    /// Of the state of run `number` of that sequence, in the level above.
    pub fn place_above(&self, run: &Run, number: usize) -> Place {
        self.within(run, number, self.count)
    }

    fn within(&self, run: &Run, index: usize, len: usize) -> Place {
        Place {
            first: (run.outer * len + index) * self.inner + run.lane,
            pitch: self.outer * len * self.inner,
        }
    }

    /// Where a turn of the first level lies along its dim.
    fn step(&self, turn: usize) -> usize {
        if comptime!(self.reverse) {
            self.steps - 1 - turn
        } else {
            turn
        }
    }

    /// Whether a sequence starts within the element at `turn`, which hides all before it.
    pub fn restarts(&self, turn: usize) -> bool {
        let mut restarts = turn == 0;
        #[comptime]
        if let Optional::Some(segments) = &self.segments {
            let before = self.step((turn * self.span).max(1) - 1);
            let last = self.step(((turn + 1) * self.span).min(self.steps) - 1);
            restarts |= segments.rank(before) != segments.rank(last);
        }
        restarts
    }
}

#[cube]
impl Place {
    /// Reads a state of `parts` numbers into `numbers`, from `first` on.
    pub fn read<E: Float>(
        &self,
        tensor: &Strided<E, Const<1>>,
        numbers: &mut Array<Acc>,
        #[comptime] first: usize,
        #[comptime] parts: usize,
    ) {
        #[unroll]
        for part in 0..parts {
            numbers[first + part] = Acc::cast_from(tensor.element(self.first + part * self.pitch));
        }
    }
}
