//! An embedding, residual `MinGru` blocks and a linear layer.

use burn::module::Param;
use burn::nn::{Embedding, EmbeddingConfig, LayerNorm, LayerNormConfig, Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::DType;
use burn_kindling::nn::{FusedDropout, FusedDropoutConfig, MinGru, MinGruConfig};
use burn_kindling::{Segments, SegmentsError, layer_norm, linear, mish, segment_last};
use kindling_support::training::{FromPacked, Network};

/// That of Burn's `LayerNorm`.
const EPSILON: f64 = 1e-5;

/// A token with one id: its number in the alphabet.
pub type Symbol = [u32; 1];

#[derive(Config, Debug)]
pub struct CharModelConfig {
    symbols: usize,
    width: usize,
    depth: usize,
    /// For how many steps the slowest channels remember before any training.
    memory: usize,
    /// Whether to predict only at the end of each sequence.
    #[config(default = false)]
    last_only: bool,
}

#[derive(Module, Debug)]
pub struct CharModel {
    embed: Embedding,
    blocks: Vec<Block>,
    head: Linear,
    last_only: bool,
    /// The type of the activations.
    #[module(skip)]
    dtype: DType,
}

/// All that a [`CharModel`] keeps of the symbols so far: each block's state.
pub struct State(Vec<Option<Tensor<2>>>);

impl Network for CharModel {
    type Config = CharModelConfig;
    type Token = Symbol;
    /// The symbols of all the sequences in one column, and where each sequence lies in it.
    type Input = (Tensor<2, Int>, Segments);

    /// Smoothing would teach the model to scatter random characters through its samples.
    const LABEL_SMOOTHING: Option<f32> = None;

    const FROM_PACKED: Option<FromPacked<Self::Input>> =
        Some(|symbols, segments| (symbols, segments));

    fn new(config: &CharModelConfig, dropout: f64, device: &Device) -> Self {
        let block = |_| Block::new(config, dropout, device);
        Self {
            embed: EmbeddingConfig::new(config.symbols, config.width).init(device),
            blocks: (0..config.depth).map(block).collect(),
            head: LinearConfig::new(config.width, config.symbols).init(device),
            last_only: config.last_only,
            dtype: DType::F32,
        }
    }

    fn in_precision(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    fn upload(sequences: &[&[Symbol]], device: &Device) -> Result<Self::Input, SegmentsError> {
        let lengths = Vec::from_iter(sequences.iter().map(|symbols| symbols.len()));
        let segments = Segments::from_lengths(&lengths, device)?;
        let symbols = TensorData::new(sequences.concat().into_flattened(), [segments.rows(), 1]);
        Ok((Tensor::from_data(symbols, device), segments))
    }

    fn forward(&self, (symbols, segments): Self::Input) -> Tensor<2> {
        let mut x = self.embedded(symbols);
        for block in &self.blocks {
            x = block.forward(x, &segments);
        }
        if self.last_only {
            x = segment_last(x, &segments);
        }
        project(&self.head, x)
    }

    fn predictions_for(&self, tokens: usize) -> usize {
        if self.last_only { 1 } else { tokens }
    }
}

impl CharModel {
    /// The state before any symbol.
    pub fn start(&self) -> State {
        State(vec![None; self.blocks.len()])
    }

    /// Takes one symbol into `state`, and gives the logits of the next.
    pub fn step(&self, symbol: u32, state: &mut State, device: &Device) -> Tensor<1> {
        let ids = Tensor::from_data([[symbol.cast_signed()]], device);
        let mut x = self.embedded(ids);
        for (block, state) in self.blocks.iter().zip(&mut state.0) {
            x = block.step(x, state);
        }
        project(&self.head, x).squeeze_dim(0)
    }

    fn embedded(&self, symbols: Tensor<2, Int>) -> Tensor<2> {
        self.embed.forward(symbols).squeeze_dim(1).cast(self.dtype)
    }
}

#[derive(Module, Debug)]
struct Block {
    norm: LayerNorm,
    gru: MinGru,
    mix: Linear,
    dropout: FusedDropout,
}

impl Block {
    fn new(config: &CharModelConfig, dropout: f64, device: &Device) -> Self {
        let width = config.width;
        let mut gru = MinGruConfig::new(width, width).init(device);
        gru.update.bias = Some(Param::from_tensor(update_biases(config, device)));
        Self {
            norm: LayerNormConfig::new(width).init(device),
            gru,
            mix: LinearConfig::new(width, width).init(device),
            dropout: FusedDropoutConfig::new(dropout).init(),
        }
    }

    fn forward(&self, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
        let input = self.normalized(x.clone());
        x + self.read_out(self.gru.forward_packed(input, segments, None))
    }

    fn step(&self, x: Tensor<2>, state: &mut Option<Tensor<2>>) -> Tensor<2> {
        let next = self.gru.step(self.normalized(x.clone()), state.take());
        *state = Some(next.clone());
        x + self.read_out(next)
    }

    fn normalized(&self, x: Tensor<2>) -> Tensor<2> {
        let (gamma, beta) = (
            self.norm.gamma.val(),
            self.norm.beta.as_ref().map(Param::val),
        );
        layer_norm(x, gamma, beta, EPSILON)
    }

    fn read_out(&self, states: Tensor<2>) -> Tensor<2> {
        self.dropout.forward(project(&self.mix, mish(states)))
    }
}

/// A channel with bias `-ln(t)` remembers for about `t` steps; these spread `t` from 1 to `memory`.
/// With biases near zero, every step would halve the state, and no gradient would reach far back.
fn update_biases(config: &CharModelConfig, device: &Device) -> Tensor<1> {
    let spacing = (config.memory as f32).ln() / config.width as f32;
    let biases = (1..=config.width).map(|channel| -spacing * channel as f32);
    Tensor::from_data(Vec::from_iter(biases).as_slice(), device)
}

/// `layer.forward(x)`, for an `x` of any precision.
fn project(layer: &Linear, x: Tensor<2>) -> Tensor<2> {
    linear(x, layer.weight.val(), layer.bias.as_ref().map(Param::val))
}
