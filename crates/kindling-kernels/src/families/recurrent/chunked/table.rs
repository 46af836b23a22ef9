//! The numbers that kernels pass to each other in full precision, all in one buffer.

use cubecl::prelude::*;

use super::chunks::Chunk;
use crate::primitives::types::Acc;

/// A number for each head of each row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Field {
    LogDecay,
    /// The two parts of the running sum of the [decays](super::decays).
    Whole,
    Fraction,
    Gain,
    /// What a query and a key are multiplied by. Tiles hold them as they were given.
    Query,
    Key,
    /// The product of `Gain` and `Key`.
    GainedKey,
    /// SSD's `skip` and `a`, and the slope of its time step.
    Skip,
    Rate,
    Slope,
    /// From here on they belong to the backward pass. This is the gradient of the log decay, so far
    /// as it passes between rows of the chunk.
    OfDecay,
    /// What the row reads of the state before its chunk adds this to the gradient of each log decay
    /// up to its own. What it leaves in the state after the chunk adds to those after its own.
    OfDecayUpTo,
    OfDecayAfter,
    OfGain,
    /// Each row's term of a parameter's gradient.
    OfSkip,
    OfRate,
    OfBias,
}

impl Field {
    /// How many fields a pass has.
    pub fn count(backward: bool) -> usize {
        match backward {
            true => Self::OfBias as usize + 1,
            false => Self::OfDecay as usize,
        }
    }

    pub fn number(self) -> usize {
        self as usize
    }
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct Table {
    pub numbers: Box<[Acc]>,
    pub rows: usize,
    /// From one field, of `[heads, rows]`, to the next.
    pitch: usize,
    /// Where the chunks' feedback starts, as `[heads, rows, side]`.
    feedback: usize,
    /// Where the *partial* gradients start, as `[rows, heads, dim]`. A later kernel finishes them.
    pub partials: usize,
}

#[cube]
impl Table {
    pub fn get(&self, #[comptime] field: Field, head: usize, row: usize) -> Acc {
        self.numbers[self.place(comptime!(field.number()).runtime(), head, row)]
    }

    pub fn set(&mut self, #[comptime] field: Field, head: usize, row: usize, value: Acc) {
        let place = self.place(comptime!(field.number()).runtime(), head, row);
        self.numbers[place] = value;
    }

    /// The number for row `within` of a chunk that has rows, or 0 past its end.
    pub fn within(&self, #[comptime] field: Field, chunk: &Chunk, within: usize) -> Acc {
        self.numbered_within(comptime!(field.number()).runtime(), chunk, within)
    }

    /// As [`Self::within`], for the field that has this number.
    pub fn numbered_within(&self, field: usize, chunk: &Chunk, within: usize) -> Acc {
        let row = chunk.first + within;
        let value = self.numbers[self.place(field, chunk.head, row.min(chunk.end - 1))];
        select(row < chunk.end, value, Acc::from_int(0))
    }

    /// Where a row of its chunk's feedback starts.
    pub fn feedback_row(&self, head: usize, row: usize, #[comptime] side: usize) -> usize {
        self.feedback + (head * self.rows + row) * side
    }

    fn place(&self, field: usize, head: usize, row: usize) -> usize {
        self.pitch * field + head * self.rows + row
    }
}
