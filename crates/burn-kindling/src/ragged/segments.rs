//! Where the sequences of a packed batch begin and end.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use burn::backend::Dispatch;
use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use kindling_kernels::ragged::{SegmentCounts, SegmentTable};

use crate::backend::bounds::Bounds;
use crate::check::memory::{self, Shortage};
use crate::check::{integers, read, require};

/// The reason that [`Segments`] could not be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SegmentsError {
    /// A length is below 0.
    #[error("length {length} at index {index} is negative")]
    NegativeLength {
        /// Its index among the lengths.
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
        /// Its index among the offsets.
        index: usize,
        /// The one before.
        previous: usize,
        /// The offset.
        offset: usize,
    },
    /// An id is below the one before.
    #[error("ids are not sorted: {id} follows {previous} at index {index}")]
    UnsortedIds {
        /// Its index among the ids.
        index: usize,
        /// The one before.
        previous: usize,
        /// The id.
        id: usize,
    },
    /// An id names no segment.
    #[error("id {id} at index {index} is out of range for {segments} segments")]
    IdOutOfRange {
        /// Its index among the ids.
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
    /// The host or the device has too little memory for the boundaries.
    #[error("the boundaries of {segments} segments are too large to store: {cause}")]
    OutOfMemory {
        /// The number of segments.
        segments: usize,
        /// How much memory they need, and the limit that this is past.
        cause: String,
    },
}

/// The boundaries of the sequences in a packed batch, whose rows lie end to end in one tensor.
///
/// The boundaries are checked and uploaded once, when they are made, so make one `Segments` for a
/// batch and pass it to every op. Cloning is cheap, because clones share the same memory. A segment
/// may be empty.
///
/// There may be at most 2^32 - 65 rows, and as many segments.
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
    host: Arc<HostSegments>,
    /// What kernels read. Stock ops work from the lengths, and get a placeholder on their device.
    table: Tensor<1, Int>,
}

struct HostSegments {
    lengths: Vec<usize>,
    rows: usize,
    longest: usize,
    /// A by-product of the table, so it waits for the first op on a device that needs no table.
    counts: OnceLock<SegmentCounts>,
}

