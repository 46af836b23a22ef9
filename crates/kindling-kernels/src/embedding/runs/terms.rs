//! The two sequences whose runs are reduced.

use cubecl::prelude::*;

use crate::TensorHandle;
use crate::embedding::forward::weighted_row;
use crate::embedding::lookups::Batch;
use crate::embedding::shares::{PooledGrad, Shares};
use crate::embedding::sort::Entry;
use crate::launch::buffer;
use crate::ragged::matrix::{Matrix, RowVectors};

/// The key outside the sequence. It is above every row.
pub(super) const NO_KEY: u32 = u32::MAX;

/// What the terms are made from.
#[derive(Clone, Copy)]
pub(in crate::embedding) enum Operands<'a> {
    /// Rows of the table, keyed by their bags.
    ByBag { table: &'a TensorHandle },
    /// Shares of the gradient, keyed by their ids.
    ById {
        sorted: &'a TensorHandle,
        pooled: &'a PooledGrad,
    },
}

impl<'a> Operands<'a> {
    pub(super) fn tensors(self) -> Vec<&'a TensorHandle> {
        match self {
            Self::ByBag { table } => vec![table],
            Self::ById { sorted, pooled } => pooled.tensors().chain([sorted]).collect(),
        }
    }

    pub(super) fn arg<E: Float, I: Int, N: Size>(self, vectors: RowVectors) -> TermsArgs<E, I, N> {
        match self {
            Self::ByBag { table } => TermsArgs::ByBag(Matrix::arg(table, vectors)),
            Self::ById { sorted, pooled } => {
                TermsArgs::ById(SortedSharesLaunch::new(buffer(sorted), pooled.arg(vectors)))
            }
        }
    }
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct SortedShares<E: Float, I: Int, N: Size> {
    entries: Box<[Entry]>,
    shares: Shares<E, I, N>,
}

/// [`Operands`] on the device.
#[derive(CubeType, CubeLaunch)]
#[allow(dead_code)] // A launch builds it, from `TermsArgs`.
pub(super) enum Terms<E: Float, I: Int, N: Size> {
    ByBag(Matrix<E, N>),
    ById(SortedShares<E, I, N>),
}

#[cube]
impl<E: Float, I: Int, N: Size> Terms<E, I, N> {
    /// The key at any `index`, even one that wrapped below zero.
    pub fn key(&self, batch: &Batch<E>, index: usize) -> u32 {
        let held = index.min(batch.count - 1);
        let key = #[comptime]
        match self {
            Terms::ByBag(_) => batch.bag(held) as u32,
            Terms::ById(sorted) => sorted.entries[held].extract(0usize),
        };
        select(index == held, key, NO_KEY)
    }

    /// One vector of the term at `index`, or of the last if that is past the end.
    pub fn term<A: Float>(&self, batch: &Batch<E>, index: usize, vector: usize) -> Vector<A, N> {
        let held = index.min(batch.count - 1);
        #[comptime]
        match self {
            Terms::ByBag(table) => weighted_row::<E, A, N>(table, batch, held, vector),
            Terms::ById(sorted) => {
                let position = sorted.entries[held].extract(1usize) as usize;
                batch.weigh::<A, N>(position, sorted.shares.of::<A>(batch, position, vector))
            }
        }
    }

    /// Whether any term has `key`, by bisection.
    pub fn has_key(&self, batch: &Batch<E>, key: u32) -> bool {
        let mut low = 0usize;
        let mut high = batch.count;
        while low < high {
            let middle = (low + high) / 2;
            let below = self.key(batch, middle) < key;
            low = select(below, middle + 1, low);
            high = select(below, high, middle);
        }
        self.key(batch, low) == key
    }
}
