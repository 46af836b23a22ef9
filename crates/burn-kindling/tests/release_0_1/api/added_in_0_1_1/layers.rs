//! `burn_kindling::nn`.

use std::fmt::{Debug, Display};

use burn::config::Config;
use burn::module::{Module, Param};
use burn::nn::conv::Conv1d;
use burn::nn::{Linear, RmsNorm};
use burn::tensor::{DType, Device, Int, Tensor};
use burn_kindling::nn::*;
use burn_kindling::{Bags, Graph, Ids, Segments};

use super::{Heads, Matrix, Vector};

type Mixer<Layer, State> = fn(&Layer, Matrix, &Segments, Option<State>) -> (Matrix, State);

configs! {
    DecoderBlockConfig(attention: PackedAttentionConfig, mlp: GatedMlpConfig) {
        with_epsilon(epsilon: f64),
    }
    DecoderConfig(block: DecoderBlockConfig, depth: usize) {}
    EmbeddingBagConfig(rows: usize, width: usize) { with_padding_id(padding_id: Option<usize>) }
    EncoderBlockConfig(attention: PackedAttentionConfig, d_hidden: usize) {
        with_activation(activation: MlpActivation), with_norm_first(norm_first: bool),
        with_epsilon(epsilon: f64), with_dropout(dropout: f64),
    }
    FusedDropoutConfig(probability: f64) {}
    GatConvConfig(d_input: usize, head_dim: usize) {
        with_heads(heads: usize), with_concat(concat: bool),
        with_negative_slope(negative_slope: f64), with_dropout(dropout: f64),
        with_self_loops(self_loops: bool), with_bias(bias: bool),
    }
    GatedDeltaNetConfig(d_model: usize, heads: usize) {
        with_key_heads(key_heads: Option<usize>), with_key_dim(key_dim: usize),
        with_value_dim(value_dim: usize), with_d_conv(d_conv: usize), with_epsilon(epsilon: f64),
    }
    GatedMlpConfig(d_model: usize, d_hidden: usize) {
        with_activation(activation: MlpActivation), with_bias(bias: bool),
    }
    GcnConvConfig(d_input: usize, d_output: usize) {
        with_self_loops(self_loops: bool), with_bias(bias: bool),
    }
    Mamba2Config(d_model: usize) {
        with_d_state(d_state: usize), with_d_conv(d_conv: usize), with_expand(expand: usize),
        with_head_dim(head_dim: usize), with_groups(groups: usize), with_bias(bias: bool),
        with_conv_bias(conv_bias: bool), with_epsilon(epsilon: f64),
    }
    MambaConfig(d_model: usize) {
        with_d_state(d_state: usize), with_d_conv(d_conv: usize), with_expand(expand: usize),
        with_dt_rank(dt_rank: Option<usize>), with_bias(bias: bool),
        with_conv_bias(conv_bias: bool),
    }
    MixtureOfExpertsConfig(d_model: usize, d_hidden: usize, experts: usize) {
        with_chosen(chosen: usize), with_renormalize(renormalize: bool),
    }
    PackedAttentionConfig(d_model: usize, heads: usize) {
        with_key_heads(key_heads: Option<usize>), with_head_dim(head_dim: Option<usize>),
        with_rotary(rotary: Option<RotaryConfig>), with_window(window: Option<[usize; 2]>),
        with_scale(scale: Option<f64>), with_softcap(softcap: Option<f64>),
        with_causal(causal: bool), with_bias(bias: bool), with_dropout(dropout: f64),
    }
    RotaryConfig(base: f64) {
        with_dims(dims: Option<usize>), with_frequencies(frequencies: Option<Vec<f64>>),
        with_interleaved(interleaved: bool),
    }
    SageConvConfig(d_input: usize, d_output: usize) {
        with_d_target(d_target: Option<usize>), with_pooling(pooling: Pooling),
        with_bias(bias: bool),
    }
}

