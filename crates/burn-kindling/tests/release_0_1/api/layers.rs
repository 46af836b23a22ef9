//! `burn_kindling::nn` and `burn_kindling::optim`.

use std::fmt::{Debug, Display};

use burn::config::Config;
use burn::module::{Module, Param};
use burn::nn::{BatchNorm, Initializer, Linear};
use burn::optim::{AdamWState, ModuleOptimizer, Optimizer};
use burn::tensor::{Device, Int, Tensor};
use burn_kindling::nn::*;
use burn_kindling::optim::{FusedAdamW, FusedAdamWConfig};
use burn_kindling::{Bags, BinaryOp, Ids, PatchOptions, Segments};

type Matrix = Tensor<2>;

configs! {
    EmbeddingBagConfig(rows: usize, width: usize) {
        with_mode(mode: BagMode), with_initializer(initializer: Initializer),
    }
    ExpandWindowConfig(window: usize) {}
    FoldConfig(size: [usize; 2], options: PatchOptions) {}
    FusedAdamWConfig() {
        with_beta_1(beta_1: f32), with_beta_2(beta_2: f32),
        with_epsilon(epsilon: f32), with_weight_decay(weight_decay: f32),
    }
    HashEmbedConfig(rows: usize, width: usize) {
        with_hashes(hashes: usize), with_seed(seed: u32),
        with_initializer(initializer: Initializer),
    }
    MaxoutConfig(d_input: usize, d_output: usize) { with_pieces(pieces: usize) }
    MinGruConfig(d_input: usize, d_hidden: usize) {}
    MishConfig(d_input: usize, d_output: usize) { with_threshold(threshold: f64) }
    PairwiseMergeConfig(pairwise: BinaryOp) {
        with_then(then: Option<BinaryOp>), with_scalar(scalar: f64),
    }
    ScaleBiasConfig(channels: usize) { with_dim(dim: isize), with_bias(bias: bool) }
    SegmentPoolConfig(poolings: Vec<Pooling>) {
        with_attention_width(attention_width: Option<usize>),
    }
    UnfoldConfig(options: PatchOptions) {}
    WindowEncoderConfig(width: usize) {
        with_depth(depth: usize), with_window(window: usize),
        with_activation(activation: Activation), with_dropout(dropout: f64),
    }
}

items! {
    EmbeddingBagConfig::init => fn(&EmbeddingBagConfig, &Device) -> EmbeddingBag;
    EmbeddingBag::forward => fn(&EmbeddingBag, &Ids, Bags<'static>) -> Matrix;
    EmbeddingBag::forward_weighted => fn(&EmbeddingBag, &Ids, Tensor<1>, usize) -> Matrix;
    EmbeddingBag::rows => fn(&EmbeddingBag) -> usize;
    ExpandWindowConfig::init => fn(&ExpandWindowConfig) -> ExpandWindow;
    ExpandWindow::forward => fn(&ExpandWindow, Matrix, &Segments) -> Matrix;
    FoldConfig::init => fn(&FoldConfig) -> Fold;
    Fold::forward => fn(&Fold, Tensor<3>) -> Tensor<4>;
    HashEmbedConfig::init => fn(&HashEmbedConfig, &Device) -> HashEmbed;
    HashEmbed::forward => fn(&HashEmbed, Tensor<2, Int>) -> Matrix;
    HashEmbed::rows_of => fn(&HashEmbed, Tensor<2, Int>) -> Tensor<3, Int>;
    MaxoutConfig::init => fn(&MaxoutConfig, &Device) -> Maxout;
    Maxout::forward::<2> => fn(&Maxout, Matrix) -> Matrix;
    MinGruConfig::init => fn(&MinGruConfig, &Device) -> MinGru;
    MinGru::forward => fn(&MinGru, Tensor<3>, Option<Matrix>) -> Tensor<3>;
    MinGru::forward_packed => fn(&MinGru, Matrix, &Segments, Option<Matrix>) -> Matrix;
    MinGru::step => fn(&MinGru, Matrix, Option<Matrix>) -> Matrix;
    MishConfig::init => fn(&MishConfig, &Device) -> Mish;
    Mish::forward::<2> => fn(&Mish, Matrix) -> Matrix;
    PairwiseMergeConfig::init => fn(&PairwiseMergeConfig) -> PairwiseMerge;
    PairwiseMerge::forward::<2> => fn(&PairwiseMerge, Matrix, Matrix) -> Matrix;
    ScaleBiasConfig::init => fn(&ScaleBiasConfig, &Device) -> ScaleBias;
    ScaleBias::from_batch_norm => fn(&BatchNorm) -> ScaleBias;
    ScaleBias::forward::<2> => fn(&ScaleBias, Matrix) -> Matrix;
    SegmentPoolConfig::init => fn(&SegmentPoolConfig, &Device) -> SegmentPool;
    SegmentPool::forward => fn(&SegmentPool, Matrix, &Segments) -> Matrix;
    UnfoldConfig::init => fn(&UnfoldConfig) -> Unfold;
    Unfold::forward => fn(&Unfold, Tensor<4>) -> Tensor<3>;
    WindowEncoderConfig::init => fn(&WindowEncoderConfig, &Device) -> WindowEncoder;
    WindowEncoder::forward => fn(&WindowEncoder, Matrix, &Segments) -> Matrix;

    FusedAdamWConfig::init => fn(&FusedAdamWConfig) -> ModuleOptimizer;
    FusedAdamWConfig::build => fn(&FusedAdamWConfig) -> FusedAdamW;
    |same| same => fn(<FusedAdamW as Optimizer>::State<2>) -> AdamWState<2>;
}

fields! {
    EmbeddingBag { weight: Param<Matrix> }
    HashEmbed { weight: Param<Matrix> }
    Maxout { linear: Linear }
    MinGru { update: Linear, candidate: Linear }
    Mish { linear: Linear }
    ScaleBias { weight: Param<Tensor<1>>, bias: Option<Param<Tensor<1>>> }
    SegmentPool { attention: Option<Linear> }
    WindowBlock { linear: Linear }
    WindowEncoder { blocks: Vec<WindowBlock> }
}

implements! {
    [Clone + Debug + Display + Module]
        EmbeddingBag, ExpandWindow, Fold, HashEmbed, Maxout, MinGru, Mish, PairwiseMerge, ScaleBias,
        SegmentPool, Unfold, WindowBlock, WindowEncoder;
    [Clone + Debug + Optimizer] FusedAdamW;
}
