//! Recurrences with a state, on packed sequences: the causal convolution, Mamba's selective scan,
//! Mamba-2's SSD and the gated delta rule.
//!
//! Each gives its output and every segment's final state, and may start each segment from a state
//! of its own. Parameters and states have the type that sums are kept in, which is f64 beside f64
//! rows, and f32 beside any other.

mod causal_conv;
mod chunked;
mod curves;
mod policy;
mod registers;
mod selective;
mod slots;
mod workspace;

pub use causal_conv::{
    CausalConv, CausalConvGrads, MAX_TAPS, causal_conv1d, causal_conv1d_backward,
};
pub use chunked::{
    Chunked, ChunkedGrads, ChunkedSizes, MAX_KEY_DIM, Rule, chunked_scan, chunked_scan_backward,
};
pub use selective::{
    MAX_STATES, Selective, SelectiveGrads, selective_scan, selective_scan_backward,
};

use cubecl::ir::ElemType;

use crate::launch::{KernelError, Launcher, Order, Output, TensorHandle, check};
use crate::primitives::copy::copy_or_clear;

/// Checks each of `tensors` that is present against its shape, and against `dtype`.
fn check_all(
    dtype: ElemType,
    tensors: &[(&'static str, Option<&TensorHandle>, &[usize])],
) -> Result<(), KernelError> {
    for &(name, tensor, shape) in tensors {
        if let Some(tensor) = tensor {
            check::dtype(name, tensor, dtype)?;
            check::shape(name, tensor, shape)?;
        }
    }
    Ok(())
}

/// A result of a call that has no rows to work on: a copy of `source`, or zeros.
fn handed_on(
    launcher: &Launcher,
    source: Option<&TensorHandle>,
    shape: &[usize],
    dtype: ElemType,
) -> Result<TensorHandle, KernelError> {
    let out = Output::row_major(launcher, shape, dtype, 1);
    copy_or_clear(launcher, source, &Order::logical(shape.len()), &out)?;
    Ok(out.finish())
}

/// The gradient of an `input` that nothing depended on.
fn zeros_like(launcher: &Launcher, input: &TensorHandle) -> Result<TensorHandle, KernelError> {
    handed_on(launcher, None, input.shape(), input.dtype)
}
