//! For each row, the span of the other side's rows that it sees.
//!
//! A small kernel tabulates these from the segments and the mask. The main kernels then know of no
//! kind of mask, and bind one buffer in place of two tables of segments and a seed.

use cubecl::prelude::*;

use super::inputs::AttentionInputs;
use super::queue::{JobQueue, Queue};
use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, Strided, TensorHandle, buffer, scratch,
};
use crate::primitives::segments::{Boundaries, SegmentTable};
use crate::primitives::tile::Tiles;

/// The table starts with the seed. A query's or a key's entry has these fields.
const SEED_WORDS: usize = 2;
const START: usize = 0;
const END: usize = 1;
const SEQUENCE_START: usize = 2;
const SEQUENCE_END: usize = 3;
const SEQUENCE_RANK: usize = 4;
const FIELDS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Side {
    Queries,
    Keys,
}

impl Side {
    pub fn other(self) -> Self {
        match self {
            Self::Queries => Self::Keys,
            Self::Keys => Self::Queries,
        }
    }
}

pub(super) struct SpanTable {
    pub words: TensorHandle,
    query_rows: usize,
    group: usize,
}

impl SpanTable {
    /// Tabulates the queries' spans, and the keys' too if they are to be `owned`. The same launch
    /// fills the `queues`.
    pub fn new(
        launcher: &Launcher,
        inputs: &AttentionInputs,
        owned: Side,
        queues: &[&JobQueue],
    ) -> Result<Self, KernelError> {
        let (query_rows, keys) = (inputs.q.shape()[0], inputs.keys.unwrap_or(inputs.queries));
        let entries = query_rows + usize::from(owned == Side::Keys) * inputs.k.shape()[0];
        let words = scratch(
            launcher,
            &[SEED_WORDS + entries * FIELDS],
            u32::elem_type_native(),
        );
        let units = launcher.units();
        let grid = launcher.grid(queues.len() + entries.div_ceil(units), units, [&words])?;
        let [before, after] = inputs
            .options
            .reach()
            .map(|reach| reach.min(SegmentTable::LIMIT));
        // SAFETY: both sides have the same segments, and the table has room for the entries.
        unsafe {
            tabulate_spans::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                ReachLaunch::new(inputs.queries.arg(), keys.arg(), before, after),
                inputs.seed.map(|seed| Strided::row_major(seed, 1)),
                buffer(&words),
                entries,
                queues.iter().map(|queue| queue.arg()).collect(),
            );
        }
        Ok(Self {
            words,
            query_rows,
            group: inputs.group(),
        })
    }

    pub fn arg(&self, side: Side, tiles: Tiles) -> SpansLaunch {
        let first = SEED_WORDS + usize::from(side == Side::Keys) * self.query_rows * FIELDS;
        // Loaders divide by the group for each chunk, which is worth a kernel for each group.
        let fixed_group = tiles.loads_ahead().then_some(self.group);
        SpansLaunch::new(buffer(&self.words), first, self.group, fixed_group, side)
    }
}

/// The spans of one side, in slots. Neither end of a span falls from one slot to the next.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Spans {
    words: Box<[u32]>,
    first: usize,
    group: usize,
    #[cube(comptime)]
    fixed_group: Option<usize>,
    #[cube(comptime)]
    pub side: Side,
}

#[cube]
impl Spans {
    /// The slots of one row of `side`.
    pub fn group(&self, #[comptime] side: Side) -> usize {
        if comptime!(side == Side::Keys) {
            1usize.runtime()
        } else if comptime!(self.fixed_group.is_some()) {
            comptime!(self.fixed_group.unwrap_or(1)).runtime()
        } else {
            self.group
        }
    }

    /// The first slot that `slot` sees.
    pub fn start(&self, slot: usize) -> usize {
        self.field(slot, START) * self.group(comptime!(self.side.other()))
    }

    pub fn end(&self, slot: usize) -> usize {
        self.field(slot, END) * self.group(comptime!(self.side.other()))
    }

    /// Where the sequence of `slot` starts, on its own side.
    pub fn sequence_start(&self, slot: usize) -> usize {
        self.field(slot, SEQUENCE_START) * self.group(comptime!(self.side))
    }

