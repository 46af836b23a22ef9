//! How to pad.

use serde::{Deserialize, Serialize};

/// The length that [`pad`](super::pad) pads to, and the value that it pads with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PadOptions {
    pub(super) length: Option<usize>,
    #[serde(with = "kindling_kernels::any_float")]
    pub(super) value: f64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) truncate: bool,
}

impl PadOptions {
    /// Pads with zeros, to the length of the longest segment.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{PadOptions, Segments, pad};
    /// # let device = burn::tensor::Device::flex();
    /// let segments = Segments::from_lengths(&[2, 1], &device)?;
    /// let batch = pad(Tensor::ones([3, 1], &device), &segments, PadOptions::new());
    /// assert_eq!(batch.into_data().try_to_vec::<f32>()?, [1.0, 1.0, 1.0, 0.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn new() -> Self {
        Self::default()
    }

    /// Pads to `length` rows, which must be enough for the longest segment unless you ask for
    /// [truncation](Self::with_truncation).
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{PadOptions, Segments, pad};
    /// # let device = burn::tensor::Device::flex();
    /// let segments = Segments::from_lengths(&[2, 1], &device)?;
    /// let batch = pad(Tensor::ones([3, 1], &device), &segments, PadOptions::new().with_length(8));
    /// assert_eq!(batch.dims(), [2, 8, 1]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_length(mut self, length: usize) -> Self {
        self.length = Some(length);
        self
    }

    /// Pads with `value` instead of zero.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{PadOptions, Segments, pad};
    /// # let device = burn::tensor::Device::flex();
    /// let segments = Segments::from_lengths(&[2, 1], &device)?;
    /// let batch = pad(Tensor::ones([3, 1], &device), &segments, PadOptions::new().with_value(9.0));
    /// assert_eq!(batch.into_data().try_to_vec::<f32>()?, [1.0, 1.0, 1.0, 9.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_value(mut self, value: f64) -> Self {
        self.value = value;
        self
    }

    /// Keeps only the first `length` rows of a longer segment, instead of refusing it. The rows that
    /// are cut off have a gradient of 0. Such a batch goes with
    /// [`padding_mask_truncated`](super::padding_mask_truncated) and
    /// [`unpad_truncated`](super::unpad_truncated).
    ///
    /// Segments [with a capacity](crate::Segments::with_capacity) need this, because any refill may
    /// bring a longer segment.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{PadOptions, Segments, pad};
    /// # let device = burn::tensor::Device::flex();
    /// let segments = Segments::from_lengths(&[3, 1], &device)?;
    /// let x = Tensor::from_floats([[1.0], [2.0], [3.0], [4.0]], &device);
    /// let batch = pad(x, &segments, PadOptions::new().with_length(2).with_truncation(true));
    /// assert_eq!(batch.into_data().try_to_vec::<f32>()?, [1.0, 2.0, 4.0, 0.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_truncation(mut self, truncate: bool) -> Self {
        self.truncate = truncate;
        self
    }
}
