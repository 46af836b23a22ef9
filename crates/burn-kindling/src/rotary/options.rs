use burn::tensor::Tensor;
use kindling_kernels::rotary::Frequencies;

/// The settings of [`rotary`](crate::rotary()) and [`rotary_at`](crate::rotary_at).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RotaryOptions {
    pub(super) frequencies: Frequencies<Tensor<1>>,
    pub(super) interleaved: bool,
    pub(super) dims: Option<usize>,
}

impl RotaryOptions {
    /// Turns pair `j` by `position * base^(-2j / dims)` radians. `base` must be at least 1, and is
    /// often 10,000.
    ///
    /// The whole head turns, and pair `j` is its elements `j` and `j + dims / 2`, as in Llama.
    pub fn new(base: f64) -> Self {
        Self {
            frequencies: Frequencies::Base(base),
            interleaved: false,
            dims: None,
        }
    }

    /// Turns pair `j` by `position * frequencies[j]` radians. Use this for a model that rescales
    /// its frequencies to reach a longer context.
    ///
    /// There must be one frequency for each pair, in f32 or f64, on the device of the input. They
    /// get no gradient.
    ///
    /// ```
    /// # use burn::tensor::{Device, Tensor};
    /// # use burn_kindling::{RotaryOptions, rotary_at};
    /// # let device = Device::flex();
    /// let quarter_turn = Tensor::from_floats([std::f32::consts::FRAC_PI_2], &device);
    /// let x = Tensor::<3>::from_floats([[[1.0, 0.0]]], &device);
    /// let options = RotaryOptions::from_frequencies(quarter_turn);
    /// let y = rotary_at(x, Tensor::from_ints([3], &device), options);
    /// assert!(y.all_close(Tensor::from_floats([[[0.0, -1.0]]], &device), None, Some(1e-6)));
    /// ```
    pub fn from_frequencies(frequencies: Tensor<1>) -> Self {
        Self {
            frequencies: Frequencies::Table(frequencies),
            interleaved: false,
            dims: None,
        }
    }

    /// Makes pair `j` the neighbours `2j` and `2j + 1`, as in GPT-J.
    pub fn with_interleaved(self, interleaved: bool) -> Self {
        Self {
            interleaved,
            ..self
        }
    }

    /// Turns only the first `dims` elements of each head, which must be an even number. The rest
    /// pass through unchanged.
    pub fn with_dims(self, dims: usize) -> Self {
        Self {
            dims: Some(dims),
            ..self
        }
    }
}