    pub fn sequence_end(&self, slot: usize) -> usize {
        self.field(slot, SEQUENCE_END) * self.group(comptime!(self.side))
    }

    /// How many sequences the slots from `first` to `last` belong to.
    pub fn sequences(&self, first: usize, last: usize) -> usize {
        self.field(last, SEQUENCE_RANK) - self.field(first, SEQUENCE_RANK) + 1
    }

    /// The part of dropout's seed that belongs to `side`.
    pub fn seed(&self, #[comptime] side: Side) -> u32 {
        self.words[comptime!(side as usize)]
    }

    fn field(&self, slot: usize, #[comptime] field: usize) -> usize {
        let row = slot / self.group(comptime!(self.side));
        self.words[self.first + row * FIELDS + field] as usize
    }
}

/// The sequences of both sides, and how far a query sees before its position and after it.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Reach {
    queries: Boundaries,
    keys: Boundaries,
    before: usize,
    after: usize,
}

#[cube]
impl Reach {
    pub fn rows(&self, #[comptime] side: Side) -> usize {
        if comptime!(side == Side::Queries) {
            self.queries.rows
        } else {
            self.keys.rows
        }
    }

    /// The rows in the span of `row`.
    pub fn length(&self, row: usize, #[comptime] side: Side) -> usize {
        let entry = self.entry(row, side);
        entry[END] - entry[START]
    }

    fn entry(&self, row: usize, #[comptime] side: Side) -> Array<usize> {
        if comptime!(side == Side::Queries) {
            entry_of(row, &self.queries, &self.keys, self.before, self.after)
        } else {
            // A key is seen from as far after it as a query sees before itself.
            entry_of(row, &self.keys, &self.queries, self.after, self.before)
        }
    }
}

/// The first cubes fill a queue each.
#[cube(launch_unchecked, address_type = "dynamic")]
fn tabulate_spans(
    reach: &Reach,
    seed: &Optional<Strided<f32, Const<1>>>,
    words: &mut [u32],
    entries: usize,
    queues: &Sequence<Queue>,
) {
    #[unroll]
    for number in 0..queues.len() {
        if CUBE_POS == number {
            queues[number].fill(reach);
        }
    }
    // In those cubes, this wraps around.
    let entry = (CUBE_POS - queues.len()) * CUBE_DIM as usize + UNIT_POS as usize;
    let query_rows = reach.queries.rows;
    if entry < query_rows {
        write_entry(words, entry, &reach.entry(entry, Side::Queries));
    } else if entry < entries {
        write_entry(words, entry, &reach.entry(entry - query_rows, Side::Keys));
    }
    #[comptime]
    if let Optional::Some(seed) = seed {
        if entry == 0 {
            #[unroll]
            for word in 0..SEED_WORDS {
                words[word] = u32::reinterpret(seed.element(word));
            }
        }
    }
}

#[cube]
fn write_entry(words: &mut [u32], entry: usize, fields: &Array<usize>) {
    #[unroll]
    for field in 0..FIELDS {
        words[SEED_WORDS + entry * FIELDS + field] = fields[field] as u32;
    }
}

/// The two sides of a sequence align at their ends, so this counts back from there.
#[cube]
fn entry_of(
    row: usize,
    own: &Boundaries,
    other: &Boundaries,
    before: usize,
    after: usize,
) -> Array<usize> {
    let id = own.id(row);
    let later = own.end(id) - row - 1;
    let first = other.start(id);
    let count = other.end(id) - first;
    let position = less(count, later + 1);
    let mut fields = Array::<usize>::new(FIELDS);
    fields[START] = first + less(position, before);
    fields[END] = first + less(count, less(later, after));
    fields[SEQUENCE_START] = own.start(id);
    fields[SEQUENCE_END] = own.end(id);
    fields[SEQUENCE_RANK] = own.rank(row);
    fields
}

/// `a - b`, or 0 if that would be negative.
#[cube]
fn less(a: usize, b: usize) -> usize {
    a - a.min(b)
}
