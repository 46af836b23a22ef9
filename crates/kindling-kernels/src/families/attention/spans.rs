//! For each row, the span of the other side's rows that it sees.
//!
//! A small kernel tabulates these from the segments and the mask. The main kernels then know of no
//! kind of mask, and bind one buffer in place of two tables of segments and a seed.

use cubecl::prelude::*;

use super::inputs::AttentionInputs;
use crate::launch::{KernelError, Launcher, Strided, TensorHandle, buffer, scratch};
use crate::primitives::segments::{Boundaries, SegmentTable};

/// The table starts with the seed. A query's or a key's entry has these fields.
const SEED_WORDS: usize = 2;
const START: usize = 0;
const END: usize = 1;
const SEQUENCE_END: usize = 2;
const SEQUENCE_RANK: usize = 3;
const FIELDS: usize = 4;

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
    /// Tabulates the queries' spans, and the keys' too if they are to be `owned`.
    pub fn new(
        launcher: &Launcher,
        inputs: &AttentionInputs,
        owned: Side,
    ) -> Result<Self, KernelError> {
        let (query_rows, keys) = (inputs.q.shape()[0], inputs.keys.unwrap_or(inputs.queries));
        let entries = query_rows + usize::from(owned == Side::Keys) * inputs.k.shape()[0];
        let words = scratch(
            launcher,
            &[SEED_WORDS + entries * FIELDS],
            u32::elem_type_native(),
        );
        let units = launcher.units();
        let grid = launcher.grid(entries.div_ceil(units), units, [&words])?;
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
                inputs.queries.arg(),
                keys.arg(),
                inputs.seed.map(|seed| Strided::row_major(seed, 1)).into(),
                buffer(&words),
                entries,
                before,
                after,
            );
        }
        Ok(Self {
            words,
            query_rows,
            group: inputs.group(),
        })
    }

    pub fn arg(&self, side: Side) -> SpansLaunch {
        let first = SEED_WORDS + usize::from(side == Side::Keys) * self.query_rows * FIELDS;
        SpansLaunch::new(buffer(&self.words), first, self.group, side)
    }
}

/// The spans of one side, in slots. Neither end of a span falls from one slot to the next.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Spans {
    words: Box<[u32]>,
    first: usize,
    group: usize,
    #[cube(comptime)]
    pub side: Side,
}

#[cube]
impl Spans {
    /// The slots of one row of `side`.
    pub fn group(&self, #[comptime] side: Side) -> usize {
        if comptime!(side == Side::Queries) {
            self.group
        } else {
            1usize.runtime()
        }
    }

    /// The first slot that `slot` sees.
    pub fn start(&self, slot: usize) -> usize {
        self.field(slot, START) * self.group(comptime!(self.side.other()))
    }

    pub fn end(&self, slot: usize) -> usize {
        self.field(slot, END) * self.group(comptime!(self.side.other()))
    }

    /// Where the sequence of `slot` ends, on its own side.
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

#[cube(launch_unchecked, address_type = "dynamic")]
fn tabulate_spans(
    queries: &Boundaries,
    keys: &Boundaries,
    seed: &ComptimeOption<Strided<f32, Const<1>>>,
    words: &mut [u32],
    entries: usize,
    before: usize,
    after: usize,
) {
    let entry = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    if entry < queries.rows {
        write_entry(words, entry, entry, queries, keys, before, after);
    } else if entry < entries {
        // A key is seen from as far after it as a query sees before itself.
        write_entry(
            words,
            entry,
            entry - queries.rows,
            keys,
            queries,
            after,
            before,
        );
    }
    #[comptime]
    if let ComptimeOption::Some(seed) = seed {
        if entry == 0 {
            #[unroll]
            for word in 0..SEED_WORDS {
                words[word] = u32::reinterpret(seed.element(word));
            }
        }
    }
}

/// The two sides of a sequence align at their ends, so this counts back from there.
#[cube]
fn write_entry(
    words: &mut [u32],
    entry: usize,
    row: usize,
    own: &Boundaries,
    other: &Boundaries,
    before: usize,
    after: usize,
) {
    let id = own.id(row);
    let later = own.end(id) - row - 1;
    let first = other.start(id);
    let count = other.end(id) - first;
    let position = less(count, later + 1);
    let at = SEED_WORDS + entry * FIELDS;
    words[at + START] = (first + less(position, before)) as u32;
    words[at + END] = (first + less(count, less(later, after))) as u32;
    words[at + SEQUENCE_END] = own.end(id) as u32;
    words[at + SEQUENCE_RANK] = own.rank(row) as u32;
}

/// `a - b`, or 0 if that would be negative.
#[cube]
fn less(a: usize, b: usize) -> usize {
    a - a.min(b)
}
