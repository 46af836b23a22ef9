//! Layers built on Kindling's ops. Each has a `Config`, and saves and loads like Burn's own.

mod embedding_bag;
mod expand_window;
mod hash_embed;
mod maxout;
mod min_gru;
mod mish;
mod pairwise_merge;
mod patches;
mod scale_bias;
mod segment_pool;
mod window_encoder;

pub use crate::{Activation, BagMode, Pooling};
pub use embedding_bag::{EmbeddingBag, EmbeddingBagConfig};
pub use expand_window::{ExpandWindow, ExpandWindowConfig};
pub use hash_embed::{HashEmbed, HashEmbedConfig};
pub use maxout::{Maxout, MaxoutConfig};
pub use min_gru::{MinGru, MinGruConfig};
pub use mish::{Mish, MishConfig};
pub use pairwise_merge::{PairwiseMerge, PairwiseMergeConfig};
pub use patches::{Fold, FoldConfig, Unfold, UnfoldConfig};
pub use scale_bias::{ScaleBias, ScaleBiasConfig};
pub use segment_pool::{SegmentPool, SegmentPoolConfig};
pub use window_encoder::{WindowBlock, WindowEncoder, WindowEncoderConfig};

use burn::module::{DisplaySettings, Param};
use burn::nn::Linear;
use burn::tensor::{DType, Tensor};

use crate::{bias, tall_linear};

/// What `#[derive(Config)]` would add. That writes an infinite number as `null` and cannot read it
/// back, so configs that may hold one derive their serde traits themselves.
macro_rules! impl_config {
    ($config:ty) => {
        impl burn::config::Config for $config {}

        impl std::fmt::Display for $config {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&burn::config::config_to_json(self))
            }
        }
    };
}
use impl_config;

fn is_quantized(weight: &Tensor<2>) -> bool {
    matches!(weight.dtype(), DType::QFloat(_))
}

/// The value of `parameter` as floats, since no op here takes quantized tensors.
fn floats<const D: usize>(parameter: &Param<Tensor<D>>) -> Tensor<D> {
    parameter.val().dequantize()
}

#[track_caller]
fn check_width<const D: usize>(layer: &str, x: &Tensor<D>, needed: usize) {
    let found = x.dims()[D - 1];
    assert!(
        found == needed,
        "{layer}: `x` has width {found}, but {needed} is needed"
    );
}

/// What `linear.forward` gives, with gradients that suit very many rows.
#[track_caller]
fn project<const D: usize>(layer: &str, linear: &Linear, x: Tensor<D>) -> Tensor<D> {
    let weight = linear.weight.val();
    check_width(layer, &x, weight.dims()[0]);
    if is_quantized(&weight) {
        return linear.forward(x);
    }
    let product = tall_linear(x, weight);
    match &linear.bias {
        Some(added) => bias(product, floats(added), -1),
        None => product,
    }
}

/// Prints a layer's settings on one line, as Burn's own layers do.
fn on_one_line() -> Option<DisplaySettings> {
    DisplaySettings::new()
        .with_new_line_after_attribute(false)
        .optional()
}