items! {
    EmbeddingBag::forward_as => fn(&EmbeddingBag, &Ids, Bags<'static>, DType) -> Matrix;
    EmbeddingBag::forward_weighted_as => fn(&EmbeddingBag, &Ids, Vector, usize, DType) -> Matrix;
    HashEmbed::forward_as => fn(&HashEmbed, Tensor<2, Int>, DType) -> Matrix;
    FusedDropoutConfig::init => fn(&FusedDropoutConfig) -> FusedDropout;
    FusedDropout::forward::<2> => fn(&FusedDropout, Matrix) -> Matrix;

    DecoderConfig::init => fn(&DecoderConfig, &Device) -> Decoder;
    Decoder::forward => fn(&Decoder, Matrix, &Segments) -> Matrix;
    Decoder::forward_cached => fn(&Decoder, Matrix, &mut KvCache) -> Matrix;
    DecoderBlockConfig::init => fn(&DecoderBlockConfig, &Device) -> DecoderBlock;
    DecoderBlock::forward => fn(&DecoderBlock, Matrix, &Segments) -> Matrix;
    DecoderBlock::forward_cached => fn(&DecoderBlock, Matrix, &mut KvCache) -> Matrix;
    EncoderBlockConfig::init => fn(&EncoderBlockConfig, &Device) -> EncoderBlock;
    EncoderBlock::forward => fn(&EncoderBlock, Matrix, &Segments) -> Matrix;
    GatedMlpConfig::init => fn(&GatedMlpConfig, &Device) -> GatedMlp;
    GatedMlp::forward::<2> => fn(&GatedMlp, Matrix) -> Matrix;
    PackedAttentionConfig::init => fn(&PackedAttentionConfig, &Device) -> PackedAttention;
    PackedAttention::forward => fn(&PackedAttention, Matrix, &Segments) -> Matrix;
    PackedAttention::forward_cached => fn(&PackedAttention, Matrix, &mut KvCache) -> Matrix;
    PackedAttention::forward_cross
        => fn(&PackedAttention, Matrix, &Segments, Matrix, &Segments) -> Matrix;
    KvCache::new => fn(usize) -> KvCache;
    KvCache::lengths => fn(&KvCache) -> &[usize];
    KvCache::advance => fn(&mut KvCache, &Segments);

    MambaConfig::init => fn(&MambaConfig, &Device) -> Mamba;
    Mamba::forward => Mixer<Mamba, MambaState>;
    Mamba2Config::init => fn(&Mamba2Config, &Device) -> Mamba2;
    Mamba2::forward => Mixer<Mamba2, Mamba2State>;
    GatedDeltaNetConfig::init => fn(&GatedDeltaNetConfig, &Device) -> GatedDeltaNet;
    GatedDeltaNet::forward => Mixer<GatedDeltaNet, GatedDeltaNetState>;
    MixerState::new => fn(Tensor<3>, Tensor<3>) -> MambaState;
    MixerState::new => fn(Tensor<3>, Tensor<4>) -> Mamba2State;
    MixerState::new => fn(Tensor<3>, Tensor<4>) -> GatedDeltaNetState;

    GatConvConfig::init => fn(&GatConvConfig, &Device) -> GatConv;
    GatConv::forward => fn(&GatConv, Matrix, &Graph) -> Matrix;
    GatConv::forward_projected => fn(&GatConv, Matrix, &Graph) -> Matrix;
    GcnConvConfig::init => fn(&GcnConvConfig, &Device) -> GcnConv;
    GcnConv::forward => fn(&GcnConv, Matrix, &Graph) -> Matrix;
    GcnConv::forward_projected => fn(&GcnConv, Matrix, &Graph) -> Matrix;
    SageConvConfig::init => fn(&SageConvConfig, &Device) -> SageConv;
    SageConv::forward => fn(&SageConv, Matrix, &Graph) -> Matrix;
    SageConv::forward_bipartite => fn(&SageConv, Matrix, Matrix, &Graph) -> Matrix;
    MixtureOfExpertsConfig::init => fn(&MixtureOfExpertsConfig, &Device) -> MixtureOfExperts;
    MixtureOfExperts::forward => fn(&MixtureOfExperts, Matrix) -> Matrix;
    MixtureOfExperts::forward_with_balance => fn(&MixtureOfExperts, Matrix) -> (Matrix, Vector);
}

fields! {
    Decoder { blocks: Vec<DecoderBlock>, norm: RmsNorm }
    DecoderBlock {
        attention_norm: RmsNorm, attention: PackedAttention, mlp_norm: RmsNorm, mlp: GatedMlp,
    }
    EncoderBlock { attention: PackedAttention, up: Linear, down: Linear }
    GatConv {
        lin: Linear, att_src: Param<Heads>, att_dst: Param<Heads>, bias: Option<Param<Vector>>,
    }
    GatedDeltaNet {
        in_proj_qkvz: Linear, in_proj_ba: Linear, conv1d: Conv1d, dt_bias: Param<Vector>,
        A_log: Param<Vector>, norm: RmsNorm, out_proj: Linear,
    }
    GatedMlp { gate: Linear, up: Linear, down: Linear }
    GcnConv { lin: Linear, bias: Option<Param<Vector>> }
    Mamba {
        in_proj: Linear, conv1d: Conv1d, x_proj: Linear, dt_proj: Linear, A_log: Param<Matrix>,
        D: Param<Vector>, out_proj: Linear,
    }
    Mamba2 {
        in_proj: Linear, conv1d: Conv1d, dt_bias: Param<Vector>, A_log: Param<Vector>,
        D: Param<Vector>, norm: RmsNorm, out_proj: Linear,
    }
    MixerState<4> { conv: Tensor<3>, scan: Tensor<4> }
    MixtureOfExperts { router: Linear, gate_up: Param<Tensor<3>>, down: Param<Tensor<3>> }
    PackedAttention { query: Linear, key: Linear, value: Linear, output: Linear }
    SageConv { lin_l: Linear, lin_r: Linear }
}

implements! {
    [Clone + Debug + Display + Module]
        Decoder, DecoderBlock, EncoderBlock, FusedDropout, GatConv, GatedDeltaNet, GatedMlp,
        GcnConv, Mamba, Mamba2, MixtureOfExperts, PackedAttention, SageConv;
    [Clone + Debug] KvCache, MixerState<4>;
}
