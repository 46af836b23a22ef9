//! The reduction over a group whose partial results stay in shared memory.

use cubecl::prelude::*;

/// Shared memory that holds a partial result for each unit, and knows how to combine them.
#[cube]
pub(crate) trait Mergeable {
    /// Merges the partial result of unit `other` into this unit's.
    fn merge_from(&mut self, other: usize);
}

/// Merges each column of a group into its unit at level 0, by a fixed tree. This unit is at `level`
/// of a group that is `depth` deep, a power of two, and `breadth` wide, which need not be one.
/// Every unit of the cube must call it, even those that are not `in_group`.
#[cube]
pub(crate) fn reduce_tree<M: Mergeable>(
    partials: &mut M,
    level: usize,
    depth: usize,
    breadth: usize,
    in_group: bool,
) {
    let mut offset = depth / 2;
    sync_cube();
    while offset > 0 {
        if in_group & (level < offset) {
            partials.merge_from(UNIT_POS as usize + offset * breadth);
        }
        sync_cube();
        offset /= 2;
    }
}
