//! Between the order of a tensor's heads and that of their slots.

use cubecl::prelude::*;

use super::inputs::AttentionInputs;

/// The heads of all the queries, numbered as a dense tensor holds them.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Heads {
    pub count: usize,
    rows: usize,
    per_row: usize,
    group: usize,
}

impl Heads {
    pub fn arg(inputs: &AttentionInputs) -> HeadsLaunch {
        let (rows, heads) = (inputs.q.shape()[0], inputs.q.shape()[1]);
        HeadsLaunch::new(rows * heads, rows, heads, inputs.group())
    }
}

#[cube]
impl Heads {
    /// The place of head `number` in a list of `[key heads, slots]`.
    pub fn place(&self, number: usize) -> usize {
        let (row, head) = (number / self.per_row, number % self.per_row);
        (head / self.group * self.rows + row) * self.group + head % self.group
    }
}
