//! The layers of a transformer over packed sequences.

mod attention;
mod cache;
mod checkpointing;
mod decoder;
mod encoder;
mod mlp;
mod rotary;

pub use attention::{PackedAttention, PackedAttentionConfig};
pub use cache::KvCache;
pub use decoder::{Decoder, DecoderBlock, DecoderBlockConfig, DecoderConfig};
pub use encoder::{EncoderBlock, EncoderBlockConfig};
pub use mlp::{GatedMlp, GatedMlpConfig, MlpActivation};
pub use rotary::RotaryConfig;

use burn::module::Param;
use burn::tensor::Tensor;

use super::check_positive;
use super::parameters::{check_type, check_width};

/// Checks a block's input against the weight of its first norm, which an op would blame.
#[track_caller]
fn check_input(layer: &str, x: &Tensor<2>, weight: &Param<Tensor<1>>) {
    let weight = weight.val();
    check_width(layer, x, weight.dims()[0]);
    check_type(layer, x, &weight);
}
