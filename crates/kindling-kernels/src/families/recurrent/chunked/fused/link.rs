//! Passing a state from each [span](super::spans) of a segment to the next, or its gradient back.
//!
//! A cube takes a few columns of a state, and a unit takes one key of those.

use cubecl::prelude::*;

use super::super::chunks::Chunks;
use super::super::ends::Ends;
use super::super::pass::Pass;
use super::super::table::{Field, Table};
use super::spans::{Cut, Spans};
use super::sweep::in_order;
use super::{SIDE, WARP};
use crate::families::recurrent::policy::chunked::{LINK_LOADS, LINKED_COLUMNS as COLUMNS};
use crate::families::recurrent::workspace::{Operand, Placed};
use crate::launch::{KernelError, Optional, OptionalExpand, TensorHandle, scratch};
use crate::primitives::fast_math::exp2;
use crate::primitives::types::Acc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Link {
    /// The key dim, padded to whole tiles.
    keys: usize,
    reversed: bool,
    leaves: bool,
}

impl Pass<'_> {
    /// Replaces each span's summary with the state that enters it, and fills `leaving` with the
    /// state that leaves each segment.
    pub(super) fn link(
        &self,
        cut: Cut,
        summaries: &TensorHandle,
        transitions: Option<&TensorHandle>,
        entering: &Option<Placed>,
        leaving: Option<&TensorHandle>,
        reversed: bool,
    ) -> Result<(), KernelError> {
        let sizes = self.sizes;
        let link = Link {
            keys: self.shape().keys,
            reversed,
            leaves: leaving.is_some(),
        };
        let cubes = sizes.segments * sizes.heads * sizes.value_dim.div_ceil(COLUMNS);
        let others = [Some(summaries), transitions, leaving];
        let others = Vec::from_iter(others.into_iter().flatten());
        let grid = self.grid(cubes, link.keys, &others)?;
        let unused = scratch(self.launcher, &[1], self.types()[1]);
        // SAFETY: the ends keep to the states' sizes, and are written only if they were given. There
        // is a summary and a transition for every slot, and the table is used only for a span's rows.
        unsafe {
            link_spans::launch_unchecked::<Acc>(
                self.launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                self.table(),
                self.chunks(),
                cut.arg(),
                transitions.map(|all| Placed::Own(all).arg()),
                self.ends(&None, summaries),
                self.ends(entering, leaving.unwrap_or(&unused)),
                link,
                self.types()[1],
            );
        }
        Ok(())
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn link_spans<A: Float>(
    table: &Table,
    chunks: &Chunks,
    spans: &Spans,
    transitions: &Optional<Operand<Acc>>,
    summaries: &mut Ends,
    ends: &mut Ends,
    #[comptime] link: Link,
    #[define(A)] _sums: ElemType,
) {
    let (key, strips) = (UNIT_POS as usize, ends.value_dim.div_ceil(COLUMNS));
    let (state, first_column) = (CUBE_POS / strips, CUBE_POS % strips * COLUMNS);
    let (segment, head) = (state / chunks.heads, state % chunks.heads);
    let (start, end) = chunks.rows_of(segment);
    if segment < chunks.segment_count {
        let mut carried = Array::<Acc>::new(COLUMNS);
        let mut next = Array::<Acc>::new(COLUMNS);
        #[unroll]
        for across in 0..COLUMNS {
            carried[across] = ends.read(state, key, first_column + across);
        }
        let count = (end - start).div_ceil(spans.rows);
        for turn in 0..count {
            let number = in_order(turn, count, comptime!(link.reversed));
            let slot = spans.first_slot(segment, start) + number;
            let summary = slot * chunks.heads + head;
            #[unroll]
            for across in 0..COLUMNS {
                next[across] = summaries.written(summary, key, first_column + across);
            }
            #[comptime]
            match transitions {
                Optional::Some(transitions) => {
                    add_product(&mut next, transitions, slot, head, &carried, link);
                }
                Optional::None => {
                    let first = start + number * spans.rows;
                    let kept = decay(table, head, first, end.min(first + spans.rows));
                    #[unroll]
                    for across in 0..COLUMNS {
                        next[across] += kept * carried[across];
                    }
                }
            }
            #[unroll]
            for across in 0..COLUMNS {
                summaries.write(summary, key, first_column + across, carried[across]);
                carried[across] = next[across];
            }
        }
        if comptime!(link.leaves) {
            #[unroll]
            for across in 0..COLUMNS {
                ends.write(state, key, first_column + across, carried[across]);
            }
        }
    }
}

/// The decay over the chunks of `first..end`. Every unit must call it.
#[cube]
fn decay(table: &Table, head: usize, first: usize, end: usize) -> Acc {
    let mut log = Acc::from_int(0);
    let own = first + UNIT_POS as usize % WARP * SIDE;
    for start in range_stepped(own, end, comptime!(WARP * SIDE)) {
        let last = end.min(start + SIDE) - 1;
        log += table.get(comptime!(Field::Whole), head, last)
            + table.get(comptime!(Field::Fraction), head, last);
    }
    sync_cube();
    exp2::<Acc>(plane_sum(log))
}

/// Adds to `sums` this unit's row of a span's transition times the cube's columns, of which it
/// holds its `own` row. Every unit must call it.
#[cube]
fn add_product(
    sums: &mut Array<Acc>,
    transitions: &Operand<Acc>,
    slot: usize,
    head: usize,
    own: &Array<Acc>,
    #[comptime] link: Link,
) {
    let key = UNIT_POS as usize;
    let mut columns = Shared::<[Acc]>::new_aligned_slice(comptime!(link.keys * COLUMNS), 16usize);
    #[unroll]
    for across in 0..COLUMNS {
        columns[key * COLUMNS + across] = own[across];
    }
    sync_cube();
    let mut entries = Array::<Acc>::new(LINK_LOADS);
    // The cube's size is the number of keys, and keeps this loop rolled.
    for first in range_stepped(0usize, CUBE_DIM as usize, LINK_LOADS) {
        #[unroll]
        for item in 0..LINK_LOADS {
            entries[item] = if comptime!(link.reversed) {
                transitions.of_heads(slot, head, key, first + item)
            } else {
                transitions.of_heads(slot, head, first + item, key)
            };
        }
        #[unroll]
        for item in 0..LINK_LOADS {
            #[unroll]
            for across in 0..COLUMNS {
                sums[across] += entries[item] * columns[(first + item) * COLUMNS + across];
            }
        }
    }
    sync_cube();
}
