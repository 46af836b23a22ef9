//! The mixers that follow a short convolution with a recurrence, and the parts that they share.

// `A_log` and `D` keep the names that they have in checkpoints.
#![allow(non_snake_case)]

mod delta_net;
mod mamba;
mod mamba2;
mod state;

pub use delta_net::{GatedDeltaNet, GatedDeltaNetConfig};
pub use mamba::{Mamba, MambaConfig};
pub use mamba2::{Mamba2, Mamba2Config};
pub use state::{GatedDeltaNetState, Mamba2State, MambaState, MixerState};

use burn::module::Param;
use burn::nn::conv::{Conv1d, Conv1dConfig};
use burn::tensor::{Device, Distribution, Tensor};

use super::parameters::floats;
use crate::recurrent::named_causal_conv1d;
use crate::stock::widen;
use crate::{CausalConvInput, Segments};

/// The least and the greatest time step that a new layer has, as in the papers.
const TIME_STEPS: [f64; 2] = [0.001, 0.1];
/// The least and the greatest rate at which a new layer's heads decay.
const HEAD_RATES: [f64; 2] = [1.0, 16.0];

#[track_caller]
fn check_up_to(layer: &str, name: &str, size: usize, limit: usize) {
    assert!(
        (1..=limit).contains(&size),
        "{layer}: `{name}` is {size}, but must be from 1 to {limit}"
    );
}

/// A filter for each channel.
fn depthwise(channels: usize, taps: usize, bias: bool, device: &Device) -> Conv1d {
    let config = Conv1dConfig::new(channels, channels, taps);
    config.with_groups(channels).with_bias(bias).init(device)
}

/// Biases whose softplus is spread evenly in logarithm over [`TIME_STEPS`].
fn time_step_biases(count: usize, device: &Device) -> Param<Tensor<1>> {
    let steps = widen(uniform(count, TIME_STEPS.map(f64::ln), device)).exp();
    // The inverse of softplus.
    let biases = (steps.exp() - 1).log();
    Param::from_tensor(biases.cast(device.settings().float_dtype))
}

/// The logarithms of rates that are spread evenly over [`HEAD_RATES`].
fn head_log_rates(heads: usize, device: &Device) -> Param<Tensor<1>> {
    Param::from_tensor(uniform(heads, HEAD_RATES, device).log())
}

fn uniform(count: usize, [low, high]: [f64; 2], device: &Device) -> Tensor<1> {
    Tensor::random([count], Distribution::Uniform(low, high), device)
}

/// The negative rates that an `A_log` stands for, in full precision.
fn rates<const D: usize>(logs: &Param<Tensor<D>>) -> Tensor<D> {
    -widen(floats(logs)).exp()
}

/// The SiLU of the causal convolution with the parameters of `conv1d`, and its final state.
#[track_caller]
fn convolve(
    layer: &str,
    conv1d: &Conv1d,
    x: Tensor<2>,
    segments: &Segments,
    initial: Option<Tensor<3>>,
) -> (Tensor<2>, Tensor<3>) {
    let weight = floats(&conv1d.weight).squeeze_dim(1);
    let mut input = CausalConvInput::new(x, weight).with_silu(true);
    if let Some(bias) = &conv1d.bias {
        input = input.with_bias(floats(bias));
    }
    if let Some(initial) = initial {
        input = input.with_initial(initial);
    }
    named_causal_conv1d(layer, input, segments)
}

/// Cuts the last dim of `x` into neighbouring parts of these widths.
fn columns<const D: usize, const N: usize>(x: Tensor<D>, widths: [usize; N]) -> [Tensor<D>; N] {
    let mut end = 0;
    widths.map(|width| {
        end += width;
        x.clone().narrow(D - 1, end - width, width)
    })
}

fn split_heads(x: Tensor<2>, heads: usize) -> Tensor<3> {
    let [rows, width] = x.dims();
    x.reshape([rows, heads, width / heads])
}

fn join_heads(x: Tensor<3>) -> Tensor<2> {
    let [rows, heads, dim] = x.dims();
    x.reshape([rows, heads * dim])
}
