//! Filling batches of one size, so that every step has the same shapes and none has rows to spare.

use std::ops::Range;

use super::Window;
use crate::training::batch::token_count;

/// Some tokens of the window at an index.
pub type Piece = (usize, Range<usize>);

/// An epoch's windows in a random order, end to end, and cut into batches. A window that a cut
/// falls in becomes two sequences.
pub struct Packing<'a> {
    windows: &'a [Window],
    /// The tokens in each batch. An epoch's last may have fewer.
    pub rows: usize,
}

impl<'a> Packing<'a> {
    /// The fewest batches of up to `batch_size` tokens, with the tokens shared evenly.
    pub fn new(windows: &'a [Window], batch_size: usize) -> Self {
        let tokens = token_count(windows).max(1);
        let rows = tokens.div_ceil(tokens.div_ceil(batch_size));
        Self { windows, rows }
    }

    pub fn epoch(&self, seed: u64) -> Vec<Vec<Piece>> {
        let mut order = Vec::from_iter(0..self.windows.len());
        fastrand::Rng::with_seed(seed).shuffle(&mut order);
        let (mut batches, mut packed) = (Vec::new(), 0);
        for index in order {
            let mut left = 0..self.windows[index].tokens.len();
            while !left.is_empty() {
                let (batch, filled) = (packed / self.rows, packed % self.rows);
                let taken = left.len().min(self.rows - filled);
                batches.resize_with(batch + 1, Vec::new);
                batches[batch].push((index, left.start..left.start + taken));
                (left.start, packed) = (left.start + taken, packed + taken);
            }
        }
        batches
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::training::language::windows;

    #[test]
    fn every_token_is_in_one_batch_and_only_the_last_batch_has_room() {
        let documents = Vec::from_iter((2..40).map(|length| vec![0; length]));
        let windows = windows(&documents, 16);
        let packing = Packing::new(&windows, 100);
        let batches = packing.epoch(1);
        let size = |batch: &Vec<Piece>| batch.iter().map(|(_, rows)| rows.len()).sum::<usize>();
        assert_eq!(
            Vec::from_iter(batches.iter().map(size)),
            [93, 93, 93, 93, 93, 93, 93, 90]
        );

        let pieces = batches.concat().into_iter();
        let mut tokens =
            Vec::from_iter(pieces.flat_map(|(id, rows)| rows.map(move |row| (id, row))));
        tokens.sort_unstable();
        tokens.dedup();
        assert_eq!(tokens.len(), token_count(&windows));
        assert_ne!(packing.epoch(2), batches);
    }
}
