use burn::tensor::AsIndex;

use crate::Segments;
use crate::check::dims::signed;

/// The dim and the direction of a [`sort`](super::sort).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SortOptions {
    pub(super) dim: isize,
    pub(super) descending: bool,
    pub(super) segments: Option<Segments>,
}

impl SortOptions {
    /// Sorts along one dim, smallest first. A negative `dim` counts from the last.
    ///
    /// # Panics
    ///
    /// Panics if `dim` is more than `isize::MAX`. The sort checks it against its tensor.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::{Device, Tensor};
    /// # use burn_kindling::{SortOptions, sort};
    /// let x = Tensor::<2>::from_floats([[4.0, 3.0], [1.0, 2.0]], &Device::flex());
    /// let (rows, _) = sort(x, SortOptions::dim(-1));
    /// rows.to_data().assert_eq(&[[3, 4], [1, 2]].into(), false);
    /// ```
    #[track_caller]
    pub fn dim(dim: impl AsIndex) -> Self {
        let Some(index) = signed(dim) else {
            panic!("SortOptions: dim {dim:?} is out of range for any sort");
        };
        Self {
            dim: index,
            descending: false,
            segments: None,
        }
    }

    /// Puts the largest value first. Equal values still keep their order.
    ///
    /// ```
    /// # use burn::tensor::{Device, Tensor};
    /// # use burn_kindling::{SortOptions, sort};
    /// let x = Tensor::<1>::from_floats([1.0, 5.0, 5.0], &Device::flex());
    /// let (_, indices) = sort(x, SortOptions::dim(0).with_descending(true));
    /// indices.to_data().assert_eq(&[1, 2, 0].into(), false);
    /// ```
    pub fn with_descending(mut self, descending: bool) -> Self {
        self.descending = descending;
        self
    }

    /// Sorts each of `segments` on its own, and counts its indices from its start. The size of the
    /// sorted dim must be their number of rows.
    ///
    /// ```
    /// # use burn::tensor::{Device, Tensor};
    /// # use burn_kindling::{Segments, SortOptions, sort};
    /// # let device = Device::flex();
    /// let segments = Segments::from_lengths(&[2, 2], &device)?;
    /// let x = Tensor::<1>::from_floats([4.0, 3.0, 1.0, 2.0], &device);
    /// let (values, indices) = sort(x, SortOptions::dim(0).with_segments(&segments));
    /// values.to_data().assert_eq(&[3, 4, 1, 2].into(), false);
    /// indices.to_data().assert_eq(&[1, 0, 0, 1].into(), false);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_segments(mut self, segments: &Segments) -> Self {
        self.segments = Some(segments.clone());
        self
    }
}
