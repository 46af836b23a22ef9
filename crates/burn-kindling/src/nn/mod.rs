//! Layers built from Kindling's ops.
//!
//! These are ordinary Burn modules. Each is built by the config of the same name, goes into a
//! struct that derives `Module`, and saves and loads with Burn's store. The settings live in the
//! config, and only the parameters go into the saved file.
//!
//! | Layer | What it does |
//! |---|---|
//! | [`EmbeddingBag`], [`HashEmbed`] | Turn ids or arbitrary keys into vectors |
//! | [`WindowEncoder`], [`ExpandWindow`] | Mix each row of a packed batch with its neighbours |
//! | [`MinGru`], [`Mamba`], [`Mamba2`], [`GatedDeltaNet`] | Carry a state along each sequence |
//! | [`Decoder`], [`DecoderBlock`], [`EncoderBlock`] | Are a transformer over packed sequences |
//! | [`PackedAttention`], [`KvCache`], [`GatedMlp`] | Are the parts of its blocks |
//! | [`GcnConv`], [`SageConv`], [`GatConv`] | Mix each node of a graph with its neighbours |
//! | [`MixtureOfExperts`] | Sends each row to a few of many feed-forward blocks |
//! | [`SegmentPool`] | Pools each sequence to one row |
//! | [`Maxout`], [`Mish`] | Apply a linear layer and an activation |
//! | [`ScaleBias`], [`PairwiseMerge`] | Scale each channel, or merge two tensors |
//! | [`Unfold`], [`Fold`] | Turn images into patches, and back |
//! | [`FusedDropout`] | Drops values in training, in a way that a captured step can replay |
//!
//! A layer panics on a wrong input just as its ops do, and the message names the layer. The crate's
//! [limits](crate#limits) apply to every `init` and `forward`.
//!
//! # Examples
//!
//! This model gives one vector for each text, from the texts' words as arbitrary integer keys. The
//! first and the last text are the same, so they get the same vector, whatever lies between them.
//!
//! ```
//! use burn::tensor::{Device, Int, Tensor};
//! use burn_kindling::Segments;
//! use burn_kindling::nn::{HashEmbedConfig, Pooling, SegmentPoolConfig, WindowEncoderConfig};
//!
//! let device = Device::flex();
//! let embed = HashEmbedConfig::new(1000, 8).init(&device);
//! let encode = WindowEncoderConfig::new(8).with_depth(2).init(&device);
//! let pool = SegmentPoolConfig::new(vec![Pooling::Mean, Pooling::Max]).init(&device);
//!
//! let texts = Segments::from_lengths(&[2, 1, 2], &device)?;
//! let words = Tensor::<2, Int>::from_ints([[17], [4], [90210], [17], [4]], &device);
//! let vectors = pool.forward(encode.forward(embed.forward(words), &texts), &texts);
//!
//! assert_eq!(vectors.dims(), [3, 16]);
//! let text = |index| vectors.clone().narrow(0, index, 1);
//! assert!(text(0).all_close(text(2), None, Some(1e-5)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod dropout;
mod embedding_bag;
mod expand_window;
mod experts;
mod graph;
mod hash_embed;
mod maxout;
mod min_gru;
mod mish;
mod pairwise_merge;
mod parameters;
mod patches;
mod recurrent;
mod scale_bias;
mod segment_pool;
mod transformer;
mod window_encoder;

#[doc(no_inline)]
pub use crate::{Activation, BagMode, Pooling};
pub use dropout::{FusedDropout, FusedDropoutConfig};
pub use embedding_bag::{EmbeddingBag, EmbeddingBagConfig};
pub use expand_window::{ExpandWindow, ExpandWindowConfig};
pub use experts::{MixtureOfExperts, MixtureOfExpertsConfig};
pub use graph::{GatConv, GatConvConfig, GcnConv, GcnConvConfig, SageConv, SageConvConfig};
pub use hash_embed::{HashEmbed, HashEmbedConfig};
pub use maxout::{Maxout, MaxoutConfig};
pub use min_gru::{MinGru, MinGruConfig};
pub use mish::{Mish, MishConfig};
pub use pairwise_merge::{PairwiseMerge, PairwiseMergeConfig};
pub use patches::{Fold, FoldConfig, Unfold, UnfoldConfig};
pub use recurrent::{
    GatedDeltaNet, GatedDeltaNetConfig, GatedDeltaNetState, Mamba, Mamba2, Mamba2Config,
    Mamba2State, MambaConfig, MambaState, MixerState,
};
pub use scale_bias::{ScaleBias, ScaleBiasConfig};
pub use segment_pool::{SegmentPool, SegmentPoolConfig};
pub use transformer::{
    Decoder, DecoderBlock, DecoderBlockConfig, DecoderConfig, EncoderBlock, EncoderBlockConfig,
    GatedMlp, GatedMlpConfig, KvCache, MlpActivation, PackedAttention, PackedAttentionConfig,
    RotaryConfig,
};
pub use window_encoder::{WindowBlock, WindowEncoder, WindowEncoderConfig};

use burn::module::DisplaySettings;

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

/// Prints a layer's settings on one line, as Burn's own layers do.
fn on_one_line() -> Option<DisplaySettings> {
    DisplaySettings::new()
        .with_new_line_after_attribute(false)
        .optional()
}

#[track_caller]
fn check_nonzero(layer: &str, setting: &str, size: usize) {
    assert!(size > 0, "{layer}: `{setting}` must be at least 1, not 0");
}

#[track_caller]
fn check_positive(layer: &str, setting: &str, value: f64) {
    assert!(
        value > 0.0 && value.is_finite(),
        "{layer}: `{setting}` must be finite and above 0, not {value}"
    );
}
