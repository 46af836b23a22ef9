//! Segments made from a tensor that stays on its device.

use std::sync::Arc;

use burn::backend::Dispatch;
use burn::tensor::{Bool, Int, Tensor, TensorData};
use kindling_kernels::ragged::{Description, SegmentCounts, SegmentTable};

use super::backend::TableOps;
use super::{
    Contents, Origin, Segments, SegmentsError, check_segments, check_table, out_of_memory,
    placeholder, too_large, upload,
};
use crate::check::{integers, memory, read, types};
use crate::is_accelerated;

/// The tensor that a table was built from. The host reads it only to give the lengths or to name a
/// fault, and repairs it exactly as the device did.
pub(super) struct Source {
    pub values: Tensor<1, Int>,
    pub description: Description,
}

impl Segments {
    /// Makes segments from a tensor of their lengths, which add up to `rows`, without reading it
    /// back.
    ///
    /// Nothing checks the lengths until you call [`Self::check`]. Wrong ones still make sound
    /// segments: a negative length counts as 0, lengths are cut where the rows end, and the last
    /// segment takes any rows that are left.
    ///
    /// # Errors
    ///
    /// Returns an error if there are rows but no segments, or if the device cannot compute in the
    /// tensor's type. It also fails in the same cases as [`Self::from_lengths`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::{Int, Tensor};
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// let lengths = Tensor::<1, Int>::from_ints([2, 0, 1], &device);
    /// let segments = Segments::from_lengths_on_device(lengths, 3)?;
    /// assert_eq!(segments, Segments::from_lengths(&[2, 0, 1], &device)?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_lengths_on_device(
        lengths: Tensor<1, Int>,
        rows: usize,
    ) -> Result<Self, SegmentsError> {
        let [segments] = lengths.dims();
        Self::built(lengths, Description::Lengths, rows, segments)
    }

    /// Makes `segments` segments from a tensor that holds each row's segment, in rising order,
    /// without reading it back. A segment whose id never occurs is empty.
    ///
    /// Nothing checks the ids until you call [`Self::check`]. Wrong ones still make sound segments,
    /// though not ones that mean anything.
    ///
    /// # Errors
    ///
    /// Returns an error in the same cases as [`Self::from_lengths_on_device`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::{Int, Tensor};
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// let ids = Tensor::<1, Int>::from_ints([0, 0, 2], &device);
    /// assert_eq!(Segments::from_sorted_ids_on_device(ids, 4)?.lengths(), [2, 0, 1, 0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_sorted_ids_on_device(
        ids: Tensor<1, Int>,
        segments: usize,
    ) -> Result<Self, SegmentsError> {
        let [rows] = ids.dims();
        Self::built(ids, Description::SortedIds, rows, segments)
    }

    /// Makes segments from a tensor that is true at each row that starts one, such as the first step
    /// of an episode, without reading it back. The first row starts a segment whatever its flag.
    ///
    /// The host cannot know how many flags are set, so there are always `segments` segments. Those
    /// that never start are empty, and false in [`Self::segment_mask`]. If too many flags are set,
    /// the last segment takes all the remaining rows, and [`Self::check`] says so.
    ///
    /// # Errors
    ///
    /// Returns an error in the same cases as [`Self::from_lengths_on_device`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::{Bool, Tensor};
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// let starts = Tensor::<1, Bool>::from_data([true, false, false, true], &device);
    /// assert_eq!(Segments::from_start_flags(starts, 3)?.lengths(), [3, 1, 0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_start_flags(
        starts: Tensor<1, Bool>,
        segments: usize,
    ) -> Result<Self, SegmentsError> {
        let flags = match starts.dims() {
            [0] => Tensor::empty([0], &starts.device()),
            _ => starts.int(),
        };
        let [rows] = flags.dims();
        Self::built(flags, Description::StartFlags, rows, segments)
    }

    /// Checks the tensor that these segments were made from on the device. This reads it back, so it
    /// waits for the device. Segments from any other constructor have been checked already.
    ///
    /// # Errors
    ///
    /// Returns an error that names the tensor's first fault, or the reason that the read failed.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::{Int, Tensor};
    /// # use burn_kindling::Segments;
    /// # let device = burn::tensor::Device::flex();
    /// let lengths = Tensor::<1, Int>::from_ints([2, 3], &device);
    /// let error = Segments::from_lengths_on_device(lengths, 4)?.check().unwrap_err();
    /// assert_eq!(error.to_string(), "the lengths add up to 5, but there are 4 rows");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn check(&self) -> Result<(), SegmentsError> {
        match &self.origin {
            Origin::Device(source) => self.learn(source, &source.read()?),
            _ => Ok(()),
        }
    }

    /// Like [`Self::check`], but awaits the device, as a program in a browser must. After either,
    /// [`Self::lengths`] and [`Self::longest`] need no read of their own.
    ///
    /// # Errors
    ///
    /// Returns an error in the same cases as [`Self::check`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::{Int, Tensor};
    /// # use burn_kindling::{Segments, SegmentsError};
    /// # let device = burn::tensor::Device::flex();
    /// # cubecl::future::block_on(async {
    /// let ids = Tensor::<1, Int>::from_ints([0, 0, 1], &device);
    /// let segments = Segments::from_sorted_ids_on_device(ids, 2)?;
    /// segments.check_async().await?;
    /// assert_eq!(segments.longest(), 2);
    /// # Ok::<(), SegmentsError>(()) }).unwrap();
    /// ```
    pub async fn check_async(&self) -> Result<(), SegmentsError> {
        let Origin::Device(source) = &self.origin else {
            return Ok(());
        };
        source.check_room()?;
        let data = source.values.clone().into_data_async().await;
        let data = data.map_err(|error| SegmentsError::Unreadable {
            cause: error.to_string(),
        })?;
        self.learn(source, &data)
    }

    fn learn(&self, source: &Source, data: &TensorData) -> Result<(), SegmentsError> {
        let (rows, segments) = (self.rows(), self.len());
        self.contents
            .get_or_init(|| source.repaired(data, rows, segments));
        source.validate(data, rows, segments)
    }

    pub(super) fn built(
        values: Tensor<1, Int>,
        description: Description,
        rows: usize,
        segments: usize,
    ) -> Result<Self, SegmentsError> {
        let device = values.device().without_autodiff();
        check_segments(segments, &device)?;
        if rows > SegmentTable::LIMIT {
            return Err(too_large(rows as u128));
        }
        if segments == 0 && rows > 0 {
            return Err(SegmentsError::NoSegments { rows });
        }
        types::computable(&device, values.dtype())
            .map_err(|cause| SegmentsError::Unreadable { cause })?;
        let counts = SegmentCounts::bounding(rows, segments);
        let source = Source {
            values: values.without_autodiff(),
            description,
        };
        let (table, contents) = if !is_accelerated(&device) {
            let contents = source.repaired(&source.read()?, rows, segments);
            (placeholder(&device), Some(contents))
        } else if rows == 0 {
            let flagged = description == Description::StartFlags;
            let empty = Contents::new(vec![0; segments], if flagged { 0 } else { segments });
            check_table(&counts, &device)?;
            let table = SegmentTable::in_fixed_layout(&empty.lengths, empty.used);
            (upload(table, &device), Some(empty))
        } else {
            check_table(&counts, &device)?;
            let values = source.values.clone().into_dispatch();
            let table = Dispatch::build_table(values, description, rows, segments);
            (Tensor::from_dispatch(table), None)
        };
        Ok(Self::assemble(
            table,
            counts,
            Origin::Device(Arc::new(source)),
            contents,
        ))
    }
}

