//! The blocks of a decoder-only language model, and their stack.

use burn::config::Config;
use burn::module::Module;
use burn::nn::{RmsNorm, RmsNormConfig};
use burn::tensor::{Device, Tensor};

use super::attention::Context;
use super::checkpointing::Checkpointing;
use super::{
    GatedMlp, GatedMlpConfig, KvCache, PackedAttention, PackedAttentionConfig, check_input,
    check_positive,
};
use crate::Segments;
use crate::check::memory;
use crate::nn::parameters::floats;
use crate::norm::{named_add_rms_norm, named_rms_norm};

const BLOCK: &str = "DecoderBlock";
const STACK: &str = "Decoder";
/// Roughly what a block takes on the host before its parameters are allocated.
const BLOCK_BYTES: usize = 16 << 10;

/// Configuration of a [`DecoderBlock`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct DecoderBlockConfig {
    /// The attention, which must be causal.
    pub attention: PackedAttentionConfig,
    /// The MLP, which must be as wide as the attention.
    pub mlp: GatedMlpConfig,
    /// What the norms add to the mean of the squares.
    #[config(default = 1e-5)]
    pub epsilon: f64,
}

impl DecoderBlockConfig {
    /// Builds the block. [`DecoderBlock`] has an example.
    ///
    /// # Panics
    ///
    /// Panics if the attention is not causal, if the two `d_model` differ, or if `epsilon` is not
    /// above 0. It also panics where the `init` of either config would.
    #[track_caller]
    pub fn init(&self, device: &Device) -> DecoderBlock {
        self.named_init(BLOCK, 1, device)
    }

    #[track_caller]
    fn named_init(&self, layer: &str, copies: usize, device: &Device) -> DecoderBlock {
        let (width, of_mlp) = (self.attention.d_model, self.mlp.d_model);
        assert!(
            self.attention.causal,
            "{layer}: the attention must be `causal`, or each row would see the ones that it predicts"
        );
        assert!(
            width == of_mlp,
            "{layer}: `d_model` is {width} in the attention, but {of_mlp} in the MLP"
        );
        DecoderBlock {
            attention: self.attention.named_init(layer, copies, device),
            mlp: self.mlp.named_init(layer, copies, device),
            attention_norm: self.norm(layer, device),
            mlp_norm: self.norm(layer, device),
        }
    }

    #[track_caller]
    fn norm(&self, layer: &str, device: &Device) -> RmsNorm {
        check_positive(layer, "epsilon", self.epsilon);
        let config = RmsNormConfig::new(self.attention.d_model);
        config.with_epsilon(self.epsilon).init(device)
    }
}

/// A block of a decoder-only transformer, as Llama has them.
///
/// It computes `h = x + attention(attention_norm(x))`, and then `h + mlp(mlp_norm(h))`. The
/// parameters may stay f32 beside an f16 or bf16 input.
///
/// # Examples
///
/// ```
/// use burn::tensor::{Distribution, Tensor};
/// use burn_kindling::Segments;
/// use burn_kindling::nn::{DecoderBlockConfig, GatedMlpConfig, PackedAttentionConfig};
///
/// # let device = burn::tensor::Device::flex();
/// let attention = PackedAttentionConfig::new(8, 2).with_causal(true);
/// let block = DecoderBlockConfig::new(attention, GatedMlpConfig::new(8, 24)).init(&device);
/// let x = Tensor::<2>::random([5, 8], Distribution::Default, &device);
/// let together = block.forward(x.clone(), &Segments::from_lengths(&[2, 3], &device)?);
///
/// // The second sequence gives the same result without the first before it.
/// let alone = block.forward(x.narrow(0, 2, 3), &Segments::single(3, &device));
/// assert!(alone.all_close(together.narrow(0, 2, 3), None, Some(1e-5)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Module, Debug)]
#[non_exhaustive]
pub struct DecoderBlock {
    /// The norm before the attention.
    pub attention_norm: RmsNorm,
    /// The attention.
    pub attention: PackedAttention,
    /// The norm before the MLP.
    pub mlp_norm: RmsNorm,
    /// The MLP.
    pub mlp: GatedMlp,
}

impl DecoderBlock {
    /// Maps `x`, of shape `[rows, d_model]`, to a tensor of the same shape.
    ///
    /// # Panics
    ///
    /// Panics in the same cases as [`PackedAttention::forward`].
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
        let stream = Stream::new(BLOCK, x, &self.attention_norm);
        self.update(BLOCK, stream, &mut Context::Packed(segments))
            .sum()
    }

    /// As [`Self::forward`], for the new rows of a step of generation.
    ///
    /// # Panics
    ///
    /// Panics in the same cases as [`PackedAttention::forward_cached`].
    #[track_caller]
    pub fn forward_cached(&self, x: Tensor<2>, cache: &mut KvCache) -> Tensor<2> {
        let stream = Stream::new(BLOCK, x, &self.attention_norm);
        self.update(BLOCK, stream, &mut Context::Cached(cache))
            .sum()
    }

    #[track_caller]
    fn update(&self, layer: &str, stream: Stream, context: &mut Context) -> Stream {
        let (normed, residual) = stream.normalize_checkpointed(layer, &self.attention_norm);
        let update = Some(self.attention.named_forward(layer, normed, context));
        let (normed, residual) =
            Stream { residual, update }.normalize_checkpointed(layer, &self.mlp_norm);
        let update = Some(self.mlp.named_forward(layer, normed));
        Stream { residual, update }
    }
}

