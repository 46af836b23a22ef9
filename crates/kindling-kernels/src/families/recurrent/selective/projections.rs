//! A tile's `b` and `c` for a few states, in shared memory.

use cubecl::prelude::*;

use super::chunks::{Chunk, Form, QUAD};
use super::tile::{Inputs, Projected};
use crate::families::recurrent::workspace::Operand;
use crate::primitives::types::Acc;

pub(super) type Quad = Vector<Acc, Const<4>>;

#[derive(CubeType)]
pub(super) struct Projections {
    b: Shared<[Quad]>,
    c: Shared<[Quad]>,
    #[cube(comptime)]
    form: Form,
}

#[cube]
impl Projections {
    pub fn new(#[comptime] form: Form) -> Projections {
        let len = comptime!(form.staged_states() * form.tile.div_ceil(QUAD));
        Projections {
            b: Shared::new_slice(len),
            c: Shared::new_slice(len),
            form,
        }
    }

    /// Loads the tile from row `first`, for the states from `first_state` on. Gives how many states
    /// that is. Every unit must call it.
    pub fn stage(
        &mut self,
        inputs: &Inputs,
        chunk: &Chunk,
        first: usize,
        first_state: usize,
    ) -> usize {
        let form = comptime!(self.form);
        let (staged, quads) = (
            comptime!(form.staged_states()),
            comptime!(form.tile.div_ceil(QUAD)),
        );
        sync_cube();
        for item in range_stepped(
            UNIT_POS as usize,
            comptime!(staged * quads),
            comptime!(form.units),
        ) {
            let (quad, offset) = (item / staged, item % staged);
            let (row, state) = (
                first + quad * QUAD,
                (first_state + offset).min(comptime!(form.states - 1)),
            );
            let b = fetch(&inputs.b, chunk, row, state);
            let c = fetch(&inputs.c, chunk, row, state);
            self.b[offset * quads + quad] = b;
            self.c[offset * quads + quad] = c;
        }
        sync_cube();
        (inputs.states - first_state).min(staged)
    }

    /// Each row's `b` for the `staged`th state.
    pub fn b(&self, staged: usize) -> Array<Acc> {
        rows_of(&self.b, staged, comptime!(self.form.tile))
    }

    pub fn c(&self, staged: usize) -> Array<Acc> {
        rows_of(&self.c, staged, comptime!(self.form.tile))
    }
}

/// The rows from `first` on, of which those past the chunk's end are zeros.
#[cube]
fn fetch(projection: &Operand<Projected>, chunk: &Chunk, first: usize, state: usize) -> Quad {
    let mut quad = Quad::empty();
    #[unroll]
    for lane in 0..QUAD {
        let element =
            Acc::cast_from(projection.of_matrix((first + lane).min(chunk.end - 1), state));
        quad.insert(
            lane,
            select(first + lane < chunk.end, element, Acc::from_int(0)),
        );
    }
    quad
}

#[cube]
fn rows_of(quads: &Shared<[Quad]>, staged: usize, #[comptime] tile: usize) -> Array<Acc> {
    let mut rows = Array::<Acc>::new(tile);
    #[unroll]
    for number in 0..comptime!(tile.div_ceil(QUAD)) {
        let quad = quads[staged * comptime!(tile.div_ceil(QUAD)) + number];
        #[unroll]
        for lane in 0..comptime!(tile.min(QUAD)) {
            rows[comptime!(number * QUAD + lane)] = quad.extract(lane);
        }
    }
    rows
}
