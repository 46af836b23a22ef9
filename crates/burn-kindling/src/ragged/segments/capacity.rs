//! Segments of a fixed size, refilled in place for each batch.

use std::sync::Arc;

use burn::tensor::{DType, Device, Tensor, TensorData};
use kindling_kernels::ragged::{SegmentCounts, SegmentTable};

use super::{Contents, Origin, Segments, SegmentsError, check_segments, check_table, too_large};
use crate::backend::overwrite::overwrite;
use crate::is_accelerated;

impl Segments {
    /// Makes room for any batch of up to `rows` rows in up to `segments` segments. It holds no
    /// batch until you [`refill`](Self::refill) it.
    ///
    /// A captured step replays its kernels on the same buffers with the same sizes, so it needs
    /// such segments. They always have exactly `rows` rows, and **`segments + 1` segments**: those
    /// of the batch, then empty ones, and last one that holds the spare rows. Every op treats the
    /// spare rows like any other segment's, so they reach no result of the batch's own. Keep them
    /// finite, and leave them out of the loss with [`Self::row_mask`] or [`Self::segment_mask`].
    ///
    /// # Errors
    ///
    /// Returns an error in the same cases as [`Self::from_lengths`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{Segments, segment_sum};
    /// # let device = burn::tensor::Device::flex();
    /// let mut segments = Segments::with_capacity(8, 3, &device)?;
    /// segments.refill(&[2, 1])?;
    /// assert_eq!(segments.lengths(), [2, 1, 0, 5]);
    ///
    /// let sums = segment_sum(Tensor::ones([8, 1], &device), &segments);
    /// let of_batch = sums * segments.segment_mask().float().unsqueeze_dim(1);
    /// assert_eq!(of_batch.into_data().try_to_vec::<f32>()?, [2.0, 1.0, 0.0, 0.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_capacity(
        rows: usize,
        segments: usize,
        device: &Device,
    ) -> Result<Self, SegmentsError> {
        let len = segments.saturating_add(1);
        check_segments(len, device)?;
        if rows > SegmentTable::LIMIT {
            return Err(too_large(rows as u128));
        }
        let (counts, device) = (
            SegmentCounts::bounding(rows, len),
            device.clone().without_autodiff(),
        );
        let mut words = 1;
        if is_accelerated(&device) {
            check_table(&counts, &device)?;
            words = counts.table_words();
        }
        let table = Tensor::empty([words], (&device, DType::U32));
        let mut empty = Self::assemble(table, counts, Origin::Refills, None);
        empty.refill(&[])?;
        Ok(empty)
    }

    /// Replaces the batch with one whose segments have these numbers of rows.
    ///
    /// This writes into the table that the device already holds, so the next replay of a captured
    /// step sees the new batch. So would the backward pass of an earlier op, so finish that first.
    /// Clones that were made earlier become outdated, and panic if they are used.
    ///
    /// # Errors
    ///
    /// Returns an error if the batch has more rows or more segments than the capacity, or if these
    /// segments did not come from [`Self::with_capacity`]. They then keep the batch that they had.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// let mut segments = Segments::with_capacity(8, 3, &device)?;
    /// let error = segments.refill(&[5, 4]).unwrap_err();
    /// assert_eq!(error.to_string(), "the batch has 9 rows, but the capacity is 8");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn refill(&mut self, lengths: &[usize]) -> Result<(), SegmentsError> {
        if !self.is_refillable() {
            return Err(SegmentsError::NoCapacity);
        }
        let (counts, used) = (self.counts(), lengths.len());
        let rows: u128 = lengths.iter().map(|&len| len as u128).sum();
        if rows > counts.rows() as u128 {
            let capacity = counts.rows();
            return Err(SegmentsError::TooManyRows { rows, capacity });
        }
        if used >= counts.segments() {
            return Err(SegmentsError::TooManySegments {
                segments: used,
                capacity: counts.segments() - 1,
            });
        }
        let mut lengths = lengths.to_vec();
        lengths.resize(counts.segments() - 1, 0);
        lengths.push(counts.rows() - rows as usize);
        if is_accelerated(&self.device()) {
            let words = SegmentTable::in_fixed_layout(&lengths, used).into_words();
            overwrite(
                &mut self.table,
                TensorData::new(words, [counts.table_words()]),
            );
        }
        self.contents = Arc::new(Contents::new(lengths, used).into());
        self.freshness.renew();
        Ok(())
    }

    pub(crate) fn is_refillable(&self) -> bool {
        matches!(self.origin, Origin::Refills)
    }
}
