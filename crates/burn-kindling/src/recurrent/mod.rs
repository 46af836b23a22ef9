//! Recurrences with a state.

mod causal_conv;
mod selective;

use burn::backend::{DispatchTensor, Shape};
use burn::tensor::{DType, Tensor};
use burn_fusion::custom::TensorSpec;

use crate::check::types::is_half;
pub(crate) use causal_conv::named_causal_conv1d;
pub use causal_conv::{CausalConvInput, causal_conv1d};
pub(crate) use selective::named_selective_scan;
pub use selective::{SelectiveInput, selective_scan};

/// The type of the states, beside rows of `dtype`.
fn state_type(dtype: DType) -> DType {
    if is_half(dtype) { DType::F32 } else { dtype }
}

/// The result and the final states, for Fusion.
fn output_specs(x: &TensorSpec, state_shape: &[usize; 3]) -> (TensorSpec, TensorSpec) {
    let finals = TensorSpec::new(Shape::new(*state_shape), state_type(x.dtype));
    (x.clone(), finals)
}

fn from_dispatch((y, finals): (DispatchTensor, DispatchTensor)) -> (Tensor<2>, Tensor<3>) {
    (Tensor::from_dispatch(y), Tensor::from_dispatch(finals))
}
