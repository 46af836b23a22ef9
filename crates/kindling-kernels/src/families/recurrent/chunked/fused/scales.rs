//! The numbers by which a chunk's rows are multiplied, in shared memory.

use cubecl::prelude::*;

use super::super::chunks::Chunk;
use super::super::table::{Field, Table};
use super::SIDE;
use crate::primitives::fast_math::exp2;
use crate::primitives::types::Acc;

/// A number for each row. Those that multiply a row are 0 past the chunk's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Scale {
    /// As the table's fields.
    Whole,
    Fraction,
    Query,
    Key,
    Gain,
    /// That of what a query reads of the state before the chunk.
    Read,
    /// That of what a key recalls from that state. It is negative, as the residual takes that away.
    Recall,
    /// That of what a key writes to the state after the chunk, without its gain and with it.
    Leave,
    Write,
    /// The same in every row: the decay over the whole chunk, and SSD's `skip`.
    Total,
    Skip,
}

impl Scale {
    const COUNT: usize = Self::Skip as usize + 1;

    fn offset(self) -> usize {
        self as usize * SIDE
    }
}

/// One row's fields, on their way from the table.
#[derive(CubeType)]
pub(super) struct Fetched {
    whole: Acc,
    fraction: Acc,
    last_whole: Acc,
    last_fraction: Acc,
    query: Acc,
    key: Acc,
    gain: Acc,
    skip: Acc,
    exists: bool,
}

#[cube]
impl Fetched {
    /// Starts loading them. Nothing waits for that until [`Scales::publish`].
    pub fn new(table: &Table, chunk: &Chunk, #[comptime] skips: bool) -> Fetched {
        let wanted = chunk.first + UNIT_POS as usize % SIDE;
        let (head, last) = (chunk.head, chunk.end - 1);
        let row = wanted.min(last);
        let mut skip = Acc::from_int(0);
        if comptime!(skips) {
            skip = table.get(comptime!(Field::Skip), head, row);
        }
        Fetched {
            whole: table.get(comptime!(Field::Whole), head, row),
            fraction: table.get(comptime!(Field::Fraction), head, row),
            last_whole: table.get(comptime!(Field::Whole), head, last),
            last_fraction: table.get(comptime!(Field::Fraction), head, last),
            query: table.get(comptime!(Field::Query), head, row),
            key: table.get(comptime!(Field::Key), head, row),
            gain: table.get(comptime!(Field::Gain), head, row),
            skip,
            exists: wanted <= last,
        }
    }
}

/// A view of one of some stages.
#[derive(CubeType)]
pub(super) struct Scales {
    numbers: Shared<[Acc]>,
    first: usize,
}

#[cube]
impl Scales {
    pub fn new(#[comptime] stages: usize) -> Scales {
        let len = comptime!(stages * Scale::COUNT * SIDE);
        Scales {
            numbers: Shared::<[Acc]>::new_aligned_slice(len, 16usize),
            first: 0usize,
        }
    }

    pub fn stage(&self, stage: usize) -> Scales {
        Scales {
            numbers: self.numbers.clone(),
            first: stage * comptime!(Scale::COUNT * SIDE),
        }
    }

    pub fn get(&self, #[comptime] scale: Scale, row: usize) -> Acc {
        self.numbers[self.first + row + comptime!(scale.offset())]
    }

    pub fn set(&mut self, #[comptime] scale: Scale, row: usize, value: Acc) {
        let at = self.first + row + comptime!(scale.offset());
        self.numbers[at] = value;
    }

    /// What is left at row `later` of what row `earlier` wrote.
    pub fn decay(&self, earlier: usize, later: usize) -> Acc {
        let (whole, fraction) = (comptime!(Scale::Whole), comptime!(Scale::Fraction));
        let wholes = self.get(whole, later) - self.get(whole, earlier);
        exp2::<Acc>(wholes + (self.get(fraction, later) - self.get(fraction, earlier)))
    }

    /// Sets all of them. A barrier must lie between this and any use, before it or after it.
    pub fn publish(&mut self, own: &Fetched) {
        let (row, zero) = (UNIT_POS as usize, Acc::from_int(0));
        if row < SIDE {
            let query = select(own.exists, own.query, zero);
            let key = select(own.exists, own.key, zero);
            let gain = select(own.exists, own.gain, zero);
            let from_start = exp2::<Acc>(own.whole + own.fraction);
            let to_end =
                exp2::<Acc>(own.last_whole - own.whole + (own.last_fraction - own.fraction));
            let total = exp2::<Acc>(own.last_whole + own.last_fraction);
            self.set(comptime!(Scale::Whole), row, own.whole);
            self.set(comptime!(Scale::Fraction), row, own.fraction);
            self.set(comptime!(Scale::Query), row, query);
            self.set(comptime!(Scale::Key), row, key);
            self.set(comptime!(Scale::Gain), row, gain);
            self.set(comptime!(Scale::Read), row, query * from_start);
            self.set(comptime!(Scale::Recall), row, -key * from_start);
            self.set(comptime!(Scale::Leave), row, key * to_end);
            self.set(comptime!(Scale::Write), row, gain * key * to_end);
            self.set(comptime!(Scale::Total), row, total);
            self.set(comptime!(Scale::Skip), row, own.skip);
        }
    }
}