impl Source {
    fn check_room(&self) -> Result<(), SegmentsError> {
        // The tensor may be a view, which the read makes dense. Its integers are then widened.
        let [count] = self.values.dims();
        let bytes = memory::bytes(self.values.dtype().size() + size_of::<i128>(), count);
        memory::on_host(bytes).map_err(out_of_memory(count))
    }

    pub fn read(&self) -> Result<TensorData, SegmentsError> {
        self.check_room()?;
        read(self.values.clone()).map_err(|cause| SegmentsError::Unreadable { cause })
    }

    /// What the device makes of `data`. [`Description`] has the rules.
    pub fn repaired(&self, data: &TensorData, rows: usize, segments: usize) -> Contents {
        let values = integers(data);
        let mut offsets: Vec<usize> = match self.description {
            Description::Lengths => {
                let start = |end: &mut usize, length: i128| {
                    let start = *end;
                    *end += length.clamp(0, (rows - start) as i128) as usize;
                    Some(start)
                };
                values.scan(0, start).collect()
            }
            Description::SortedIds => {
                let ids: Vec<i128> = values.map(|id| id.max(0)).collect();
                (0..segments).map(|id| bisect(&ids, id as i128)).collect()
            }
            _ => starts(values).take(segments).collect(),
        };
        let used = offsets.len();
        offsets.resize(segments + 1, rows);
        let lengths = offsets.windows(2).map(|pair| pair[1] - pair[0]);
        Contents::new(lengths.collect(), used)
    }

    fn validate(
        &self,
        data: &TensorData,
        rows: usize,
        segments: usize,
    ) -> Result<(), SegmentsError> {
        let values = integers(data);
        match self.description {
            Description::Lengths => {
                let add = |total: u128, (index, length): (usize, i128)| match i64::try_from(length)
                {
                    Ok(length) if length < 0 => {
                        Err(SegmentsError::NegativeLength { index, length })
                    }
                    _ => Ok(total + length.unsigned_abs()),
                };
                match values.enumerate().try_fold(0, add)? {
                    total if total == rows as u128 => Ok(()),
                    total => Err(SegmentsError::WrongTotal { total, rows }),
                }
            }
            Description::SortedIds => {
                let follow = |previous: usize, (index, id): (usize, i128)| {
                    if id < 0 {
                        return Err(SegmentsError::NegativeId {
                            index,
                            id: id as i64,
                        });
                    }
                    match usize::try_from(id).unwrap_or(usize::MAX) {
                        id if id < previous => Err(SegmentsError::UnsortedIds {
                            index,
                            previous,
                            id,
                        }),
                        id if id >= segments => Err(SegmentsError::IdOutOfRange {
                            index,
                            id,
                            segments,
                        }),
                        id => Ok(id),
                    }
                };
                values.enumerate().try_fold(0, follow).map(drop)
            }
            _ => match starts(values).count() {
                found if found <= segments => Ok(()),
                found => Err(SegmentsError::TooManySegments {
                    segments: found,
                    capacity: segments,
                }),
            },
        }
    }
}

/// The rows that start a segment.
fn starts(flags: impl Iterator<Item = i128>) -> impl Iterator<Item = usize> {
    let flagged = flags
        .enumerate()
        .filter(|&(row, flag)| row == 0 || flag != 0);
    flagged.map(|(row, _)| row)
}

/// `partition_point` does not say where it looks, which matters if the ids are not sorted.
fn bisect(ids: &[i128], id: i128) -> usize {
    let (mut low, mut high) = (0, ids.len());
    while low < high {
        let middle = low + (high - low) / 2;
        if ids[middle] < id {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    low
}
