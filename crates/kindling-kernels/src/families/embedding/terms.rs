//! The two sequences that are reduced by key.

use cubecl::prelude::*;

use super::lookups::Batch;
use super::shares::Shares;
use crate::launch::Matrix;
use crate::primitives::radix_sort::Entry;
use crate::primitives::reduce_by_key::{Terms, TermsExpand, lower_bound};
use crate::primitives::types::{Acc, IndexType, Loaded, Stored, Width};

/// The weighted rows of the table, keyed by their bags.
#[derive(CubeType, CubeLaunch)]
pub(super) struct BagRows {
    table: Matrix<Loaded, Width>,
    batch: Batch<Loaded>,
}

#[cube]
impl Terms for BagRows {
    fn count(&self) -> usize {
        self.batch.count
    }

    fn key(&self, index: usize) -> u32 {
        self.batch.bag(index) as u32
    }

    fn term(&self, index: usize, vector: usize) -> Vector<Acc, Width> {
        let id = self.batch.id(index);
        let row = self.table.run(id, vector * Width::value());
        self.batch
            .weigh::<Acc, Width>(index, Vector::cast_from(row))
    }

    fn is_skipped(&self, index: usize) -> bool {
        self.batch.padding.is(self.batch.id(index))
    }

    fn start(&self, key: usize) -> usize {
        self.batch.start(key)
    }

    fn size(&self, key: usize) -> usize {
        self.batch.size(key)
    }
}

/// The weighted shares of the gradient, keyed by their ids.
#[derive(CubeType, CubeLaunch)]
pub(super) struct SortedShares {
    /// Each lookup's id and position, sorted by id.
    entries: Box<[Entry]>,
    shares: Shares<Loaded, IndexType, Width>,
    batch: Batch<Stored>,
}

#[cube]
impl Terms for SortedShares {
    fn count(&self) -> usize {
        self.batch.count
    }

    fn key(&self, index: usize) -> u32 {
        self.entries[index].extract(0usize)
    }

    fn term(&self, index: usize, vector: usize) -> Vector<Acc, Width> {
        let position = self.entries[index].extract(1usize) as usize;
        let share = self.shares.of::<Acc, Stored>(&self.batch, position, vector);
        self.batch.weigh::<Acc, Width>(position, share)
    }

    fn is_skipped(&self, index: usize) -> bool {
        self.batch.padding.is(self.key(index) as usize)
    }

    fn start(&self, key: usize) -> usize {
        lower_bound::<SortedShares>(self, key as u32)
    }

    fn size(&self, key: usize) -> usize {
        select(
            self.batch.padding.is(key),
            0,
            self.start(key + 1) - self.start(key),
        )
    }
}
