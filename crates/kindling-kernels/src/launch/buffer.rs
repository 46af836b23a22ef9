//! A tensor's whole buffer, whatever part of it the tensor covers.

use cubecl::prelude::*;
use cubecl::std::tensor::TensorHandle;

/// The elements in a tensor's buffer, padding included.
pub(crate) fn stored_len(tensor: &TensorHandle) -> usize {
    tensor.handle.size_in_used() as usize / tensor.dtype.size()
}

/// Binds all of a tensor's buffer.
pub(crate) fn buffer(tensor: &TensorHandle) -> BufferArg {
    // SAFETY: the length is the buffer's own.
    unsafe { BufferArg::from_raw_parts(tensor.handle.clone(), stored_len(tensor)) }
}
