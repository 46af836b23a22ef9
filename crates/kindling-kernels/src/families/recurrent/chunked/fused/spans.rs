//! Cutting long segments into *spans* of whole chunks, which are swept side by side.
//!
//! A state that enters a span as `S` leaves it as `T S + Z`. The span's *summary* `Z` is what a
//! sweep from zero leaves. Its *transition* `T` is its decay in SSD. Under the delta rule it is a
//! matrix, which a sweep without values finds. Gradients pass back by the transpose of `T`.
//!
//! So one sweep takes the summaries, a short serial [link](super::link) finds the state that enters
//! each span, and a second sweep does the errand.

use cubecl::prelude::*;

use super::super::chunks::Chunks;
use super::super::pass::Pass;
use super::SIDE;
use super::sweep::{Errand, Filled};
use crate::families::recurrent::policy::chunked::{
    FEWEST_SPANS, MOST_CUT_WAVES, SWEEPING_WARPGROUPS,
};
use crate::families::recurrent::slots::segment_of_slot;
use crate::families::recurrent::workspace::Placed;
use crate::launch::{KernelError, TensorHandle, scratch};

/// What all the sweeps of a pass share.
pub(super) struct Route {
    pub weights: TensorHandle,
    pub cut: Option<Cut>,
    /// Under the delta rule, each span's transition, transposed and padded to whole tiles.
    pub transitions: Option<TensorHandle>,
}

/// How segments are cut. Each span has a [slot](crate::families::recurrent::slots).
#[derive(Clone, Copy)]
pub(super) struct Cut {
    rows: usize,
    pub slots: usize,
}

impl Cut {
    /// If it saves time. Each segment takes `strips` warpgroups, and the device holds `places`.
    fn new([rows, segments, longest]: [usize; 3], strips: usize, places: usize) -> Option<Self> {
        let filling = (rows * strips).div_ceil(places);
        // A step of the link takes about as long as a chunk of each sweep, and both are serial.
        let span = filling.max((longest * SIDE).isqrt()).next_multiple_of(SIDE);
        let saves_time =
            longest >= FEWEST_SPANS * span && segments * strips <= MOST_CUT_WAVES * places;
        saves_time.then(|| Self {
            rows: span,
            slots: rows / span + segments,
        })
    }

    pub fn arg(self) -> SpansLaunch {
        SpansLaunch::new(self.rows)
    }
}

impl Pass<'_> {
    pub(super) fn route(&self) -> Result<Route, KernelError> {
        let mut route = Route {
            weights: self.weigh()?,
            cut: self.cut(),
            transitions: None,
        };
        if let Some(cut) = route.cut.filter(|_| self.scan.rule.corrects()) {
            let keys = self.shape().keys;
            let shape = [cut.slots, self.sizes.heads, keys, keys];
            let transitions = scratch(self.launcher, &shape, self.types()[1]);
            self.sweep(&route, Errand::Transitions, &None, only(&transitions))?;
            route.transitions = Some(transitions);
        }
        Ok(route)
    }

    /// Does the `errand` along each whole segment, from the states that the caller gave.
    pub(super) fn follow(
        &self,
        route: &Route,
        errand: Errand,
        filled: Filled,
    ) -> Result<(), KernelError> {
        let reversed = matches!(errand, Errand::Gradients(_));
        let (given, summarising) = match reversed {
            true => (&self.of_finals, errand),
            false => (&self.initial, Errand::States),
        };
        let Some(cut) = route.cut else {
            return self.sweep(route, errand, given, filled);
        };
        let mut shape = self.sizes.state_shape();
        shape[0] = cut.slots;
        let states = scratch(self.launcher, &shape, self.types()[1]);
        self.sweep(route, summarising, &None, only(&states))?;
        let transitions = route.transitions.as_ref();
        self.link(cut, &states, transitions, given, filled.leaving, reversed)?;
        let within = Filled {
            leaving: None,
            ..filled
        };
        self.sweep(route, errand, &Some(Placed::Own(&states)), within)
    }

    fn cut(&self) -> Option<Cut> {
        let sizes = self.sizes;
        // Of a batch that is refilled in place, only the mean length is known.
        let longest = match self.segments.counts.is_exact() {
            true => sizes.longest,
            false => sizes.rows / sizes.segments,
        };
        Cut::new(
            [sizes.rows, sizes.segments, longest],
            sizes.heads * sizes.value_dim.div_ceil(SIDE),
            SWEEPING_WARPGROUPS * self.launcher.multiprocessors(),
        )
    }
}

fn only(leaving: &TensorHandle) -> Filled<'_> {
    Filled {
        leaving: Some(leaving),
        ..Filled::default()
    }
}

/// A [`Cut`] on the device.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Spans {
    pub rows: usize,
}

#[cube]
impl Spans {
    /// The slot of the first span of `segment`, which starts at row `start`.
    pub fn first_slot(&self, segment: usize, start: usize) -> usize {
        start / self.rows + segment
    }

    pub fn segment(&self, chunks: &Chunks, slot: usize) -> usize {
        segment_of_slot(&chunks.segments, chunks.segment_count, self.rows, slot)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For 32 heads of 64 values, on an H100.
    fn cut(lengths: &[usize]) -> Option<(usize, usize)> {
        let longest = *lengths.iter().max().unwrap();
        let batch = [lengths.iter().sum(), lengths.len(), longest];
        Cut::new(batch, 32, SWEEPING_WARPGROUPS * 132).map(|cut| (cut.rows, cut.slots))
    }

    #[test]
    fn only_segments_that_would_leave_the_device_idle_are_cut() {
        assert_eq!(cut(&[16_384]), Some((2048, 9)));
        assert_eq!(cut(&[65_536]), Some((8000, 9)));
        assert_eq!(cut(&[30, 16_000, 200]), Some((1984, 11)));
        assert_eq!(cut(&[2048, 37, 512, 1100, 200, 199].repeat(4)), None);
        assert_eq!(cut(&[4096; 4]), None);
        assert_eq!(cut(&[1000]), None);
    }
}
