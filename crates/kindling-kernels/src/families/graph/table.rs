//! A graph's sorted edges, as one buffer of `u32`.
//!
//! Eight parts have a word for each edge. An edge's *position* is its index in a sorted order, and
//! its *number* is its index in the caller's.
//!
//! | Part | Holds |
//! |---|---|
//! | [`NEIGHBOUR`], [`NODE`], [`NUMBER`] | the source, target and number at each position by target |
//! | the same after [`BY_SOURCE`] | the target, source and number at each position by source |
//! | [`TARGET`] | the target of each number |
//! | [`PLACE`] | for each position by source, how many earlier edges share its target |
//! | [`OFFSETS`] | each target's first position, and then the number of edges |

use cubecl::prelude::*;

use crate::launch::{TensorHandle, buffer};

pub(super) const NEIGHBOUR: usize = 0;
pub(super) const NODE: usize = 1;
pub(super) const NUMBER: usize = 2;
const BY_SOURCE: usize = 3;
pub(super) const TARGET: usize = 6;
pub(super) const PLACE: usize = 7;
pub(super) const OFFSETS: usize = 8;

/// One end of the edges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Source,
    Target,
}

impl End {
    pub fn opposite(self) -> Self {
        match self {
            Self::Source => Self::Target,
            Self::Target => Self::Source,
        }
    }
}

/// All that the host knows of a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GraphCounts {
    pub sources: usize,
    pub targets: usize,
    pub edges: usize,
}

impl GraphCounts {
    /// The most edges, and the most nodes at either end.
    pub const LIMIT: usize = i32::MAX as usize;

    pub fn nodes(&self, end: End) -> usize {
        match end {
            End::Source => self.sources,
            End::Target => self.targets,
        }
    }

    /// The size of the table.
    pub fn words(&self) -> usize {
        let of_edges = self.edges.saturating_mul(OFFSETS);
        of_edges.saturating_add(self.targets + 1)
    }
}

/// A graph on a device.
#[derive(Clone, Debug)]
pub struct DeviceGraph {
    pub(super) table: TensorHandle,
    pub(super) counts: GraphCounts,
}

impl DeviceGraph {
    /// Adopts the result of [`Self::into_table`].
    ///
    /// # Safety
    ///
    /// `table` must be that of a graph with these `counts`. Kernels use its words as indices without
    /// checking.
    pub unsafe fn from_raw_parts(table: TensorHandle, counts: GraphCounts) -> Self {
        Self { table, counts }
    }

    pub fn into_table(self) -> TensorHandle {
        self.table
    }

    /// The edges in the order of the nodes at `end`.
    pub(super) fn sorted_by(&self, end: End) -> EdgesLaunch {
        let first_part = if end == End::Source { BY_SOURCE } else { 0 };
        EdgesLaunch::new(buffer(&self.table), self.counts.edges, first_part)
    }
}

/// The table as kernels see it, in one of its two orders.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Edges {
    words: Box<[u32]>,
    pub count: usize,
    first_part: usize,
}

#[cube]
impl Edges {
    pub fn are_by_target(&self) -> bool {
        self.first_part == 0
    }

    /// The end that the edges are sorted by.
    pub fn node(&self, position: usize) -> usize {
        self.get(self.first_part + NODE, position)
    }

    /// The other end.
    pub fn neighbour(&self, position: usize) -> usize {
        self.get(self.first_part + NEIGHBOUR, position)
    }

    pub fn number(&self, position: usize) -> usize {
        self.get(self.first_part + NUMBER, position)
    }

    /// The position by target of the first edge into `target`.
    pub fn start(&self, target: usize) -> usize {
        self.get(OFFSETS, target)
    }

    pub fn in_degree(&self, target: usize) -> usize {
        self.start(target + 1) - self.start(target)
    }

    pub fn get(&self, part: usize, index: usize) -> usize {
        self.words[part * self.count + index] as usize
    }

    pub fn set_by_source(&mut self, position: usize, source: usize, target: usize, number: usize) {
        self.set(BY_SOURCE + NEIGHBOUR, position, target);
        self.set(BY_SOURCE + NODE, position, source);
        self.set(BY_SOURCE + NUMBER, position, number);
    }

    pub fn set(&mut self, part: usize, index: usize, value: usize) {
        let word = part * self.count + index;
        self.words[word] = value as u32;
    }
}
