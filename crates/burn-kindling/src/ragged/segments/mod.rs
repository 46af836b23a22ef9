//! Where the sequences of a packed batch begin and end.

mod backend;
mod capacity;
#[cfg(feature = "_cube")]
mod cube;
mod error;
mod on_device;
mod selection;
mod tensors;

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use burn::backend::Dispatch;
use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use kindling_kernels::ragged::{SegmentCounts, SegmentTable};

use crate::backend::bounds::{Bounds, MaybeBounds};
use crate::check::freshness::Freshness;
use crate::check::memory::{self, Shortage};
use crate::check::{integers, read, require};
pub use error::SegmentsError;
use on_device::Source;
pub use selection::Selection;

/// The boundaries of the sequences in a packed batch, whose rows lie end to end in one tensor.
///
/// The boundaries are checked and uploaded once, when they are made, so make one `Segments` for a
/// batch and pass it to every op. Cloning is cheap, because clones share the same memory. A segment
/// may be empty.
///
/// They can also be made [on the device](Self::from_lengths_on_device) with nothing read back, or
/// [with a capacity](Self::with_capacity), to be refilled between the replays of a captured step.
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
    /// What kernels read. The stock path works from the lengths, and gets a placeholder.
    table: Tensor<1, Int>,
    counts: SegmentCounts,
    origin: Origin,
    /// Unset until it is asked for, if only the device knows it.
    contents: Arc<OnceLock<Contents>>,
    freshness: Freshness,
}

/// Where the lengths come from.
#[derive(Clone)]
enum Origin {
    Host,
    Refills,
    Device(Arc<Source>),
}

/// The batch, as the host knows it.
struct Contents {
    lengths: Vec<usize>,
    longest: usize,
    /// The segments that are not spare.
    used: usize,
}

impl Contents {
    fn new(lengths: Vec<usize>, used: usize) -> Self {
        Self {
            longest: lengths.iter().copied().max().unwrap_or(0),
            lengths,
            used,
        }
    }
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
    /// [`Self::from_lengths_on_device`] does not.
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

    /// Returns the same segments on `device`. They keep any capacity, and any tensor that is still
    /// to be [checked](Self::check).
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
        let (rows, len) = (self.rows(), self.len());
        let moved = match &self.origin {
            Origin::Host => Self::from_lengths(self.lengths(), device),
            Origin::Refills => Self::with_capacity(rows, len - 1, device).and_then(|mut moved| {
                moved.refill(&self.lengths()[..self.contents().used])?;
                Ok(moved)
            }),
            Origin::Device(source) => {
                let values = source.values.clone().to_device(device);
                Self::built(values, source.description, rows, len)
            }
        };
        require("Segments::to_device", moved)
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
        self.counts.segments()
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
        self.len() == 0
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
        self.counts.rows()
    }

    /// Returns the number of rows in the longest segment, or 0 if there are no segments. It may
    /// read from the device, as [`Self::lengths`] does.
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// assert_eq!(Segments::from_lengths(&[4, 0, 1], &device)?.longest(), 4);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn longest(&self) -> usize {
        self.contents().longest
    }

    /// Returns the number of rows in each segment.
    ///
    /// If the segments were made on the device, the first call reads their tensor back, and panics
    /// if that fails.
    ///
    /// ```
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// assert_eq!(Segments::from_offsets(&[0, 4, 5], &device)?.lengths(), [4, 1]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn lengths(&self) -> &[usize] {
        &self.contents().lengths
    }

    fn new(lengths: Vec<usize>, device: &Device) -> Result<Self, SegmentsError> {
        let rows: u128 = lengths.iter().map(|&len| len as u128).sum();
        if rows > SegmentTable::LIMIT as u128 {
            return Err(too_large(rows));
        }
        let device = device.clone().without_autodiff();
        let (counts, table) = if crate::is_accelerated(&device) {
            check_table(
                &SegmentCounts::bounding(rows as usize, lengths.len()),
                &device,
            )?;
            let table = SegmentTable::new(&lengths).expect("the counts are within the limit");
            (table.counts(), upload(table, &device))
        } else {
            (SegmentCounts::of(&lengths), placeholder(&device))
        };
        let contents = Contents::new(lengths, counts.segments());
        Ok(Self::assemble(table, counts, Origin::Host, Some(contents)))
    }

    fn assemble(
        table: Tensor<1, Int>,
        counts: SegmentCounts,
        origin: Origin,
        contents: Option<Contents>,
    ) -> Self {
        Self {
            table,
            counts,
            origin,
            contents: Arc::new(contents.map_or_else(OnceLock::new, OnceLock::from)),
            freshness: Freshness::default(),
        }
    }

    fn contents(&self) -> &Contents {
        self.freshness.check("Segments");
        self.contents.get_or_init(|| {
            let Origin::Device(source) = &self.origin else {
                unreachable!("the host has given the lengths");
            };
            let data = require("Segments::lengths", source.read());
            source.repaired(&data, self.rows(), self.len())
        })
    }

    pub(crate) fn counts(&self) -> SegmentCounts {
        self.freshness.check("Segments");
        self.counts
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
    memory::on_device(device, memory::bytes(size_of::<u32>(), segments))
        .and_then(|()| memory::on_host(memory::bytes(size_of::<usize>(), segments)))
        .map_err(out_of_memory(segments))
}

/// Checks that a table with these counts can be stored.
fn check_table(counts: &SegmentCounts, device: &Device) -> Result<(), SegmentsError> {
    let bytes = memory::bytes(size_of::<u32>(), counts.table_words());
    // An upload copies the words.
    memory::on_device(device, bytes)
        .and_then(|()| memory::on_host(2 * bytes))
        .map_err(out_of_memory(counts.segments()))
}

fn upload(table: SegmentTable, device: &Device) -> Tensor<1, Int> {
    let shape = [table.counts().table_words()];
    Tensor::from_data(
        TensorData::new(table.into_words(), shape),
        (device, DType::U32),
    )
}

fn placeholder(device: &Device) -> Tensor<1, Int> {
    Tensor::empty([1], device)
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

impl MaybeBounds<Dispatch> {
    pub(crate) fn of(segments: Option<&Segments>) -> Self {
        segments.map_or(Self::Absent, |segments| Self::Present(segments.bounds()))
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
