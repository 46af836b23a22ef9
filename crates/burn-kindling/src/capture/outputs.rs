//! What a step returns.

use burn::tensor::Tensor;
use burn::tensor::kind::Autodiff;

use super::buffers::copy;

/// What the forward pass of a [`TrainingStep`](super::TrainingStep) may return: the loss, as a
/// `Tensor<1>`, or a pair of the loss and any other tensor, such as the logits. Other types
/// cannot implement it.
pub trait StepOutput: Output {}

impl<T: Output> StepOutput for T {}

/// Nothing outside the crate can name this.
#[doc(hidden)]
pub trait Output {
    fn loss(&self) -> Tensor<1>;

    fn without_autodiff(self) -> Self;

    /// The same values, in buffers that no replay writes.
    fn copy(&self) -> Self;
}

impl Output for Tensor<1> {
    fn loss(&self) -> Tensor<1> {
        self.clone()
    }

    fn without_autodiff(self) -> Self {
        self.inner()
    }

    fn copy(&self) -> Self {
        copy(self.clone())
    }
}

impl<const D: usize, K: Autodiff> Output for (Tensor<1>, Tensor<D, K>) {
    fn loss(&self) -> Tensor<1> {
        self.0.clone()
    }

    fn without_autodiff(self) -> Self {
        (self.0.inner(), self.1.inner())
    }

    fn copy(&self) -> Self {
        (copy(self.0.clone()), copy(self.1.clone()))
    }
}
