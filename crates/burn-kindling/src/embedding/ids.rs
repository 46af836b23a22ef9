//! Ids that are known to be in range.

use std::fmt;

use burn::backend::Dispatch;
use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use kindling_kernels::embedding::{Hashing, LIMIT};

use super::backend::EmbeddingOps;
use super::stock;
use crate::check::{integers, require, runs_kernels};

/// Why some numbers are not ids of a table's rows.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum IdsError {
    /// An id is negative, or not below the limit.
    #[error("id {id} at index {index} is out of range for {limit} rows")]
    OutOfRange {
        /// Its place among the ids.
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
}

/// A sequence of ids on a device, each below a limit, for looking up the rows of a table.
///
/// They are checked once and uploaded once, and cloning shares them. So an op that takes them need
/// not read the device to refuse an id that is out of range.
///
/// ```
/// # use burn_kindling::Ids;
/// # let device = burn::tensor::Device::flex();
/// let ids = Ids::from_slice(&[4, 0, 4], 5, &device).unwrap();
/// assert_eq!((ids.len(), ids.limit()), (3, 5));
/// assert_eq!(ids.to_tensor().into_data().to_vec::<i32>().unwrap(), [4, 0, 4]);
/// ```
#[derive(Clone)]
pub struct Ids {
    values: Tensor<1, Int>,
    limit: usize,
}

impl Ids {
    /// These ids, which must all be below `limit`.
    ///
    /// # Errors
    ///
    /// If one is not, or `limit` or the number of ids does not fit an `i32`.
    ///
    /// ```
    /// # use burn_kindling::Ids;
    /// # let device = burn::tensor::Device::flex();
    /// let error = Ids::from_slice(&[4, 5], 5, &device).unwrap_err();
    /// assert_eq!(error.to_string(), "id 5 at index 1 is out of range for 5 rows");
    /// ```
    pub fn from_slice(ids: &[usize], limit: usize, device: &Device) -> Result<Self, IdsError> {
        Self::checked(ids.iter().map(|&id| id as i128), ids.len(), limit, device)
    }

    /// The elements of `ids` in row-major order, on its device. This reads it back, to check it.
    ///
    /// # Errors
    ///
    /// If an id is negative or the read fails, and as [`Self::from_slice`].
    ///
    /// ```
    /// # use burn::tensor::{Device, Int, Tensor};
    /// # use burn_kindling::Ids;
    /// # let device = Device::flex();
    /// let tensor = Tensor::<2, Int>::from_ints([[4, 0], [1, 1]], &device);
    /// assert_eq!(Ids::from_tensor(tensor, 5).unwrap().len(), 4);
    /// ```
    pub fn from_tensor<const D: usize>(
        ids: Tensor<D, Int>,
        limit: usize,
    ) -> Result<Self, IdsError> {
        let (device, count) = (ids.device(), ids.shape().num_elements());
        let data = ids.try_into_data().map_err(|error| IdsError::Unreadable {
            cause: error.to_string(),
        })?;
        Self::checked(integers(&data), count, limit, &device)
    }

    /// Hashes each of `keys`, `[tokens, features]`, to `hashes` ids below `limit`, in the order
    /// `[tokens, features, hashes]`. Nothing is uploaded or read back.
    ///
    /// Only a key's low 32 bits count. Each feature hashes differently, and so does each `seed`.
    /// The hash is the same on every backend, and never changes.
    ///
    /// # Panics
    ///
    /// If `hashes` or `limit` is 0, or `limit` or the number of ids does not fit an `i32`.
    ///
    /// ```
    /// # use burn::tensor::{Device, Int, Tensor};
    /// # use burn_kindling::Ids;
    /// # let device = Device::flex();
    /// let (hashes, seed) = (2, 5);
    /// let ids = Ids::hashed(Tensor::<2, Int>::from_ints([[0, 0]], &device), 1000, hashes, seed);
    /// assert_eq!(ids.to_tensor().into_data().to_vec::<i32>().unwrap(), [62, 535, 896, 275]);
    /// ```
    #[track_caller]
    pub fn hashed(keys: Tensor<2, Int>, limit: usize, hashes: usize, seed: u32) -> Self {
        const OP: &str = "Ids::hashed";
        let hashing = Hashing {
            hashes,
            seed,
            limit,
        };
        let count = require(OP, hashing.ids_for(keys.shape().num_elements()));
        let values = if runs_kernels(OP, &keys, count) {
            Tensor::from_dispatch(Dispatch::hash_ids(keys.into_dispatch(), hashing))
        } else {
            stock::hash_ids(keys, hashing)
        };
        Self { values, limit }
    }

    /// The same ids on `device`.
    ///
    /// ```
    /// # use burn_kindling::Ids;
    /// # let device = burn::tensor::Device::flex();
    /// # let other = burn::tensor::Device::flex();
    /// let moved = Ids::from_slice(&[4, 0], 5, &device)?.to_device(&other);
    /// assert_eq!(moved.device(), other);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn to_device(&self, device: &Device) -> Self {
        Self {
            values: self.to_tensor().to_device(device),
            limit: self.limit,
        }
    }

    /// The ids, as `i32`. This copies nothing.
    ///
    /// ```
    /// # use burn_kindling::Ids;
    /// # let device = burn::tensor::Device::flex();
    /// let ids = Ids::from_slice(&[4, 0], 5, &device)?;
    /// assert_eq!(ids.to_tensor().into_data().to_vec::<i32>()?, [4, 0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn to_tensor(&self) -> Tensor<1, Int> {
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

    /// Every id is below this, so they suit any table of at least this many rows.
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
        if count.max(limit) > LIMIT {
            return Err(IdsError::TooLarge {
                count: count.max(limit),
                limit: LIMIT,
            });
        }
        let mut values = Vec::with_capacity(count);
        for (index, id) in ids.enumerate() {
            if !(0..limit as i128).contains(&id) {
                return Err(IdsError::OutOfRange { index, id, limit });
            }
            values.push(id as i32);
        }
        let device = device.clone().without_autodiff();
        let values = Tensor::from_data(TensorData::new(values, [count]), (&device, DType::I32));
        Ok(Self { values, limit })
    }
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
