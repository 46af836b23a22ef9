use burn::tensor::AsIndex;
use serde::{Deserialize, Serialize, Serializer, ser::Error};

use crate::Segments;

/// Where and how a [`scan`](super::scan) runs. It starts out inclusive and forward.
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
    /// Along one dim. A negative one counts from the last.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{ScanOp, ScanOptions, scan};
    /// # let device = burn::tensor::Device::flex();
    /// let options = ScanOptions::dim(-1);
    /// let sums = scan(Tensor::<2>::ones([2, 2], &device), ScanOp::Sum, options);
    /// assert_eq!(sums.into_data().to_vec::<f32>()?, [1.0, 2.0, 1.0, 2.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn dim(dim: impl AsIndex) -> Self {
        Self::dims([dim])
    }

    /// Along several dims, which are sorted and scanned as one row-major sequence.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{ScanOp, ScanOptions, scan};
    /// # let device = burn::tensor::Device::flex();
    /// let options = ScanOptions::dims([0, 2]);
    /// let sums = scan(Tensor::<3>::ones([2, 2, 2], &device), ScanOp::Sum, options);
    /// assert_eq!(sums.into_data().to_vec::<f32>()?, [1.0, 2.0, 1.0, 2.0, 3.0, 4.0, 3.0, 4.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn dims(dims: impl IntoIterator<Item: AsIndex>) -> Self {
        Self {
            dims: Some(dims.into_iter().map(AsIndex::as_index).collect()),
            ..Self::flat()
        }
    }

    /// Along the whole tensor, in row-major order. The result keeps its shape.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{ScanOp, ScanOptions, scan};
    /// # let device = burn::tensor::Device::flex();
    /// let options = ScanOptions::flat();
    /// let sums = scan(Tensor::<2>::ones([2, 2], &device), ScanOp::Sum, options);
    /// assert_eq!(sums.into_data().to_vec::<f32>()?, [1.0, 2.0, 3.0, 4.0]);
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

    /// Leaves each element out of its own result, so that the first is the operator's identity.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{ScanOp, ScanOptions, scan};
    /// # let device = burn::tensor::Device::flex();
    /// let options = ScanOptions::dim(0).with_exclusive(true);
    /// let sums = scan(Tensor::<1>::ones([3], &device), ScanOp::Sum, options);
    /// assert_eq!(sums.into_data().to_vec::<f32>()?, [0.0, 1.0, 2.0]);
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
    /// assert_eq!(sums.into_data().to_vec::<f32>()?, [3.0, 2.0, 1.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_reverse(mut self, reverse: bool) -> Self {
        self.reverse = reverse;
        self
    }

    /// Restarts at each boundary of `segments`, which must cover the one dim that is scanned.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{ScanOp, ScanOptions, Segments, scan};
    /// # let device = burn::tensor::Device::flex();
    /// let segments = Segments::from_lengths(&[2, 1], &device)?;
    /// let options = ScanOptions::dim(0).with_segments(&segments);
    /// let sums = scan(Tensor::<1>::ones([3], &device), ScanOp::Sum, options);
    /// assert_eq!(sums.into_data().to_vec::<f32>()?, [1.0, 2.0, 1.0]);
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
        let resolve = |&dim: &isize| {
            let resolved = dim.try_dim_index(shape.len());
            resolved.map_err(|_| format!("dim {dim} is out of range for shape {shape:?}"))
        };
        let mut dims = dims.iter().map(resolve).collect::<Result<Vec<_>, _>>()?;
        dims.sort_unstable();
        Ok(dims)
    }
}
