//! Ids that are known to be in range.

mod capacity;
mod on_device;
mod stock;

use std::fmt;

use burn::backend::Dispatch;
use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use kindling_kernels::embedding::{Hashing, LIMIT};

use super::backend::EmbeddingOps;
use crate::check::freshness::Freshness;
use crate::check::{element_count, integers, memory, other_result, read, require, runs_kernels};

/// The reason that [`Ids`] could not be made or refilled, or failed their check.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum IdsError {
    /// An id is negative, or not below the limit.
    #[error("id {id} at index {index} is out of range for {limit} rows")]
    OutOfRange {
        /// Its index among the ids.
        index: usize,
        /// The id.
        id: i128,
        /// What every id must be below.
        limit: usize,
    },
    /// There are too many ids or rows.
    #[error("{count} ids or rows are more than the limit of {limit}")]
    TooLarge {
        /// The larger of the two numbers.
        count: usize,
        /// The most that is allowed.
        limit: usize,
    },
    /// The tensor could not be read back.
    #[error("the ids could not be read from the device: {cause}")]
    Unreadable {
        /// The device's message.
        cause: String,
    },
    /// The host or the device has too little memory for the ids.
    #[error("a sequence of {count} ids is too large to store: {cause}")]
    OutOfMemory {
        /// The number of ids.
        count: usize,
        /// How much memory they need, and the limit that this is past.
        cause: String,
    },
    /// A batch has more ids than there is room for.
    #[error("the batch has {count} ids, but the capacity is {capacity}")]
    TooMany {
        /// The ids in the batch.
        count: usize,
        /// The most that fit.
        capacity: usize,
    },
    /// The ids were not made to be refilled.
    #[error("only ids from `Ids::with_capacity` can be refilled")]
    NoCapacity,
    /// There are ids, but no row for them to name.
    #[error("{count} ids need a limit of at least 1")]
    NoRows {
        /// The number of ids.
        count: usize,
    },
}

/// A sequence of row numbers on a device, all known to be below a limit.
///
/// The ids are checked and uploaded once, when they are made. An op can therefore compare the limit
/// with its table's size, and never has to read the ids back. Cloning is cheap, because clones
/// share the same memory.
///
/// The limit and the number of ids may each be at most 2^31 - 1.
///
/// ```
/// # use burn_kindling::Ids;
/// # let device = burn::tensor::Device::flex();
/// let ids = Ids::from_slice(&[4, 0, 4], 5, &device).unwrap();
/// assert_eq!((ids.len(), ids.limit()), (3, 5));
/// assert_eq!(ids.to_tensor().into_data().try_to_vec::<i32>().unwrap(), [4, 0, 4]);
/// ```
#[derive(Clone)]
pub struct Ids {
    values: Tensor<1, Int>,
    limit: usize,
    origin: Origin,
}

/// Where the ids come from.
#[derive(Clone)]
enum Origin {
    /// They are known to have been in range.
    Checked,
    Refills(Freshness),
    /// They are this tensor's elements, held within range.
    Device(Box<Tensor<1, Int>>),
}

impl Ids {
    /// Checks that all of `ids` are below `limit`, and uploads them to `device`.
    ///
    /// # Errors
    ///
    /// Returns an error if an id is not below `limit`, if `limit` or the number of ids is more than
    /// 2^31 - 1, or if the ids are [too large](crate#limits) for the host's or the device's memory.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::Ids;
    /// # let device = burn::tensor::Device::flex();
    /// let error = Ids::from_slice(&[4, 5], 5, &device).unwrap_err();
    /// assert_eq!(error.to_string(), "id 5 at index 1 is out of range for 5 rows");
    /// ```
    pub fn from_slice(ids: &[usize], limit: usize, device: &Device) -> Result<Self, IdsError> {
        check_size(ids.len(), limit, DType::I32, device)?;
        Self::checked(ids.iter().map(|&id| id as i128), ids.len(), limit, device)
    }

