//! The causal convolution of each channel along its segment.
//!
//! A segment is *extended* by putting its initial state before its rows, and a *place* counts
//! through both. Row `t` of the segment reads places `t..t + taps`, and the final state is the last
//! `taps - 1` places. A unit takes one vector of channels down a *run* of rows, whatever segments
//! they are in, and slides a window of places through its registers.

mod backward;
mod forward;
mod window;

pub use backward::{CausalConvGrads, causal_conv1d_backward};
pub use forward::causal_conv1d;

use super::check_all;
use crate::launch::{KernelError, TensorHandle, accumulator, check};
use crate::primitives::segments::SegmentCounts;

/// The most taps that a [`causal_conv1d`] may have.
pub const MAX_TAPS: usize = 16;

/// The inputs of a [`causal_conv1d`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CausalConv<'a> {
    /// The rows, of shape `[rows, width]`.
    pub x: &'a TensorHandle,
    /// Each channel's taps, of shape `[width, taps]`. The last weighs the row itself.
    pub weight: &'a TensorHandle,
    /// What is added to each channel, of shape `[width]`.
    pub bias: Option<&'a TensorHandle>,
    /// The rows before each segment, oldest first, of shape `[segments, taps - 1, width]`.
    pub initial: Option<&'a TensorHandle>,
    /// Whether the result goes through SiLU.
    pub silu: bool,
}

impl<'a> CausalConv<'a> {
    /// With no bias, no activation, and zeros before each segment.
    pub fn new(x: &'a TensorHandle, weight: &'a TensorHandle) -> Self {
        Self {
            x,
            weight,
            bias: None,
            initial: None,
            silu: false,
        }
    }

    /// The shape of the states, given those of `x` and of the weight.
    pub fn state_shape(
        x: &[usize],
        weight: &[usize],
        segments: &SegmentCounts,
    ) -> Result<[usize; 3], KernelError> {
        let width = segments.packed_width("x", x)?;
        match *weight {
            [channels, taps @ 1..=MAX_TAPS] if channels == width => {
                let shape = [segments.segments(), taps - 1, width];
                check::elements(&shape).map(|_| shape)
            }
            _ => {
                let expected = format!("[{width}, taps] with 1 to {MAX_TAPS} taps");
                Err(check::wrong_shape("weight", weight, expected))
            }
        }
    }

    /// Gives the shape of the states.
    fn check(&self, segments: &SegmentCounts) -> Result<[usize; 3], KernelError> {
        check::float("x", self.x)?;
        let shape = Self::state_shape(self.x.shape(), self.weight.shape(), segments)?;
        let sums = accumulator(self.x.dtype);
        check::dtype("weight", self.weight, sums)?;
        check_all(
            sums,
            &[
                ("bias", self.bias, &shape[2..]),
                ("initial", self.initial, &shape),
            ],
        )?;
        Ok(shape)
    }

    fn taps(&self) -> usize {
        self.weight.shape()[1]
    }

    /// With one tap the states have no elements, and cannot be bound.
    fn states<'s>(&self, states: Option<&'s TensorHandle>) -> Option<&'s TensorHandle> {
        states.filter(|_| self.taps() > 1)
    }

    fn tensors(&self) -> impl Iterator<Item = &'a TensorHandle> {
        [self.x, self.weight]
            .into_iter()
            .chain(self.bias)
            .chain(self.initial)
    }
}