impl Segments {
    /// Makes segments that have these numbers of rows.
    ///
    /// # Errors
    ///
    /// Returns an error if there are more than 2^32 - 65 rows or segments, or if the boundaries are
    /// [too large](crate#limits) for the host's or the device's memory. They take 8 bytes for each
    /// segment on the host. A CubeCL device holds up to 12 bytes for each segment, and 2 bits for
    /// each row.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// let segments = Segments::from_lengths(&[2, 0, 1], &device)?;
    /// assert_eq!((segments.len(), segments.rows()), (3, 3));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_lengths(lengths: &[usize], device: &Device) -> Result<Self, SegmentsError> {
        check_segments(lengths.len(), device)?;
        Self::new(lengths.to_vec(), device)
    }

    /// Makes segments from the rows at which they start. Segment `i` has the rows
    /// `offsets[i]..offsets[i + 1]`, so the last offset is the number of rows.
    ///
    /// # Errors
    ///
    /// Returns an error if there are no offsets, if the first is not 0, or if one is less than the
    /// one before. It also fails in the same cases as [`Self::from_lengths`].
    ///
    /// # Examples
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
        check_segments(offsets.len() - 1, device)?;
        let lengths = offsets.windows(2).map(|pair| pair[1] - pair[0]);
        Self::new(lengths.collect(), device)
    }

    /// Makes segments from the segment that each row belongs to. Row `t` is in segment `ids[t]`,
    /// and there are `segments` segments in all. A segment whose id never occurs is empty.
    ///
    /// # Errors
    ///
    /// Returns an error if the ids are not sorted, or if one is not below `segments`. It also fails
    /// in the same cases as [`Self::from_lengths`].
    ///
    /// # Examples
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
        check_segments(segments, device)?;
        let mut lengths = vec![0; segments];
        for (index, &id) in ids.iter().enumerate() {
            *lengths.get_mut(id).ok_or(SegmentsError::IdOutOfRange {
                index,
                id,
                segments,
            })? += 1;
        }
        Self::new(lengths, device)
    }

    /// Makes segments from a tensor of their lengths, on the same device.
    ///
    /// This reads the tensor back to check it, so it waits for the device.
    ///
    /// # Errors
    ///
    /// Returns an error if a length is negative or the read fails. It also fails in the same cases
    /// as [`Self::from_lengths`].
    ///
    /// # Examples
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
        let (device, [segments]) = (lengths.device(), lengths.dims());
        check_segments(segments, &device)?;
        // The tensor may be a view, which the read makes dense.
        let dense = memory::bytes(lengths.dtype().size(), segments);
        memory::on_device(&device, dense)
            .and_then(|()| memory::on_host(dense + memory::bytes(size_of::<usize>(), segments)))
            .map_err(out_of_memory(segments))?;
        let data = read(lengths).map_err(|cause| SegmentsError::Unreadable { cause })?;
        let mut lengths = Vec::with_capacity(segments);
        for (index, length) in integers(&data).enumerate() {
            lengths.push(
                usize::try_from(length).map_err(|_| match i64::try_from(length) {
                    Ok(length) if length < 0 => SegmentsError::NegativeLength { index, length },
                    _ => too_large(length.unsigned_abs()),
                })?,
            );
        }
        Self::new(lengths, &device)
    }

    /// Makes one segment that holds all `rows` rows.
    ///
    /// # Panics
    ///
    /// Panics where [`Self::from_lengths`] would return an error.
    ///
    /// # Examples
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

    /// Returns the same segments on `device`.
    ///
    /// # Panics
    ///
    /// Panics if they are [too large](crate#limits) for that device.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// # let other = burn::tensor::Device::flex();
    /// let moved = Segments::single(5, &device).to_device(&other);
    /// assert_eq!(moved, Segments::single(5, &other));
    /// ```
    #[track_caller]
    pub fn to_device(&self, device: &Device) -> Self {
        if *device == self.device() {
            return self.clone();
        }
        require(
            "Segments::to_device",
            Self::from_lengths(self.lengths(), device),
        )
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
        self.lengths().len()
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
        self.lengths().is_empty()
    }

    /// Returns the number of rows in all segments together.
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// assert_eq!(Segments::from_lengths(&[4, 0, 1], &device)?.rows(), 5);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn rows(&self) -> usize {
        self.host.rows
    }

    /// Returns the number of rows in the longest segment, or 0 if there are no segments.
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// assert_eq!(Segments::from_lengths(&[4, 0, 1], &device)?.longest(), 4);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn longest(&self) -> usize {
        self.host.longest
    }

    /// Returns the number of rows in each segment.
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// assert_eq!(Segments::from_offsets(&[0, 4, 5], &device)?.lengths(), [4, 1]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn lengths(&self) -> &[usize] {
        &self.host.lengths
    }

    fn new(lengths: Vec<usize>, device: &Device) -> Result<Self, SegmentsError> {
        let rows: u128 = lengths.iter().map(|&len| len as u128).sum();
        if rows > SegmentTable::LIMIT as u128 {
            return Err(too_large(rows));
        }
        let (rows, device) = (rows as usize, device.clone().without_autodiff());
        let (table, counts) = if crate::is_accelerated(&device) {
            let (table, counts) =
                upload(&lengths, rows, &device).map_err(out_of_memory(lengths.len()))?;
            (table, OnceLock::from(counts))
        } else {
            (Tensor::empty([1], &device), OnceLock::new())
        };
        let host = Arc::new(HostSegments {
            longest: lengths.iter().copied().max().unwrap_or(0),
            lengths,
            rows,
            counts,
        });
        Ok(Self { host, table })
    }

    pub(crate) fn counts(&self) -> SegmentCounts {
        *self
            .host
            .counts
            .get_or_init(|| SegmentCounts::of(self.lengths()))
    }

    pub(crate) fn bounds(&self) -> Bounds<Dispatch> {
        Bounds {
            table: self.table.clone().into_dispatch(),
            counts: self.counts(),
        }
    }

    /// Each segment's rows.
    pub(crate) fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        self.lengths().iter().scan(0, |end, len| {
            *end += len;
            Some(*end - len..*end)
        })
    }

    /// For each row: its segment, and its position within that.
    pub(crate) fn positions(&self) -> impl Iterator<Item = (usize, usize)> {
        let segments = self.lengths().iter().enumerate();
        segments.flat_map(|(id, &len)| (0..len).map(move |position| (id, position)))
    }
}

/// Checks that this many segments can be stored, before their lengths are.
fn check_segments(segments: usize, device: &Device) -> Result<(), SegmentsError> {
    if segments > SegmentTable::LIMIT {
        return Err(too_large(segments as u128));
    }
    memory::on_device(device, least_table_bytes(0, segments))
        .and_then(|()| memory::on_host(memory::bytes(size_of::<usize>(), segments)))
        .map_err(out_of_memory(segments))
}

/// A table takes two bits for each row, and from one to three words for each segment.
fn least_table_bytes(rows: usize, segments: usize) -> u128 {
    memory::bytes(1, rows / 4) + memory::bytes(size_of::<u32>(), segments)
}

fn encode(lengths: &[usize]) -> SegmentTable {
    SegmentTable::new(lengths).expect("the rows and the segments are within the limit")
}

fn upload(
    lengths: &[usize],
    rows: usize,
    device: &Device,
) -> Result<(Tensor<1, Int>, SegmentCounts), Shortage> {
    let least = least_table_bytes(rows, lengths.len());
    memory::on_device(device, least)?;
    // The table's vector doubles as it grows, and the upload copies it.
    memory::on_host(3 * (least + least_table_bytes(0, lengths.len())))?;
    let table = encode(lengths);
    let (counts, words) = (table.counts(), table.into_words());
    let shape = [words.len()];
    memory::on_device(device, memory::bytes(size_of::<u32>(), words.len()))?;
    let table = Tensor::from_data(TensorData::new(words, shape), (device, DType::U32));
    Ok((table, counts))
}

fn out_of_memory(segments: usize) -> impl FnOnce(Shortage) -> SegmentsError {
    move |shortage| SegmentsError::OutOfMemory {
        segments,
        cause: shortage.to_string(),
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
        self.lengths() == other.lengths() && self.device() == other.device()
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
