//! The rotary embedding and the cross-entropy loss.

mod cross_entropy;
mod linear_loss;
pub mod oracle;
mod rotary;

use burn::tensor::{Int, TensorData};
use cubecl::prelude::{CubeElement, Scalar};

pub(crate) use self::cross_entropy::cross_entropy;
pub(crate) use self::linear_loss::linear_cross_entropy;
pub(crate) use self::rotary::{rotary, rotary_at};
use crate::prelude::*;

/// A setting that holds a number for each row, as the public function takes it.
pub(crate) fn integers(values: &[i32], device: &Device) -> Tensor<1, Int> {
    Tensor::from_data(TensorData::new(values.to_vec(), [values.len()]), device)
}

/// A setting that holds numbers, as the kernels take it.
pub(crate) fn handle<E: CubeElement + Scalar>(on: &KernelContext, values: &[E]) -> TensorHandle {
    let buffer = on.client.create_from_slice(E::as_bytes(values));
    TensorHandle::new_contiguous([values.len()], buffer, E::elem_type_native())
}
