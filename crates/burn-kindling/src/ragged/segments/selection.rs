//! New batches from the segments of old ones.

use std::ops::{Bound, Range, RangeBounds};

use burn::tensor::{Int, Tensor, kind::Basic};

use super::{Origin, Segments, check_segments};
use crate::check::{element_count, require, runs_kernels_for, same_device};
use crate::embedding::named_embedding_bag;
use crate::ragged::ranks::{as_kind, as_matrix, with_shape};
use crate::{BagMode, BagOptions, Ids};

/// Some of a batch's segments in a new order, and the way to gather their rows.
///
/// [`Segments::select`], [`Segments::slice`] and [`Segments::repeat`] make one. Apply it to each
/// tensor of the batch with [`Self::gather`].
///
/// ```
/// # use burn::tensor::Tensor;
/// # use burn_kindling::Segments;
/// # let device = burn::tensor::Device::flex();
/// let segments = Segments::from_lengths(&[2, 1], &device)?;
/// let x = Tensor::<1>::from_floats([1.0, 2.0, 3.0], &device);
///
/// let selection = segments.select(&[1, 0, 1]);
/// assert_eq!(selection.segments().lengths(), [1, 2, 1]);
/// assert_eq!(selection.gather(x).into_data().try_to_vec::<f32>()?, [3.0, 1.0, 2.0, 3.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Selection {
    segments: Segments,
    source_rows: usize,
    rows: Rows,
}

/// The rows of the old batch that the new one takes.
#[derive(Clone, Debug)]
enum Rows {
    /// Consecutive rows, from this one on. There is at least one.
    From(usize),
    Listed(Box<Ids>),
}

impl Selection {
    /// The segments of the new batch.
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// let selection = Segments::from_lengths(&[2, 1, 4], &device)?.select(&[2, 0]);
    /// assert_eq!(selection.segments().lengths(), [4, 2]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn segments(&self) -> &Segments {
        &self.segments
    }

    /// Takes the new batch's rows from `x`, which has the old batch's along its first dim. It may
    /// have any rank and kind. A row that is taken several times gets the sum of their gradients.
    ///
    /// # Panics
    ///
    /// Panics if `x` does not have exactly the old batch's rows, if it is on another device, or if
    /// the result is [too large](crate#limits).
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::{Int, Tensor};
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// let selection = Segments::from_lengths(&[2, 1], &device)?.select(&[1, 0]);
    /// let tokens = Tensor::<1, Int>::from_ints([7, 8, 9], &device);
    /// selection.gather(tokens).to_data().assert_eq(&[9, 7, 8].into(), false);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn gather<const D: usize, K: Basic>(&self, x: Tensor<D, K>) -> Tensor<D, K> {
        const OP: &str = "Selection::gather";
        let (mut shape, needed) = (x.dims(), self.source_rows);
        assert!(
            shape[0] == needed,
            "{OP}: `x` has shape {shape:?}, but the segments that were selected from have {needed} rows"
        );
        same_device(OP, "segments", &self.segments.device(), &x.device());
        shape[0] = self.segments.rows();
        runs_kernels_for(OP, &x, &shape);
        let is_empty = element_count(OP, &shape) == 0;
        match &self.rows {
            Rows::From(_) if is_empty => with_shape(x, shape),
            Rows::From(first) => x.narrow(0, *first, shape[0]),
            // Bags of one row have a gradient that needs no atomics.
            Rows::Listed(rows) if x.dtype().is_float() => {
                let table = as_kind(as_matrix(x));
                let taken =
                    named_embedding_bag(OP, table, rows, 1.into(), BagOptions::new(BagMode::Sum));
                with_shape(as_kind::<2, _, K>(taken), shape)
            }
            Rows::Listed(_) if is_empty => with_shape(x, shape),
            Rows::Listed(rows) => x.select(0, rows.to_tensor()),
        }
    }
}

