//! What segments know of each row and each segment, as tensors.

use burn::backend::Dispatch;
use burn::tensor::{Bool, Int, Tensor, TensorData};
use kindling_kernels::ragged::Property;

use super::Segments;
use super::backend::TableOps;
use crate::check::{index_dtype, other_result};
use crate::is_accelerated;
use crate::stock::{INDEX, check_scratch};

impl Segments {
    /// Returns each segment's first row, and then the number of rows.
    ///
    /// This and the other methods that return a tensor work from the table on the device. They read
    /// nothing back, and inside a captured step they follow each [refill](Self::refill).
    ///
    /// # Panics
    ///
    /// They all panic if the device's integer type cannot hold their numbers, or if the result is
    /// [too large](crate#limits).
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// let segments = Segments::from_lengths(&[2, 0, 1], &device)?;
    /// segments.offsets_tensor().to_data().assert_eq(&[0, 2, 2, 3].into(), false);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "cu_seqlens")]
    #[track_caller]
    pub fn offsets_tensor(&self) -> Tensor<1, Int> {
        let offsets = || self.spans().map(|span| span.start).chain([self.rows()]);
        self.numbers(
            "Segments::offsets_tensor",
            Property::Offset,
            self.rows() + 1,
            offsets,
        )
    }

    /// Returns the number of rows in each segment.
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// let segments = Segments::from_offsets(&[0, 2, 2, 3], &device)?;
    /// segments.lengths_tensor().to_data().assert_eq(&[2, 0, 1].into(), false);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn lengths_tensor(&self) -> Tensor<1, Int> {
        let (lengths, limit) = (
            || self.lengths().iter().copied(),
            self.counts().longest() + 1,
        );
        self.numbers("Segments::lengths_tensor", Property::Length, limit, lengths)
    }

    /// Returns the segment of each row.
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// let segments = Segments::from_lengths(&[2, 0, 1], &device)?;
    /// segments.row_segments().to_data().assert_eq(&[0, 0, 2].into(), false);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "segment_ids", alias = "seq_idx")]
    #[track_caller]
    pub fn row_segments(&self) -> Tensor<1, Int> {
        let ids = || self.positions().map(|(id, _)| id);
        self.numbers("Segments::row_segments", Property::Segment, self.len(), ids)
    }

    /// Returns the position of each row within its segment.
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// let segments = Segments::from_lengths(&[2, 0, 1], &device)?;
    /// segments.row_positions().to_data().assert_eq(&[0, 1, 0].into(), false);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "position_ids")]
    #[track_caller]
    pub fn row_positions(&self) -> Tensor<1, Int> {
        let positions = || self.positions().map(|(_, position)| position);
        let limit = self.counts().longest();
        self.numbers(
            "Segments::row_positions",
            Property::Position,
            limit,
            positions,
        )
    }

    /// Returns a mask that is true for each row of the batch, and false for the spare rows of
    /// segments [with a capacity](Self::with_capacity).
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// let mut segments = Segments::with_capacity(4, 2, &device)?;
    /// segments.refill(&[3])?;
    /// segments.row_mask().to_data().assert_eq(&[true, true, true, false].into(), false);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn row_mask(&self) -> Tensor<1, Bool> {
        let used = || self.lengths()[..self.contents().used].iter().sum();
        self.mask("Segments::row_mask", Property::RowInUse, used)
    }

    /// Returns a mask that is true for each segment of the batch, even an empty one. It is false for
    /// the spare segments that [`Self::with_capacity`] and [`Self::from_start_flags`] leave.
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// let mut segments = Segments::with_capacity(4, 3, &device)?;
    /// segments.refill(&[3, 0])?;
    /// segments.segment_mask().to_data().assert_eq(&[true, true, false, false].into(), false);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn segment_mask(&self) -> Tensor<1, Bool> {
        let used = || self.contents().used;
        self.mask("Segments::segment_mask", Property::SegmentInUse, used)
    }

    /// `property`, whose values are below `limit`. A device with no table gets those of `on_host`.
    #[track_caller]
    fn numbers<I: Iterator<Item = usize>>(
        &self,
        op: &str,
        property: Property,
        limit: usize,
        on_host: impl FnOnce() -> I,
    ) -> Tensor<1, Int> {
        let (device, count) = (self.device(), property.count(&self.counts()));
        let dtype = index_dtype(op, &device, limit, &[count]);
        if is_accelerated(&device) {
            return Tensor::from_dispatch(Dispatch::table_numbers(self.bounds(), property, dtype));
        }
        check_scratch(op, &[(INDEX, count)]);
        let mut values = Vec::with_capacity(count);
        values.extend(on_host().map(|value| value as u32));
        Tensor::from_data(TensorData::new(values, [count]), (&device, dtype))
    }

    /// `property`, which is true for the first `used`.
    #[track_caller]
    fn mask(&self, op: &str, property: Property, used: impl FnOnce() -> usize) -> Tensor<1, Bool> {
        let (device, count) = (self.device(), property.count(&self.counts()));
        let dtype = device.settings().bool_dtype.into();
        other_result(op, &device, dtype, &[count]);
        if is_accelerated(&device) {
            return Tensor::from_dispatch(Dispatch::table_mask(self.bounds(), property, dtype));
        }
        let mut marks = vec![false; count];
        marks[..used()].fill(true);
        Tensor::from_data(TensorData::new(marks, [count]), &device)
    }
}
