//! What the backward pass loads for one tile.

use cubecl::prelude::*;

use crate::families::scan::engine::{Fetched, Shape, Tile, no_vectors};
use crate::launch::{Optional, OptionalExpand, Strided};
use crate::primitives::types::{Stored, Width};

/// The fields of an absent tensor are unset.
#[derive(CubeType)]
pub(super) struct Loads {
    pub grad: Fetched,
    pub gates: Fetched,
    pub states: Fetched,
    pub inputs: Fetched,
    /// The state just before the run.
    pub previous: Vector<Stored, Width>,
    /// The direction of the forward pass.
    #[cube(comptime)]
    reverse: bool,
}

#[cube]
impl Loads {
    pub fn new(#[comptime] shape: Shape, #[comptime] reverse: bool) -> Loads {
        Loads {
            grad: no_vectors(shape),
            gates: no_vectors(shape),
            states: no_vectors(shape),
            inputs: no_vectors(shape),
            previous: Vector::<Stored, Width>::new(Stored::from_int(0)),
            reverse,
        }
    }

    pub fn fetch(
        &mut self,
        tile: &Tile,
        grad: &Strided<Stored, Width>,
        gates: &Strided<Stored, Width>,
        states: &Optional<Strided<Stored, Width>>,
        inputs: &Optional<Strided<Stored, Width>>,
    ) {
        tile.fetch_into(gates, &mut self.gates);
        tile.fetch_into(grad, &mut self.grad);
        tile.fetch_any(states, &mut self.states);
        tile.fetch_any(inputs, &mut self.inputs);
        #[comptime]
        if let Optional::Some(states) = states {
            self.previous = tile.fetch_previous(states, comptime!(self.reverse));
        }
    }
}
