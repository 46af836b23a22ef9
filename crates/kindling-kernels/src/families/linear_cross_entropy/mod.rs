//! The cross-entropy of the logits `x * weight`, which exist only for a chunk of rows at a time.
//!
//! The gradients need each chunk's logits too. Where the loss is one number, they are its incoming
//! gradient times something that does not depend on that. So [`forward_with_grads`] works them out
//! while it has the logits, and the backward pass is only [`scaled`]. Where each row has a loss,
//! [`backward`] computes the logits again.

mod chunks;
mod policy;
mod scaling;

use self::chunks::Chunks;
pub use self::policy::CHUNK_BYTES;
pub use self::scaling::scaled;
use crate::launch::{KernelError, Launcher, TensorHandle, accumulator, check};
use crate::primitives::cross_entropy::{LossOptions, reduce};

/// The arguments of a pass.
#[derive(Clone, Copy, Debug)]
pub struct LossInputs<'a> {
    /// `[rows, width]`.
    pub x: &'a TensorHandle,
    /// `[width, classes]`, in the type of `x` or in that of its sums.
    pub weight: &'a TensorHandle,
    /// `[rows]`.
    pub targets: &'a TensorHandle,
    pub options: LossOptions,
    /// The most bytes of logits to hold at once. Tests choose other than [`CHUNK_BYTES`].
    pub chunk_bytes: usize,
}

impl LossInputs<'_> {
    /// Checks them all, and gives the rows, the width and the classes.
    fn check(&self) -> Result<[usize; 3], KernelError> {
        self.options.check()?;
        check::float("x", self.x)?;
        if self.weight.dtype != accumulator(self.x.dtype) {
            check::dtype("weight", self.weight, self.x.dtype)?;
        }
        let [rows, width] = self.x.shape()[..] else {
            return Err(check::wrong_shape("x", self.x.shape(), "a matrix".into()));
        };
        let classes = self.weight.shape().last().copied().unwrap_or(0);
        check::shape("weight", self.weight, &[width, classes])?;
        check::shape("targets", self.targets, &[rows])?;
        Ok([rows, width, classes])
    }
}

/// What [`forward_with_grads`] gives.
#[derive(Clone, Debug)]
pub struct LossWithGrads {
    pub loss: TensorHandle,
    /// `[1]`: what the reduction multiplied each row's loss by.
    pub factor: TensorHandle,
    /// The gradients of the sum of the rows' losses: that of `x` in its type, and that of the weight
    /// in the loss's. Scaling them only later keeps small ones from vanishing in f16.
    pub grads: [Option<TensorHandle>; 2],
}

/// The loss, which is f32 for half `x`.
pub fn forward(launcher: &Launcher, inputs: &LossInputs) -> Result<TensorHandle, KernelError> {
    forward_with_grads(launcher, inputs, [false; 2]).map(|found| found.loss)
}

/// The loss, and the unscaled gradients of `x` and the weight, as `wanted`.
pub fn forward_with_grads(
    launcher: &Launcher,
    inputs: &LossInputs,
    wanted: [bool; 2],
) -> Result<LossWithGrads, KernelError> {
    let Chunks { stats, grads } = Chunks::run(launcher, inputs, None, wanted)?;
    let (loss, factor) = reduce(launcher, &stats, inputs.targets, &inputs.options)?;
    Ok(LossWithGrads {
        loss,
        factor,
        grads,
    })
}

/// The gradients of `x` and the weight, as `wanted`, given the gradient of each row's loss.
pub fn backward(
    launcher: &Launcher,
    inputs: &LossInputs,
    grad: &TensorHandle,
    wanted: [bool; 2],
) -> Result<[Option<TensorHandle>; 2], KernelError> {
    check::shape("grad", grad, inputs.targets.shape())?;
    let [of_x, of_weight] = Chunks::run(launcher, inputs, Some(grad), wanted)?.grads;
    let of_weight = of_weight.map(|sums| scaled(launcher, sums, &[], inputs.weight.dtype));
    Ok([of_x, of_weight.transpose()?])
}