    /// Takes the elements of `ids` in row-major order, and keeps them on the same device.
    ///
    /// This reads the tensor back to check it, so it waits for the device.
    /// [`Self::from_tensor_on_device`] does not.
    ///
    /// # Errors
    ///
    /// Returns an error in the same cases as [`Self::from_slice`], if an id is negative, or if the
    /// read fails.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::{Int, Tensor};
    /// # use burn_kindling::Ids;
    /// # let device = burn::tensor::Device::flex();
    /// let tensor = Tensor::<2, Int>::from_ints([[4, 0], [1, 1]], &device);
    /// let ids = Ids::from_tensor(tensor, 5)?;
    /// assert_eq!(ids.to_tensor().into_data().try_to_vec::<i32>()?, [4, 0, 1, 1]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_tensor<const D: usize>(
        ids: Tensor<D, Int>,
        limit: usize,
    ) -> Result<Self, IdsError> {
        let (device, count) = (
            ids.device(),
            ids.dims().into_iter().fold(1, usize::saturating_mul),
        );
        check_size(count, limit, ids.dtype(), &device)?;
        let data = read(ids).map_err(|cause| IdsError::Unreadable { cause })?;
        Self::checked(integers(&data), count, limit, &device)
    }

    /// Hashes each key to `hashes` ids below `limit`, without leaving the device.
    ///
    /// The keys have shape `[tokens, features]`, and the ids come in the order
    /// `[tokens, features, hashes]`. Only the low 32 bits of a key count. Each feature has its own
    /// hash functions, and `seed` selects another set of them. The hash is the same on every
    /// backend and in every version, because saved tables depend on it.
    ///
    /// # Panics
    ///
    /// Panics if `hashes` or `limit` is 0, if `limit` or the number of ids is more than 2^31 - 1,
    /// or if the result is [too large](crate#limits).
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::{Device, Int, Tensor};
    /// # use burn_kindling::Ids;
    /// # let device = Device::flex();
    /// let (hashes, seed) = (2, 5);
    /// let ids = Ids::hashed(Tensor::<2, Int>::from_ints([[0, 0]], &device), 1000, hashes, seed);
    /// assert_eq!(ids.to_tensor().into_data().try_to_vec::<i32>().unwrap(), [62, 535, 896, 275]);
    /// ```
    #[track_caller]
    pub fn hashed(keys: Tensor<2, Int>, limit: usize, hashes: usize, seed: u32) -> Self {
        Self::named_hashed("Ids::hashed", keys, limit, hashes, seed)
    }

    #[track_caller]
    pub(crate) fn named_hashed(
        op: &str,
        keys: Tensor<2, Int>,
        limit: usize,
        hashes: usize,
        seed: u32,
    ) -> Self {
        let hashing = Hashing {
            hashes,
            seed,
            limit,
        };
        let count = require(op, hashing.ids_for(element_count(op, &keys.dims())));
        let accelerated = runs_kernels(op, &keys, count);
        other_result(op, &keys.device(), DType::I32, &[count]);
        let values = if accelerated {
            Tensor::from_dispatch(Dispatch::hash_ids(keys.into_dispatch(), hashing))
        } else {
            stock::hash_ids(op, keys, hashing)
        };
        Self::in_range(values, limit)
    }

    /// Returns the same ids on `device`. They keep any capacity, and any tensor that is still to be
    /// [checked](Self::check).
    ///
    /// # Panics
    ///
    /// Panics if they are [too large](crate#limits) for that device.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::Ids;
    /// # let device = burn::tensor::Device::flex();
    /// # let other = burn::tensor::Device::flex();
    /// let moved = Ids::from_slice(&[4, 0], 5, &device)?.to_device(&other);
    /// assert_eq!(moved.device(), other);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn to_device(&self, device: &Device) -> Self {
        if *device == self.device() {
            return self.clone();
        }
        other_result("Ids::to_device", device, DType::I32, &[self.len()]);
        let device = device.clone().without_autodiff();
        Self {
            values: self.to_tensor().to_device(&device),
            limit: self.limit,
            origin: match &self.origin {
                Origin::Refills(_) => Origin::Refills(Freshness::default()),
                other => other.clone(),
            },
        }
    }

    /// Returns the ids as a tensor of `i32`, without copying them. So inside a captured step, the
    /// tensor follows each [refill](Self::refill).
    ///
    /// ```
    /// # use burn_kindling::Ids;
    /// # let device = burn::tensor::Device::flex();
    /// let ids = Ids::from_slice(&[4, 0], 5, &device)?;
    /// assert_eq!(ids.to_tensor().into_data().try_to_vec::<i32>()?, [4, 0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn to_tensor(&self) -> Tensor<1, Int> {
        if let Origin::Refills(freshness) = &self.origin {
            freshness.check("Ids");
        }
        self.values.clone()
    }

    /// The device that the ids are on.
    ///
    /// ```
    /// # use burn_kindling::Ids;
    /// # let device = burn::tensor::Device::flex();
    /// assert_eq!(Ids::from_slice(&[4, 0], 5, &device)?.device(), device);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn device(&self) -> Device {
        self.values.device()
    }

    /// The number of ids.
    ///
    /// ```
    /// # use burn_kindling::Ids;
    /// # let device = burn::tensor::Device::flex();
    /// assert_eq!(Ids::from_slice(&[4, 0], 5, &device)?.len(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn len(&self) -> usize {
        self.values.dims()[0]
    }

    /// Whether there are no ids.
    ///
    /// ```
    /// # use burn_kindling::Ids;
    /// # let device = burn::tensor::Device::flex();
    /// assert!(Ids::from_slice(&[], 5, &device)?.is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the number that every id is below. The ids suit any table with at least this many
    /// rows.
    ///
    /// ```
    /// # use burn_kindling::Ids;
    /// # let device = burn::tensor::Device::flex();
    /// assert_eq!(Ids::from_slice(&[4, 0], 5, &device)?.limit(), 5);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn limit(&self) -> usize {
        self.limit
    }

    fn checked(
        ids: impl Iterator<Item = i128>,
        count: usize,
        limit: usize,
        device: &Device,
    ) -> Result<Self, IdsError> {
        let values = TensorData::new(narrowed(ids, count, limit)?, [count]);
        let device = device.clone().without_autodiff();
        Ok(Self::in_range(
            Tensor::from_data(values, (&device, DType::I32)),
            limit,
        ))
    }

    fn in_range(values: Tensor<1, Int>, limit: usize) -> Self {
        Self {
            values,
            limit,
            origin: Origin::Checked,
        }
    }
}

