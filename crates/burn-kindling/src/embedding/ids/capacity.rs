//! A fixed number of ids, refilled in place for each batch.

use burn::tensor::{DType, Device, TensorData};

use super::{Ids, IdsError, Origin, check_size, narrowed};
use crate::backend::overwrite::overwrite;
use crate::check::freshness::Freshness;

impl Ids {
    /// Makes room for any batch of up to `len` ids below `limit`, as a captured step needs.
    ///
    /// There are always exactly `len` ids. Those that a [refill](Self::refill) leaves spare are 0,
    /// so leave their results out of the loss, as [`Segments::with_capacity`] describes.
    ///
    /// [`Segments::with_capacity`]: crate::Segments::with_capacity
    ///
    /// # Errors
    ///
    /// Returns an error if there is room for ids but `limit` is 0, or if either number is too large
    /// for [`Self::from_slice`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::Ids;
    /// # let device = burn::tensor::Device::flex();
    /// let mut ids = Ids::with_capacity(4, 10, &device)?;
    /// ids.refill(&[7, 3])?;
    /// assert_eq!(ids.to_tensor().into_data().try_to_vec::<i32>()?, [7, 3, 0, 0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_capacity(len: usize, limit: usize, device: &Device) -> Result<Self, IdsError> {
        check_size(len, limit, DType::I32, device)?;
        if limit == 0 && len > 0 {
            return Err(IdsError::NoRows { count: len });
        }
        Ok(Self {
            origin: Origin::Refills(Freshness::default()),
            ..Self::checked(std::iter::repeat_n(0, len), len, limit, device)?
        })
    }

    /// Replaces the batch with `ids`.
    ///
    /// This writes into the buffer that the device already holds, so the next replay of a captured
    /// step sees the new batch. So would the backward pass of an earlier op, so finish that first.
    /// Clones that were made earlier become outdated, and panic if they are used.
    ///
    /// # Errors
    ///
    /// Returns an error if there are more ids than the capacity, if one is not below the limit, or
    /// if these ids did not come from [`Self::with_capacity`]. They then keep the batch that they
    /// had.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::Ids;
    /// # let device = burn::tensor::Device::flex();
    /// let error = Ids::with_capacity(2, 10, &device)?.refill(&[7, 3, 1]).unwrap_err();
    /// assert_eq!(error.to_string(), "the batch has 3 ids, but the capacity is 2");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn refill(&mut self, ids: &[usize]) -> Result<(), IdsError> {
        let (count, capacity) = (ids.len(), self.len());
        let Origin::Refills(freshness) = &mut self.origin else {
            return Err(IdsError::NoCapacity);
        };
        freshness.check("Ids");
        if count > capacity {
            return Err(IdsError::TooMany { count, capacity });
        }
        let mut values = narrowed(ids.iter().map(|&id| id as i128), capacity, self.limit)?;
        values.resize(capacity, 0);
        overwrite(&mut self.values, TensorData::new(values, [capacity]));
        freshness.renew();
        Ok(())
    }

    /// Whether this is a clone that a refill has left behind.
    pub(crate) fn is_outdated(&self) -> bool {
        matches!(&self.origin, Origin::Refills(freshness) if freshness.is_outdated())
    }
}
