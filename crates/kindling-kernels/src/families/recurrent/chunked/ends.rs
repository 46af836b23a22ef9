//! The states at the two ends of each segment.

use cubecl::prelude::*;

use crate::families::recurrent::workspace::Operand;
use crate::launch::{Optional, OptionalExpand};
use crate::primitives::types::Acc;

/// The initial and the final states. Against time, the gradients of the final and the initial ones.
/// They are numbered by segment and then by head.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Ends {
    entering: Optional<Operand<Acc>>,
    leaving: Box<[Acc]>,
    heads: usize,
    pub key_dim: usize,
    pub value_dim: usize,
    /// Whether they are stored as `[value dim, key dim]`, as SSD's are.
    #[cube(comptime)]
    pub transposed: bool,
}

#[cube]
impl Ends {
    /// A number of the state that enters. It is 0 past the state's edge, or if none was given.
    pub fn read(&self, state: usize, key: usize, column: usize) -> Acc {
        let mut number = Acc::from_int(0);
        #[comptime]
        if let Optional::Some(entering) = &self.entering {
            let (segment, head) = (state / self.heads, state % self.heads);
            // Without a branch, a unit's loads are in flight together.
            let (row, across) = (key.min(self.key_dim - 1), column.min(self.value_dim - 1));
            let found = if comptime!(self.transposed) {
                entering.of_heads(segment, head, across, row)
            } else {
                entering.of_heads(segment, head, row, across)
            };
            number = select(self.holds(key, column), found, number);
        }
        number
    }

    /// Sets a number of the state that leaves, unless it is past the state's edge.
    pub fn write(&mut self, state: usize, key: usize, column: usize, number: Acc) {
        let at = self.place(state, key, column);
        if self.holds(key, column) {
            self.leaving[at] = number;
        }
    }

    /// What [`Self::write`] set, or 0 past the state's edge.
    pub fn written(&self, state: usize, key: usize, column: usize) -> Acc {
        let mut number = Acc::from_int(0);
        if self.holds(key, column) {
            number = self.leaving[self.place(state, key, column)];
        }
        number
    }

    fn place(&self, state: usize, key: usize, column: usize) -> usize {
        let within = if comptime!(self.transposed) {
            column * self.key_dim + key
        } else {
            key * self.value_dim + column
        };
        state * self.key_dim * self.value_dim + within
    }

    fn holds(&self, key: usize, column: usize) -> bool {
        (key < self.key_dim) & (column < self.value_dim)
    }
}