/// The `ids` as they are stored, in a vector with `room` for that many, if all are below `limit`.
fn narrowed(
    ids: impl Iterator<Item = i128>,
    room: usize,
    limit: usize,
) -> Result<Vec<i32>, IdsError> {
    let mut values = Vec::with_capacity(room);
    for (index, id) in ids.enumerate() {
        if !(0..limit as i128).contains(&id) {
            return Err(IdsError::OutOfRange { index, id, limit });
        }
        values.push(id as i32);
    }
    Ok(values)
}

/// Checks that `count` ids below `limit` can be stored, beside a dense copy of them in `source`.
fn check_size(count: usize, limit: usize, source: DType, device: &Device) -> Result<(), IdsError> {
    if count.max(limit) > LIMIT {
        return Err(IdsError::TooLarge {
            count: count.max(limit),
            limit: LIMIT,
        });
    }
    let [given, stored] = [source, DType::I32].map(|dtype| memory::bytes(dtype.size(), count));
    memory::on_device(device, given.max(stored))
        .and_then(|()| memory::on_host(given + stored))
        .map_err(|shortage| IdsError::OutOfMemory {
            count,
            cause: shortage.to_string(),
        })
}

impl fmt::Debug for Ids {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ids")
            .field("len", &self.len())
            .field("limit", &self.limit)
            .field("device", &self.device())
            .finish()
    }
}