/// Configuration of a [`Decoder`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct DecoderConfig {
    /// Each block.
    pub block: DecoderBlockConfig,
    /// The number of blocks.
    pub depth: usize,
}

impl DecoderConfig {
    /// Builds the decoder. [`Decoder`] has an example.
    ///
    /// # Panics
    ///
    /// Panics where [`DecoderBlockConfig::init`] would, and if all the blocks together are [too
    /// large](crate#limits) for the device.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Decoder {
        let depth = self.depth;
        if let Err(shortage) = memory::on_host(memory::bytes(BLOCK_BYTES, depth)) {
            panic!("{STACK}: `depth` ({depth}) is too large: {shortage}");
        }
        let mut blocks = Vec::with_capacity(depth);
        for left in (1..=depth).rev() {
            blocks.push(self.block.named_init(STACK, left, device));
        }
        let norm = self.block.norm(STACK, device);
        Decoder { blocks, norm }
    }
}

/// A stack of [`DecoderBlock`]s and a last norm: all of a language model between its embedding and
/// its head.
///
/// It gives what its blocks give one after another, with fewer passes over memory, because each
/// block's last addition happens inside the norm that follows it.
///
/// # Examples
///
/// ```
/// use burn::tensor::{Distribution, Tensor};
/// use burn_kindling::Segments;
/// use burn_kindling::nn::*;
///
/// # let device = burn::tensor::Device::flex();
/// let attention = PackedAttentionConfig::new(8, 2)
///     .with_causal(true)
///     .with_rotary(Some(RotaryConfig::new(10_000.0)));
/// let block = DecoderBlockConfig::new(attention, GatedMlpConfig::new(8, 24));
/// let decoder = DecoderConfig::new(block, 2).init(&device);
/// let x = Tensor::<2>::random([3, 8], Distribution::Default, &device);
/// let whole = decoder.forward(x.clone(), &Segments::single(3, &device));
///
/// // A row at a time gives the same.
/// let mut cache = KvCache::new(1);
/// for row in 0..3 {
///     cache.advance(&Segments::single(1, &device));
///     let y = decoder.forward_cached(x.clone().narrow(0, row, 1), &mut cache);
///     assert!(y.all_close(whole.clone().narrow(0, row, 1), None, Some(1e-4)));
/// }
/// ```
#[derive(Module, Debug)]
#[non_exhaustive]
pub struct Decoder {
    /// The blocks, in order.
    pub blocks: Vec<DecoderBlock>,
    /// The norm after the last block.
    pub norm: RmsNorm,
}

impl Decoder {
    /// Maps `x`, of shape `[rows, d_model]`, to a tensor of the same shape.
    ///
    /// # Panics
    ///
    /// Panics in the same cases as [`PackedAttention::forward`].
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
        self.run(x, Context::Packed(segments))
    }

    /// As [`Self::forward`], for the new rows of a step of generation.
    ///
    /// # Panics
    ///
    /// Panics in the same cases as [`PackedAttention::forward_cached`].
    #[track_caller]
    pub fn forward_cached(&self, x: Tensor<2>, cache: &mut KvCache) -> Tensor<2> {
        self.run(x, Context::Cached(cache))
    }

    #[track_caller]
    fn run(&self, x: Tensor<2>, mut context: Context) -> Tensor<2> {
        let mut stream = Stream::new(STACK, x, &self.norm);
        for block in &self.blocks {
            stream = block.update(STACK, stream, &mut context);
        }
        let Self { norm, .. } = self;
        stream.normalize(STACK, floats(&norm.gamma), norm.epsilon).0
    }
}

/// The residual stream, with its latest update left for the next norm to add.
struct Stream {
    residual: Tensor<2>,
    update: Option<Tensor<2>>,
}

impl Stream {
    #[track_caller]
    fn new(layer: &str, residual: Tensor<2>, norm: &RmsNorm) -> Self {
        check_input(layer, &residual, &norm.gamma);
        let update = None;
        Self { residual, update }
    }

    /// The norm of the sum, and the sum.
    #[track_caller]
    fn normalize(self, layer: &str, weight: Tensor<1>, epsilon: f64) -> (Tensor<2>, Tensor<2>) {
        let Self { residual, update } = self;
        match update {
            Some(update) => named_add_rms_norm(layer, update, residual, weight, epsilon),
            None => (
                named_rms_norm(layer, residual.clone(), weight, epsilon),
                residual,
            ),
        }
    }

    /// As [`Self::normalize`], where backward computes the norm again from the sum.
    #[track_caller]
    fn normalize_checkpointed(self, layer: &str, norm: &RmsNorm) -> (Tensor<2>, Tensor<2>) {
        let checkpointing = Checkpointing::around(&self.residual);
        let stream = Self {
            residual: checkpointing.enter(self.residual),
            update: self.update.map(|update| checkpointing.enter(update)),
        };
        let weight = checkpointing.enter(floats(&norm.gamma));
        let (normed, sum) = stream.normalize(layer, weight, norm.epsilon);
        (checkpointing.leave(normed), checkpointing.leave(sum))
    }

    fn sum(self) -> Tensor<2> {
        self.update.into_iter().fold(self.residual, Tensor::add)
    }
}