impl Segments {
    /// Selects the segments that `ids` names, in that order. An id may occur many times.
    ///
    /// The number of rows depends on the lengths, so this calls [`Self::lengths`].
    ///
    /// # Panics
    ///
    /// Panics if an id names no segment, or if either batch has more than 2^31 - 1 rows.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// let segments = Segments::from_lengths(&[2, 1, 4], &device)?;
    /// assert_eq!(segments.select(&[2, 2, 0]).segments().lengths(), [4, 4, 2]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn select(&self, ids: &[usize]) -> Selection {
        self.named_select("Segments::select", ids)
    }

    /// Selects a range of the segments. Their rows are consecutive, so gathering them is a slice.
    ///
    /// The number of rows depends on the lengths, so this calls [`Self::lengths`].
    ///
    /// # Panics
    ///
    /// Panics if the range goes backwards or past the last segment.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// let rest = Segments::from_lengths(&[2, 1, 1], &device)?.slice(1..);
    /// assert_eq!(rest.segments().lengths(), [1, 1]);
    /// let x = Tensor::<1>::from_floats([1.0, 2.0, 3.0, 4.0], &device);
    /// assert_eq!(rest.gather(x).into_data().try_to_vec::<f32>()?, [3.0, 4.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Selection {
        const OP: &str = "Segments::slice";
        let (range, len) = (half_open(range, self.len()), self.len());
        let Some(lengths) = self.lengths().get(range.clone()) else {
            panic!("{OP}: {range:?} is not a range within the {len} segments");
        };
        let segments = require(OP, Self::from_lengths(lengths, &self.device()));
        let rows = match segments.rows() {
            0 => self.no_rows(OP),
            _ => Rows::From(self.lengths()[..range.start].iter().sum()),
        };
        self.selection(segments, rows)
    }

    /// Selects each segment `times` times in a row, as a beam search does with its prompts. This
    /// reads nothing back.
    ///
    /// # Panics
    ///
    /// Panics if either batch has more than 2^31 - 1 rows, or if the new one has too many segments.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// let segments = Segments::from_lengths(&[2, 1], &device)?;
    /// assert_eq!(segments.repeat(2).segments().lengths(), [2, 2, 1, 1]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn repeat(&self, times: usize) -> Selection {
        const OP: &str = "Segments::repeat";
        let (count, device) = (self.len().saturating_mul(times), self.device());
        require(OP, check_segments(count, &device));
        let ids = Vec::from_iter((0..count).map(|new| new / times));
        if self.is_from_host() || count == 0 {
            return self.named_select(OP, &ids);
        }
        let ids = require(OP, Ids::from_slice(&ids, self.len(), &device)).to_tensor();
        let lengths = self.lengths_tensor().select(0, ids.clone());
        let rows = self.rows().saturating_mul(times);
        self.listing(
            OP,
            require(OP, Self::from_lengths_on_device(lengths, rows)),
            ids,
        )
    }

    /// Joins batches end to end. `Tensor::cat` along dim 0 joins their rows. This reads nothing
    /// back.
    ///
    /// # Panics
    ///
    /// Panics if there are no `parts`, if they are on different devices, or if together they are too
    /// large for [`Self::from_lengths`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// let first = Segments::from_lengths(&[2, 1], &device)?;
    /// assert_eq!(Segments::cat(&[&first, &Segments::single(4, &device)]).lengths(), [2, 1, 4]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn cat(parts: &[&Self]) -> Self {
        const OP: &str = "Segments::cat";
        let Some(device) = parts.first().map(|first| first.device()) else {
            panic!("{OP}: there are no `parts`, so there is no device to make segments on");
        };
        for part in parts {
            same_device(OP, "parts", &part.device(), &device);
        }
        let parts = parts.iter().filter(|part| !part.is_empty());
        let joined = if parts.clone().all(|part| part.is_from_host()) {
            let lengths = parts.flat_map(|part| part.lengths()).copied();
            Self::from_lengths(&Vec::from_iter(lengths), &device)
        } else {
            let rows = parts
                .clone()
                .map(|part| part.rows())
                .fold(0, usize::saturating_add);
            let lengths = parts.map(|part| part.lengths_tensor());
            Self::from_lengths_on_device(Tensor::cat(lengths.collect(), 0), rows)
        };
        require(OP, joined)
    }

    fn is_from_host(&self) -> bool {
        matches!(self.origin, Origin::Host)
    }

    #[track_caller]
    fn named_select(&self, op: &str, ids: &[usize]) -> Selection {
        let (device, len) = (self.device(), self.len());
        if let Some(index) = ids.iter().position(|&id| id >= len) {
            let id = ids[index];
            panic!("{op}: id {id} at index {index} is out of range for {len} segments");
        }
        let lengths = Vec::from_iter(ids.iter().map(|&id| self.lengths()[id]));
        let segments = require(op, Self::from_lengths(&lengths, &device));
        let ids = require(op, Ids::from_slice(ids, len, &device));
        self.listing(op, segments, ids.to_tensor())
    }

    /// The selection whose `segments` are copies of those that `ids` names.
    #[track_caller]
    fn listing(&self, op: &str, segments: Self, ids: Tensor<1, Int>) -> Selection {
        if segments.rows() == 0 {
            return self.selection(segments, self.no_rows(op));
        }
        let starts = self.offsets_tensor().select(0, ids);
        let rows = starts.select(0, segments.row_segments()) + segments.row_positions();
        let rows = require(op, Ids::from_tensor_on_device(rows, self.rows()));
        self.selection(segments, Rows::Listed(Box::new(rows)))
    }

    #[track_caller]
    fn no_rows(&self, op: &str) -> Rows {
        Rows::Listed(Box::new(require(
            op,
            Ids::from_slice(&[], 0, &self.device()),
        )))
    }

    fn selection(&self, segments: Self, rows: Rows) -> Selection {
        Selection {
            segments,
            source_rows: self.rows(),
            rows,
        }
    }
}

fn half_open(range: impl RangeBounds<usize>, len: usize) -> Range<usize> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    match range.end_bound() {
        Bound::Included(&last) => start..last.saturating_add(1),
        Bound::Excluded(&end) => start..end,
        Bound::Unbounded => start..len,
    }
}
