//! Where the sequences of a packed batch begin and end.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use burn::backend::Dispatch;
use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use kindling_kernels::ragged::{SegmentCounts, SegmentTable};

use crate::backend::bounds::Bounds;
use crate::check::{integers, require};

/// Why some numbers do not describe segments.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SegmentsError {
    /// A length is below 0.
    #[error("length {length} at index {index} is negative")]
    NegativeLength {
        /// Its place among the lengths.
        index: usize,
        /// The length.
        length: i64,
    },
    /// There is not even the leading 0.
    #[error("offsets are empty, but need at least the leading 0")]
    NoOffsets,
    /// The offsets do not start at 0.
    #[error("offsets must start at 0, not {first}")]
    FirstOffset {
        /// What they start at.
        first: usize,
    },
    /// An offset is below the one before.
    #[error("offsets fall from {previous} to {offset} at index {index}")]
    FallingOffsets {
        /// Its place among the offsets.
        index: usize,
        /// The one before.
        previous: usize,
        /// The offset.
        offset: usize,
    },
    /// An id is below the one before.
    #[error("ids are not sorted: {id} follows {previous} at index {index}")]
    UnsortedIds {
        /// Its place among the ids.
        index: usize,
        /// The one before.
        previous: usize,
        /// The id.
        id: usize,
    },
    /// An id names no segment.
    #[error("id {id} at index {index} is out of range for {segments} segments")]
    IdOutOfRange {
        /// Its place among the ids.
        index: usize,
        /// The id.
        id: usize,
        /// The number of segments.
        segments: usize,
    },
    /// There are too many rows or segments.
    #[error("{count} rows or segments are more than the limit of {limit}")]
    TooLarge {
        /// The larger of the two numbers.
        count: u128,
        /// The most that is allowed.
        limit: usize,
    },
    /// The tensor could not be read back.
    #[error("the lengths could not be read from the device: {cause}")]
    Unreadable {
        /// The device's message.
        cause: String,
    },
}

/// The boundaries of the sequences in a `[rows, width]` tensor that holds them end to end.
///
/// They are checked once and uploaded once, and cloning shares them. Segments may be empty.
///
/// ```
/// # use burn_kindling::Segments;
/// # let device = burn::tensor::Device::flex();
/// let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
/// assert_eq!((segments.len(), segments.rows()), (3, 3));
/// assert_eq!(segments, Segments::from_offsets(&[0, 2, 2, 3], &device).unwrap());
/// assert_eq!(segments, Segments::from_sorted_ids(&[0, 0, 2], 3, &device).unwrap());
/// ```
#[derive(Clone)]
pub struct Segments {
    lengths: Arc<[usize]>,
    counts: SegmentCounts,
    table: Tensor<1, Int>,
}

