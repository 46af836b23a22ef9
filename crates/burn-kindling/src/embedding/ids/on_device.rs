//! Ids made from a tensor that stays on its device.

use burn::backend::Dispatch;
use burn::tensor::{Int, Tensor};

use super::{Ids, IdsError, Origin, check_size, narrowed};
use crate::check::{integers, read, types};
use crate::embedding::backend::EmbeddingOps;
use crate::is_accelerated;

impl Ids {
    /// Takes the elements of `ids` in row-major order, without reading them back.
    ///
    /// Nothing checks them until you call [`Self::check`]. One that is out of range still cannot
    /// make an op stray, because it is replaced by the nearest that is in range.
    ///
    /// # Errors
    ///
    /// Returns an error if there are ids but `limit` is 0, if either number is too large for
    /// [`Self::from_slice`], or if the device cannot compute in the tensor's type.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::{Int, Tensor};
    /// # use burn_kindling::Ids;
    /// # let device = burn::tensor::Device::flex();
    /// let ids = Ids::from_tensor_on_device(Tensor::<1, Int>::from_ints([3, -1, 9], &device), 5)?;
    /// assert_eq!(ids.to_tensor().into_data().try_to_vec::<i32>()?, [3, 0, 4]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_tensor_on_device<const D: usize>(
        ids: Tensor<D, Int>,
        limit: usize,
    ) -> Result<Self, IdsError> {
        let device = ids.device();
        let count = ids.dims().into_iter().fold(1, usize::saturating_mul);
        check_size(count, limit, ids.dtype(), &device)?;
        if count == 0 {
            return Self::from_slice(&[], limit, &device);
        }
        if limit == 0 {
            return Err(IdsError::NoRows { count });
        }
        types::computable(&device, ids.dtype()).map_err(unreadable)?;
        let source = ids.without_autodiff().reshape([count]);
        let held = if is_accelerated(&device) {
            let values = Dispatch::clamp_ids(source.clone().into_dispatch(), limit);
            Self::in_range(Tensor::from_dispatch(values), limit)
        } else {
            let data = read(source.clone()).map_err(unreadable)?;
            let values = integers(&data).map(|id| id.clamp(0, limit as i128 - 1));
            Self::checked(values, count, limit, &device)?
        };
        Ok(Self {
            origin: Origin::Device(Box::new(source)),
            ..held
        })
    }

    /// Checks the tensor that these ids were made from on the device. This reads it back, so it
    /// waits for the device. Ids from any other constructor are known to be in range.
    ///
    /// # Errors
    ///
    /// Returns an error that names the first id that is out of range, or the reason that the read
    /// failed.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::{Int, Tensor};
    /// # use burn_kindling::Ids;
    /// # let device = burn::tensor::Device::flex();
    /// let ids = Ids::from_tensor_on_device(Tensor::<1, Int>::from_ints([3, 9], &device), 5)?;
    /// assert_eq!(ids.check().unwrap_err().to_string(), "id 9 at index 1 is out of range for 5 rows");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn check(&self) -> Result<(), IdsError> {
        let Origin::Device(source) = &self.origin else {
            return Ok(());
        };
        let data = read(Tensor::clone(source)).map_err(unreadable)?;
        narrowed(integers(&data), self.len(), self.limit).map(drop)
    }

    /// Like [`Self::check`], but awaits the device, as a program in a browser must.
    ///
    /// # Errors
    ///
    /// Returns an error in the same cases as [`Self::check`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::{Int, Tensor};
    /// # use burn_kindling::{Ids, IdsError};
    /// # let device = burn::tensor::Device::flex();
    /// # cubecl::future::block_on(async {
    /// let ids = Ids::from_tensor_on_device(Tensor::<1, Int>::from_ints([3, 4], &device), 5)?;
    /// assert_eq!(ids.check_async().await, Ok(()));
    /// # Ok::<(), IdsError>(()) }).unwrap();
    /// ```
    pub async fn check_async(&self) -> Result<(), IdsError> {
        let Origin::Device(source) = &self.origin else {
            return Ok(());
        };
        let data = Tensor::clone(source)
            .into_data_async()
            .await
            .map_err(unreadable)?;
        narrowed(integers(&data), self.len(), self.limit).map(drop)
    }
}

fn unreadable(cause: impl ToString) -> IdsError {
    let cause = cause.to_string();
    IdsError::Unreadable { cause }
}
