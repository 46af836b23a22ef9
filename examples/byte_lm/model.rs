//! An embedding, blocks of a mixer and a gated MLP, and a linear head.

use std::iter;

use anyhow::{Result, ensure};
use burn::nn::{Linear, LinearConfig, RmsNorm, RmsNormConfig};
use burn::prelude::*;
use burn::tensor::DType;
use burn_kindling::nn::{
    EmbeddingBag, EmbeddingBagConfig, FusedDropout, FusedDropoutConfig, GatedMlp, GatedMlpConfig,
};
use burn_kindling::{BagMode, Ids, Segments, add_rms_norm, rms_norm};
use clap::Args;
use kindling_support::training::language::LanguageModel;
use kindling_support::training::{Recipe, positive, up_to};
use serde::Serialize;

use super::mixers::Mixer;
use super::text::VOCABULARY;

const MLP_EXPANSION: usize = 2;
const WIDEST_HEAD: usize = 128;

#[derive(Args, Serialize)]
pub struct Sizes {
    /// The width of each row
    #[arg(long, default_value_t = 256, value_parser = up_to(4096))]
    pub width: usize,

    /// The number of blocks
    #[arg(long, default_value_t = 4, value_parser = up_to(128))]
    pub depth: usize,

    /// A head is as wide as --width divided by this; mamba and gru have no heads
    #[arg(long, default_value_t = 4, value_parser = positive())]
    pub heads: usize,

    /// A longer document is cut into pieces of this many bytes
    #[arg(long, value_name = "BYTES", default_value_t = 512, value_parser = positive())]
    pub context: usize,
}

impl Sizes {
    pub fn head_dim(&self) -> usize {
        self.width / self.heads
    }

    /// One rule for all the mixers, so that any of them can be compared at these sizes.
    pub fn check(&self) -> Result<()> {
        let Self { width, heads, .. } = *self;
        ensure!(
            width.is_multiple_of(2 * heads) && self.head_dim() <= WIDEST_HEAD,
            "--width ({width}) divided by --heads ({heads}) must be an even number up to {WIDEST_HEAD}"
        );
        Ok(())
    }
}

#[derive(Module, Debug)]
pub struct ByteModel<M> {
    embed: EmbeddingBag,
    norm: RmsNorm,
    blocks: Vec<Block<M>>,
    dropout: FusedDropout,
    head: Linear,
    /// The type of the activations.
    #[module(skip)]
    dtype: DType,
}

/// A block normalizes before each of its two layers, as Llama's does. It holds each norm with the
/// layer before it, since one op adds that layer's result to the residual and normalizes the sum.
#[derive(Module, Debug)]
struct Block<M> {
    mixer: M,
    after_mixer: RmsNorm,
    mlp: GatedMlp,
    after_mlp: RmsNorm,
}

impl<M: Mixer> ByteModel<M> {
    pub fn new(sizes: &Sizes, recipe: &Recipe, device: &Device) -> Self {
        let width = sizes.width;
        let norm = || RmsNormConfig::new(width).init(device);
        let block = || Block {
            mixer: M::new(sizes, device),
            after_mixer: norm(),
            mlp: GatedMlpConfig::new(width, MLP_EXPANSION * width).init(device),
            after_mlp: norm(),
        };
        let embed = EmbeddingBagConfig::new(VOCABULARY, width).with_mode(BagMode::Sum);
        let head = LinearConfig::new(width, VOCABULARY).with_bias(false);
        Self {
            embed: embed.init(device),
            norm: norm(),
            blocks: iter::repeat_with(block).take(sizes.depth).collect(),
            dropout: FusedDropoutConfig::new(recipe.dropout).init(),
            head: head.init(device),
            dtype: recipe.precision.dtype(),
        }
    }

    /// `mix` gets each block's number, its mixer and that mixer's input.
    fn rows(
        &self,
        tokens: &Ids,
        mut mix: impl FnMut(usize, &M, Tensor<2>) -> Tensor<2>,
    ) -> Tensor<2> {
        let add = |update, residual, norm: &RmsNorm| {
            let update = self.dropout.forward(update);
            add_rms_norm(update, residual, norm.gamma.val(), norm.epsilon)
        };
        let mut residual = self.embed.forward_as(tokens, 1, self.dtype);
        let mut x = rms_norm(residual.clone(), self.norm.gamma.val(), self.norm.epsilon);
        for (number, block) in self.blocks.iter().enumerate() {
            (x, residual) = add(mix(number, &block.mixer, x), residual, &block.after_mixer);
            (x, residual) = add(block.mlp.forward(x), residual, &block.after_mlp);
        }
        x
    }
}

impl<M: Mixer> LanguageModel for ByteModel<M> {
    /// That of each block's mixer.
    type State = Vec<Option<M::State>>;

    fn head(&self) -> Tensor<2> {
        self.head.weight.val()
    }

    fn forward(&self, tokens: &Ids, segments: &Segments) -> Tensor<2> {
        self.rows(tokens, |_, mixer, x| mixer.mix(x, segments))
    }

    fn start(&self) -> Self::State {
        self.blocks.iter().map(|_| None).collect()
    }

    fn forward_after(&self, tokens: &Ids, states: &mut Self::State) -> Tensor<2> {
        let sequence = Segments::single(tokens.len(), &tokens.device());
        self.rows(tokens, |number, mixer, x| {
            let (y, state) = mixer.mix_after(x, &sequence, states[number].take());
            states[number] = Some(state);
            y
        })
    }
}
