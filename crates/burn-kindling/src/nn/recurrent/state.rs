//! What the mixers carry from one call to the next.

use burn::tensor::Tensor;

/// All that a [`Mamba`](super::Mamba), a [`Mamba2`](super::Mamba2) or a
/// [`GatedDeltaNet`](super::GatedDeltaNet) remembers of each sequence. Its size does not grow with
/// their lengths, and it is f32 beside f16 or bf16 rows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MixerState<const D: usize> {
    /// The convolution's last inputs, of shape `[segments, d_conv - 1, channels]`.
    pub conv: Tensor<3>,
    /// The states of the recurrence. The first dim counts the segments.
    pub scan: Tensor<D>,
}

/// The state of a [`Mamba`](super::Mamba). Its `scan` has shape `[segments, channels, d_state]`.
pub type MambaState = MixerState<3>;

/// The state of a [`Mamba2`](super::Mamba2). Its `scan` has shape
/// `[segments, heads, head_dim, d_state]`.
pub type Mamba2State = MixerState<4>;

/// The state of a [`GatedDeltaNet`](super::GatedDeltaNet). Its `scan` has shape
/// `[segments, heads, key_dim, value_dim]`.
pub type GatedDeltaNetState = MixerState<4>;

impl<const D: usize> MixerState<D> {
    /// A state from its two tensors, such as another state's with some sequences selected, or
    /// detached to cut the gradient between pieces.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{Segments, nn::{MambaConfig, MambaState}};
    /// # let device = burn::tensor::Device::flex();
    /// # let mamba = MambaConfig::new(8).init(&device);
    /// let two = Segments::from_lengths(&[2, 1], &device)?;
    /// let (_, state) = mamba.forward(Tensor::ones([3, 8], &device), &two, None);
    /// let second = MambaState::new(state.conv.narrow(0, 1, 1), state.scan.narrow(0, 1, 1));
    /// assert_eq!(second.scan.dims(), [1, 16, 16]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn new(conv: Tensor<3>, scan: Tensor<D>) -> Self {
        Self { conv, scan }
    }
}