impl Segments {
    /// Segments with these numbers of rows.
    ///
    /// # Errors
    ///
    /// If there are about 2^32 rows or segments, or more.
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// let segments = Segments::from_lengths(&[2, 0, 1], &device)?;
    /// assert_eq!((segments.len(), segments.rows()), (3, 3));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_lengths(lengths: &[usize], device: &Device) -> Result<Self, SegmentsError> {
        let table = SegmentTable::new(lengths).ok_or_else(|| {
            let rows: u128 = lengths.iter().map(|&len| len as u128).sum();
            too_large(rows.max(lengths.len() as u128))
        })?;
        let counts = table.counts();
        // Stock ops work from the lengths, and their backends need not have `u32`.
        let device = device.clone().without_autodiff();
        let table = if crate::is_accelerated(&device) {
            let words = table.into_words();
            let shape = [words.len()];
            Tensor::from_data(TensorData::new(words, shape), (&device, DType::U32))
        } else {
            Tensor::empty([1], &device)
        };
        Ok(Self {
            lengths: lengths.into(),
            counts,
            table,
        })
    }

    /// Segment `i` spans `offsets[i]..offsets[i + 1]`. The offsets start at 0 and never fall.
    ///
    /// # Errors
    ///
    /// If there are no offsets or they break those rules, and as [`Self::from_lengths`].
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// assert_eq!(Segments::from_offsets(&[0, 2, 2, 3], &device)?.lengths(), [2, 0, 1]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_offsets(offsets: &[usize], device: &Device) -> Result<Self, SegmentsError> {
        match offsets.first() {
            None => return Err(SegmentsError::NoOffsets),
            Some(&first) if first != 0 => return Err(SegmentsError::FirstOffset { first }),
            Some(_) => {}
        }
        if let Some((index, previous, offset)) = first_fall(offsets) {
            return Err(SegmentsError::FallingOffsets {
                index,
                previous,
                offset,
            });
        }
        let lengths: Vec<usize> = offsets.windows(2).map(|pair| pair[1] - pair[0]).collect();
        Self::from_lengths(&lengths, device)
    }

    /// Row `t` belongs to segment `ids[t]`, of `segments` in all. Ids that never occur are empty.
    ///
    /// # Errors
    ///
    /// If the ids fall or one is out of range, and as [`Self::from_lengths`].
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// assert_eq!(Segments::from_sorted_ids(&[0, 0, 2], 4, &device)?.lengths(), [2, 0, 1, 0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_sorted_ids(
        ids: &[usize],
        segments: usize,
        device: &Device,
    ) -> Result<Self, SegmentsError> {
        if let Some((index, previous, id)) = first_fall(ids) {
            return Err(SegmentsError::UnsortedIds {
                index,
                previous,
                id,
            });
        }
        if segments > SegmentTable::LIMIT {
            return Err(too_large(segments as u128));
        }
        let mut lengths = vec![0; segments];
        for (index, &id) in ids.iter().enumerate() {
            *lengths.get_mut(id).ok_or(SegmentsError::IdOutOfRange {
                index,
                id,
                segments,
            })? += 1;
        }
        Self::from_lengths(&lengths, device)
    }

    /// Segments with these lengths, on their device. This reads the tensor back, to check it.
    ///
    /// # Errors
    ///
    /// If a length is negative or the read fails, and as [`Self::from_lengths`].
    ///
    /// ```
    /// # use burn::tensor::{Int, Tensor};
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// let lengths = Tensor::<1, Int>::from_ints([2, 0, 1], &device);
    /// assert_eq!(Segments::from_lengths_tensor(lengths)?.lengths(), [2, 0, 1]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_lengths_tensor(lengths: Tensor<1, Int>) -> Result<Self, SegmentsError> {
        let device = lengths.device();
        let data = lengths
            .try_into_data()
            .map_err(|error| SegmentsError::Unreadable {
                cause: error.to_string(),
            })?;
        let lengths = integers(&data).enumerate().map(|(index, length)| {
            usize::try_from(length).map_err(|_| match i64::try_from(length) {
                Ok(length) if length < 0 => SegmentsError::NegativeLength { index, length },
                _ => too_large(length.unsigned_abs()),
            })
        });
        Self::from_lengths(&lengths.collect::<Result<Vec<_>, _>>()?, &device)
    }

    /// One segment of all `rows` rows.
    ///
    /// # Panics
    ///
    /// If `rows` is past the limit of about 2^32.
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// assert_eq!(Segments::single(5, &device).lengths(), [5]);
    /// ```
    #[track_caller]
    pub fn single(rows: usize, device: &Device) -> Self {
        require("Segments::single", Self::from_lengths(&[rows], device))
    }

    /// The same segments on `device`.
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// # let other = burn::tensor::Device::flex();
    /// let moved = Segments::single(5, &device).to_device(&other);
    /// assert_eq!(moved, Segments::single(5, &other));
    /// ```
    pub fn to_device(&self, device: &Device) -> Self {
        if *device == self.device() {
            return self.clone();
        }
        Self::from_lengths(&self.lengths, device).expect("these lengths have passed before")
    }

    /// The device that the segments are on.
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// assert_eq!(Segments::single(5, &device).device(), device);
    /// ```
    pub fn device(&self) -> Device {
        self.table.device()
    }

    /// The number of segments.
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// assert_eq!(Segments::from_lengths(&[4, 0, 1], &device)?.len(), 3);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn len(&self) -> usize {
        self.lengths.len()
    }

    /// Whether there are no segments at all.
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// assert!(Segments::from_lengths(&[], &device)?.is_empty());
    /// assert!(!Segments::from_lengths(&[0], &device)?.is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn is_empty(&self) -> bool {
        self.lengths.is_empty()
    }

    /// The rows in all segments together.
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// assert_eq!(Segments::from_lengths(&[4, 0, 1], &device)?.rows(), 5);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn rows(&self) -> usize {
        self.counts.rows()
    }

    /// The rows in the longest segment, or 0 if there are no segments.
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// assert_eq!(Segments::from_lengths(&[4, 0, 1], &device)?.longest(), 4);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn longest(&self) -> usize {
        self.counts.longest()
    }

    /// The rows in each segment.
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// assert_eq!(Segments::from_offsets(&[0, 4, 5], &device)?.lengths(), [4, 1]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn lengths(&self) -> &[usize] {
        &self.lengths
    }

    pub(crate) fn counts(&self) -> SegmentCounts {
        self.counts
    }

    pub(crate) fn bounds(&self) -> Bounds<Dispatch> {
        Bounds {
            table: self.table.clone().into_dispatch(),
            counts: self.counts,
        }
    }

    /// Each segment's rows.
    pub(crate) fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        self.lengths.iter().scan(0, |end, len| {
            *end += len;
            Some(*end - len..*end)
        })
    }

    /// For each row: its segment, and its place within that.
    pub(crate) fn places(&self) -> impl Iterator<Item = (usize, usize)> {
        let segments = self.lengths.iter().enumerate();
        segments.flat_map(|(id, &len)| (0..len).map(move |place| (id, place)))
    }
}

/// The first index whose value is below the one before, with both values.
fn first_fall(values: &[usize]) -> Option<(usize, usize, usize)> {
    let index = values.windows(2).position(|pair| pair[1] < pair[0])? + 1;
    Some((index, values[index - 1], values[index]))
}

fn too_large(count: u128) -> SegmentsError {
    SegmentsError::TooLarge {
        count,
        limit: SegmentTable::LIMIT,
    }
}

impl PartialEq for Segments {
    fn eq(&self, other: &Self) -> bool {
        self.lengths == other.lengths && self.device() == other.device()
    }
}

impl fmt::Debug for Segments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Segments")
            .field("len", &self.len())
            .field("rows", &self.rows())
            .field("device", &self.device())
            .finish()
    }
}
