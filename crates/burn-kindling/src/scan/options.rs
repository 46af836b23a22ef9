use burn::tensor::AsIndex;
use serde::{Deserialize, Serialize, Serializer, ser::Error};

use crate::Segments;
use crate::check::dims::{resolve, signed};

/// More dims than any tensor has. It stops a huge range of them from being collected.
const MAX_DIMS: usize = 64;

/// The dims and the direction of a [`scan`](super::scan) or a recurrence.
///
/// Start from [`dim`](Self::dim), [`dims`](Self::dims) or [`flat`](Self::flat). Unless you change
/// it, the scan runs forward, and each result includes its own element.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScanOptions {
    /// `None` stands for all dims, which a file must say with `null` and not by omission.
    #[serde(deserialize_with = "Option::deserialize")]
    dims: Option<Vec<isize>>,
    #[serde(default)]
    pub(super) exclusive: bool,
    #[serde(default)]
    pub(super) reverse: bool,
    #[serde(
        skip_deserializing,
        skip_serializing_if = "Option::is_none",
        serialize_with = "refuse"
    )]
    pub(super) segments: Option<Segments>,
}

fn refuse<S: Serializer>(_: &Option<Segments>, _: S) -> Result<S::Ok, S::Error> {
    Err(S::Error::custom(
        "ScanOptions that hold segments cannot be serialized",
    ))
}

impl ScanOptions {
    /// Scans along one dim. A negative `dim` counts from the last.
    ///
    /// # Panics
    ///
    /// Panics if `dim` is more than `isize::MAX`. The scan checks it against its tensor.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{ScanOp, ScanOptions, scan};
    /// # let device = burn::tensor::Device::flex();
    /// let options = ScanOptions::dim(-1);
    /// let sums = scan(Tensor::<2>::ones([2, 2], &device), ScanOp::Sum, options);
    /// assert_eq!(sums.into_data().try_to_vec::<f32>()?, [1.0, 2.0, 1.0, 2.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn dim(dim: impl AsIndex) -> Self {
        Self::dims([dim])
    }

    /// Scans along several dims as if they were one. Their elements are taken in row-major order,
    /// whatever the order of `dims`.
    ///
    /// # Panics
    ///
    /// Panics if a dim is more than `isize::MAX`, or if there are more than 64.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{ScanOp, ScanOptions, scan};
    /// # let device = burn::tensor::Device::flex();
    /// let options = ScanOptions::dims([0, 2]);
    /// let sums = scan(Tensor::<3>::ones([2, 2, 2], &device), ScanOp::Sum, options);
    /// assert_eq!(sums.into_data().try_to_vec::<f32>()?, [1.0, 2.0, 1.0, 2.0, 3.0, 4.0, 3.0, 4.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn dims(dims: impl IntoIterator<Item: AsIndex>) -> Self {
        let mut indices = Vec::new();
        for dim in dims {
            let Some(index) = signed(dim) else {
                panic!("ScanOptions: dim {dim:?} is out of range for any scan");
            };
            assert!(
                indices.len() < MAX_DIMS,
                "ScanOptions: there are more dims than the limit of {MAX_DIMS}"
            );
            indices.push(index);
        }
        Self {
            dims: Some(indices),
            ..Self::flat()
        }
    }

    /// Scans the whole tensor as one sequence, in row-major order. The result keeps its shape.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{ScanOp, ScanOptions, scan};
    /// # let device = burn::tensor::Device::flex();
    /// let options = ScanOptions::flat();
    /// let sums = scan(Tensor::<2>::ones([2, 2], &device), ScanOp::Sum, options);
    /// assert_eq!(sums.into_data().try_to_vec::<f32>()?, [1.0, 2.0, 3.0, 4.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn flat() -> Self {
        Self {
            dims: None,
            exclusive: false,
            reverse: false,
            segments: None,
        }
    }

    /// Leaves each element out of its own result. The first result is then the operator's identity,
    /// such as 0 for a sum.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{ScanOp, ScanOptions, scan};
    /// # let device = burn::tensor::Device::flex();
    /// let options = ScanOptions::dim(0).with_exclusive(true);
    /// let sums = scan(Tensor::<1>::ones([3], &device), ScanOp::Sum, options);
    /// assert_eq!(sums.into_data().try_to_vec::<f32>()?, [0.0, 1.0, 2.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_exclusive(mut self, exclusive: bool) -> Self {
        self.exclusive = exclusive;
        self
    }

    /// Runs from the last element to the first.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{ScanOp, ScanOptions, scan};
    /// # let device = burn::tensor::Device::flex();
    /// let options = ScanOptions::dim(0).with_reverse(true);
    /// let sums = scan(Tensor::<1>::ones([3], &device), ScanOp::Sum, options);
    /// assert_eq!(sums.into_data().try_to_vec::<f32>()?, [3.0, 2.0, 1.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_reverse(mut self, reverse: bool) -> Self {
        self.reverse = reverse;
        self
    }

    /// Restarts the scan in each of `segments`. Only one dim may be scanned, and its size must be
    /// their number of rows. Options that hold segments cannot be serialized.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{ScanOp, ScanOptions, Segments, scan};
    /// # let device = burn::tensor::Device::flex();
    /// let segments = Segments::from_lengths(&[2, 1], &device)?;
    /// let options = ScanOptions::dim(0).with_segments(&segments);
    /// let sums = scan(Tensor::<1>::ones([3], &device), ScanOp::Sum, options);
    /// assert_eq!(sums.into_data().try_to_vec::<f32>()?, [1.0, 2.0, 1.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_segments(mut self, segments: &Segments) -> Self {
        self.segments = Some(segments.clone());
        self
    }

    /// The dims of a tensor of `shape`, sorted and not negative.
    pub(super) fn resolve_dims(&self, shape: &[usize]) -> Result<Vec<usize>, String> {
        let Some(dims) = &self.dims else {
            return Ok((0..shape.len()).collect());
        };
        let dims = dims.iter().map(|dim| resolve(dim, shape));
        let mut dims = dims.collect::<Result<Vec<_>, _>>()?;
        dims.sort_unstable();
        Ok(dims)
    }
}
