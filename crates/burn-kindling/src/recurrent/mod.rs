//! Recurrences with a state.

mod causal_conv;
mod chunked;
mod selective;

use burn::backend::{DispatchTensor, Shape};
use burn::tensor::Tensor;
use burn_fusion::custom::TensorSpec;

use crate::backend::direct::{Real, sigmoids};
use crate::check::types::widened;
pub(crate) use causal_conv::named_causal_conv1d;
pub use causal_conv::{CausalConvInput, causal_conv1d};
pub use chunked::{DeltaInput, SsdInput, gated_delta_rule, ssd};
pub(crate) use chunked::{named_gated_delta_rule, named_ssd};
pub(crate) use selective::named_selective_scan;
pub use selective::{SelectiveInput, selective_scan};

/// The result and the final states, for Fusion.
fn output_specs<const D: usize>(
    x: &TensorSpec,
    state_shape: &[usize; D],
) -> (TensorSpec, TensorSpec) {
    let finals = TensorSpec::new(Shape::new(*state_shape), widened(x.dtype));
    (x.clone(), finals)
}

fn from_dispatch<const D: usize, const S: usize>(
    (y, finals): (DispatchTensor, DispatchTensor),
) -> (Tensor<D>, Tensor<S>) {
    (Tensor::from_dispatch(y), Tensor::from_dispatch(finals))
}

/// Mamba's time step, and its slope with respect to `delta`.
fn time_step<R: Real>(delta: R, bias: Option<&R>, softplus: bool) -> (R, R) {
    let raw = bias.map_or(delta, |&bias| delta + bias);
    match softplus {
        true => (
            raw.max(R::zero()) + (-raw.abs()).exp().ln_1p(),
            sigmoids(raw).0,
        ),
        false => (raw, R::one()),
    }
}
