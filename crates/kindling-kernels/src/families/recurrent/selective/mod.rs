//! Mamba's selective scan.
//!
//! Each channel has `n` *states*, and each state obeys a linear recurrence of its own. A segment is
//! cut into *chunks*, and those into *tiles*. A unit takes one channel of one chunk, and no
//! state is stored for a row. Going forwards, it holds the states in registers and [`walk`]s down
//! the rows. Going back, it holds a tile's rows there, and runs each state through them in turn.
//!
//! Both passes have three steps, of which they share the first two:
//!
//! 1. Each chunk is run from states of zero, which gives its [`summary`].
//! 2. The [`carry`] goes along each segment's summaries, and finds the states that enter each chunk.
//! 3. Each chunk is run from those.
//!
//! Where every segment is one chunk, the forward pass is the third step alone.

mod backward;
mod carry;
mod channel_sums;
mod chunks;
mod forward;
mod pass;
mod projections;
mod stash;
mod summary;
mod tile;
mod walk;

pub use backward::{SelectiveGrads, selective_scan_backward};
pub use forward::selective_scan;

use super::check_all;
use crate::launch::{KernelError, TensorHandle, accumulator, check};
use crate::primitives::segments::SegmentCounts;

/// The most states that a channel of a [`selective_scan`] may have.
pub const MAX_STATES: usize = 256;

/// The inputs of a [`selective_scan`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Selective<'a> {
    /// The rows, of shape `[rows, width]`.
    pub x: &'a TensorHandle,
    /// The time step of each element of `x`.
    pub delta: &'a TensorHandle,
    /// The rate at which each state grows, of shape `[width, n]`. It is usually negative.
    pub a: &'a TensorHandle,
    /// How much of each row goes into each state, of shape `[rows, n]`.
    pub b: &'a TensorHandle,
    /// How much of each state comes out at each row, of shape `[rows, n]`.
    pub c: &'a TensorHandle,
    /// How much of `x` goes straight to the result, of shape `[width]`.
    pub skip: Option<&'a TensorHandle>,
    /// The result is multiplied by the SiLU of this, which has the shape of `x`.
    pub gate: Option<&'a TensorHandle>,
    /// What is added to `delta`, of shape `[width]`.
    pub delta_bias: Option<&'a TensorHandle>,
    /// The states before each segment, of shape `[segments, width, n]`.
    pub initial: Option<&'a TensorHandle>,
    /// Whether the time step is the softplus of `delta + delta_bias`.
    pub softplus: bool,
}

impl<'a> Selective<'a> {
    /// With none of the optional inputs, and no softplus.
    pub fn new(
        x: &'a TensorHandle,
        delta: &'a TensorHandle,
        a: &'a TensorHandle,
        b: &'a TensorHandle,
        c: &'a TensorHandle,
    ) -> Self {
        Self {
            x,
            delta,
            a,
            b,
            c,
            skip: None,
            gate: None,
            delta_bias: None,
            initial: None,
            softplus: false,
        }
    }

    /// The shape of the states, given those of `x` and of `a`.
    pub fn state_shape(
        x: &[usize],
        a: &[usize],
        segments: &SegmentCounts,
    ) -> Result<[usize; 3], KernelError> {
        let width = segments.packed_width("x", x)?;
        match *a {
            [channels, states @ 1..=MAX_STATES] if channels == width => {
                let shape = [segments.segments(), width, states];
                check::elements(&shape).map(|_| shape)
            }
            _ => {
                let expected = format!("[{width}, n] with 1 to {MAX_STATES} states");
                Err(check::wrong_shape("a", a, expected))
            }
        }
    }

    /// Gives the shape of the states.
    fn check(&self, segments: &SegmentCounts) -> Result<[usize; 3], KernelError> {
        check::float("x", self.x)?;
        let shape = Self::state_shape(self.x.shape(), self.a.shape(), segments)?;
        let (rows, projected) = (&self.x.shape()[..], &[segments.rows(), shape[2]][..]);
        let activations = [
            ("delta", Some(self.delta), rows),
            ("gate", self.gate, rows),
            ("b", Some(self.b), projected),
            ("c", Some(self.c), projected),
        ];
        let sums = [
            ("a", Some(self.a), &shape[1..]),
            ("skip", self.skip, &shape[1..2]),
            ("delta_bias", self.delta_bias, &shape[1..2]),
            ("initial", self.initial, &shape[..]),
        ];
        check_all(self.x.dtype, &activations)?;
        check_all(accumulator(self.x.dtype), &sums)?;
        Ok(shape)
    }

    fn tensors(&self) -> impl Iterator<Item = &'a TensorHandle> {
        let optional = [self.skip, self.gate, self.delta_bias, self.initial];
        let always = [self.x, self.delta, self.a, self.b, self.c];
        always.into_iter().chain(optional.into_iter().flatten())
    }
}
