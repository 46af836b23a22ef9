//! The same recurrence in three kernels, for halves on Hopper. A chunk's whole keys then fit in
//! shared memory, and a state's columns in registers.
//!
//! 1. [`weights`] takes all chunks at once, and finds what each row gives to the later ones.
//! 2. [`sweep`] goes along each segment. It gives the results as it carries the state, so the
//!    forward pass stores no state but the last.
//! 3. The backward pass sweeps once each way and stores the states, from which [`gradients`] finds
//!    the rest for all chunks at once.
//!
//! A segment that would leave most of the device idle is swept in [`spans`].

mod gradients;
mod head_tiles;
mod key_side;
mod link;
mod row_sums;
mod scales;
mod solve;
mod spans;
mod sweep;
mod sweeper;
mod weights;

use cubecl::prelude::*;

use self::sweep::{Errand, Filled};
use self::weights::weight_columns;
use super::chunks::Form;
use super::pass::Pass;
use super::{ChunkedGrads, ChunkedSizes};
use crate::families::recurrent::policy::chunked::{HEADS_PER_TILE, TENSOR_CORE_SIDE as SIDE};
use crate::families::recurrent::registers::zeros;
use crate::launch::{KernelError, TensorHandle, TileKind, scratch};
use crate::primitives::tile::{Outlet, RegisterTile};
use crate::primitives::types::Acc;

/// The units of a warp, and the warps of a warpgroup.
const WARP: usize = 32;
const WARPS: usize = 4;
/// The rows of an accumulator that a unit owns, and its columns of a square one.
const OWN_ROWS: usize = 2;
const OWN_COLUMNS: usize = SIDE / 4;
/// The widest key. A warpgroup holds 64 columns of a state in a quarter of its registers.
const WIDEST_KEY: usize = 2 * SIDE;

/// Whether these kernels can take a call.
pub(super) fn suits(form: Form, sizes: &ChunkedSizes) -> bool {
    form.tiles.kind == TileKind::Wgmma
        && sizes.key_dim <= WIDEST_KEY
        && (sizes.key_dim | sizes.value_dim) % Outlet::GRANULE == 0
}

/// The elements of the largest tensor that they pass to each other, which has the rows' type.
pub(super) fn largest_scratch(sizes: &ChunkedSizes, form: Form, trains: bool) -> usize {
    let weights = sizes.rows * sizes.heads * weight_columns(sizes.rule.corrects());
    let states = sizes.states(form) * sizes.key_dim * sizes.value_dim;
    let of_head_tiles = sizes.rows * sizes.heads
        / head_tiles::heads_per_tile(sizes, HEADS_PER_TILE)
        * sizes.key_dim;
    weights.max(usize::from(trains) * states.max(of_head_tiles))
}

/// What the kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Shape {
    /// That of one warpgroup.
    form: Form,
    /// The columns of a tile of queries or keys.
    keys: usize,
    corrects: bool,
    normalizes: bool,
}

impl Pass<'_> {
    pub fn fused_forward(&self) -> Result<[TensorHandle; 2], KernelError> {
        let (y, finals) = (self.like_values(), self.new_states());
        let filled = Filled {
            rows: Some(&y),
            trail: None,
            leaving: Some(&finals),
        };
        self.follow(&self.route()?, Errand::Results, filled)?;
        Ok([y, finals])
    }

    pub fn fused_backward(&self, grad: &TensorHandle) -> Result<ChunkedGrads, KernelError> {
        let (scan, sizes) = (self.scan, self.sizes);
        let route = self.route()?;
        let shape = [sizes.states(self.form), sizes.value_dim, sizes.key_dim];
        let [states, of_states] = [(); 2].map(|()| scratch(self.launcher, &shape, grad.dtype));
        let residuals = scan.rule.corrects().then(|| self.like_values());
        let (of_v, of_initial) = (self.like_values(), scan.initial.map(|_| self.new_states()));

        let with_time = Filled {
            rows: residuals.as_ref(),
            trail: Some(&states),
            leaving: None,
        };
        let against_time = Filled {
            rows: Some(&of_v),
            trail: Some(&of_states),
            leaving: of_initial.as_ref(),
        };
        self.follow(&route, Errand::States, with_time)?;
        self.follow(&route, Errand::Gradients(grad), against_time)?;
        drop(route);

        let rows = [residuals.as_ref().unwrap_or(scan.v), grad, &of_v];
        let ([of_q, of_k], gates) = self.find_gradients(rows, [&states, &of_states])?;
        self.with_parameter_grads([of_q, of_k, of_v], gates, of_initial)
    }

    fn shape(&self) -> Shape {
        Shape {
            form: self.form,
            keys: self.sizes.key_dim.next_multiple_of(SIDE),
            corrects: self.scan.rule.corrects(),
            normalizes: self.scan.rule.normalizes(),
        }
    }

    fn like_values(&self) -> TensorHandle {
        scratch(self.launcher, self.scan.v.shape(), self.scan.v.dtype)
    }

    fn new_states(&self) -> TensorHandle {
        scratch(self.launcher, &self.sizes.state_shape(), self.types()[1])
    }
}

/// This unit's share of the dot product of each of its rows of two tiles.
#[cube]
fn row_dots(left: &RegisterTile, right: &RegisterTile) -> Array<Acc> {
    let mut dots = zeros(OWN_ROWS);
    #[unroll]
    for across in 0..comptime!(left.shape.own_columns()) {
        #[unroll]
        for down in 0..OWN_ROWS {
            dots[down] += left.get(down, across) * right.get(down, across);
        }
    }
    dots
}
