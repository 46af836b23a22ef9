//! The result of the forward pass.

use crate::launch::TensorHandle;

/// What [`forward`](super::forward()) gives, and [`backward`](super::backward()) needs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attended {
    /// The result, `[query rows, heads, value dim]`.
    pub output: TensorHandle,
    /// One number for each head of each query, from which its weights can be worked out again.
    pub normalizers: TensorHandle,
}

impl Attended {
    /// Puts back together what [`forward`](super::forward()) gave.
    pub fn new(output: TensorHandle, normalizers: TensorHandle) -> Self {
        Self {
            output,
            normalizers,
        }
    }
}
