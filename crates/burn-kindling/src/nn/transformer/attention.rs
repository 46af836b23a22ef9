//! Multi-head attention over packed sequences.

use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay};
use burn::nn::{Dropout, DropoutConfig, Linear};
use burn::tensor::{Device, Tensor};
use kindling_kernels::attention::WIDEST_HEAD;

use super::rotary::Rotary;
use super::{KvCache, RotaryConfig, check_positive};
use crate::attend::named_attention;
use crate::check::element_count;
use crate::dropout::check_probability;
use crate::linear::Fork;
use crate::nn::parameters::{check_linear_sizes, linear, project};
use crate::nn::{check_nonzero, on_one_line};
use crate::rotary::{named_rotary, named_rotary_at};
use crate::{AttentionOptions, Segments};

const LAYER: &str = "PackedAttention";

/// Configuration of a [`PackedAttention`] layer.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct PackedAttentionConfig {
    /// The width of the input and of the output.
    pub d_model: usize,
    /// The number of query heads.
    pub heads: usize,
    /// The number of key and value heads, if groups of query heads share them.
    pub key_heads: Option<usize>,
    /// The width of a head, if it is not `d_model / heads`.
    pub head_dim: Option<usize>,
    /// The rotary embedding of the queries and keys, if they have one.
    pub rotary: Option<RotaryConfig>,
    /// How many rows before and after its own a row sees, if not all.
    pub window: Option<[usize; 2]>,
    /// The factor of the scores, if it is not `1 / sqrt(head_dim)`.
    pub scale: Option<f64>,
    /// The bound that the scores are squashed within, if they have one.
    pub softcap: Option<f64>,
    /// Whether a row sees no row after it.
    #[config(default = false)]
    pub causal: bool,
    /// Whether the four linear layers have a bias.
    #[config(default = true)]
    pub bias: bool,
    /// The probability of dropping each attention weight while training.
    #[config(default = 0.0)]
    pub dropout: f64,
}

impl PackedAttentionConfig {
    /// Builds the layer.
    ///
    /// # Panics
    ///
    /// Panics if `key_heads` does not divide `heads`, or if `heads` does not divide `d_model` and
    /// there is no `head_dim`. It also panics if a setting is out of its range, or if the parameters
    /// are [too large](crate#limits) for the device.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::nn::PackedAttentionConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let layer = PackedAttentionConfig::new(12, 6).with_key_heads(Some(2)).init(&device);
    /// assert_eq!(layer.query.weight.dims(), [12, 12]);
    /// assert_eq!(layer.key.weight.dims(), [12, 4]);
    /// ```
    #[track_caller]
    pub fn init(&self, device: &Device) -> PackedAttention {
        self.named_init(LAYER, 1, device)
    }

    /// Checks that the device has room for `copies` of the layer.
    #[track_caller]
    pub(super) fn named_init(
        &self,
        layer: &str,
        copies: usize,
        device: &Device,
    ) -> PackedAttention {
        let Self { d_model, heads, .. } = *self;
        let key_heads = self.key_heads.unwrap_or(heads);
        check_nonzero(layer, "heads", heads);
        assert!(
            heads.is_multiple_of(key_heads),
            "{layer}: `key_heads` ({key_heads}) must divide `heads` ({heads})"
        );
        assert!(
            self.head_dim.is_some() || d_model.is_multiple_of(heads),
            "{layer}: `heads` ({heads}) must divide `d_model` ({d_model}), unless `head_dim` is set"
        );
        let head_dim = self.head_dim.unwrap_or(d_model / heads);
        assert!(
            (1..=WIDEST_HEAD).contains(&head_dim),
            "{layer}: `head_dim` must be from 1 to {WIDEST_HEAD}, not {head_dim}"
        );
        let options = self.options(layer);
        let [queries, keys] = [heads, key_heads].map(|n| element_count(layer, &[n, head_dim]));
        check_linear_sizes(layer, device, [d_model, queries], copies.saturating_mul(4));

        let linear = |inputs, outputs| linear(inputs, outputs, self.bias, device);
        #[expect(clippy::manual_map, reason = "a closure would not track the caller")]
        let rotary = match &self.rotary {
            Some(config) => Some(config.init(layer, head_dim, device)),
            None => None,
        };
        PackedAttention {
            query: linear(d_model, queries),
            key: linear(d_model, keys),
            value: linear(d_model, keys),
            output: linear(queries, d_model),
            rotary,
            dropout: DropoutConfig::new(self.dropout).init(),
            head_dim,
            causal: self.causal,
            options,
        }
    }

    #[track_caller]
    fn options(&self, layer: &str) -> AttentionOptions {
        check_probability(layer, "dropout", self.dropout);
        let mut options = AttentionOptions::new().with_causal(self.causal);
        if let Some([before, after]) = self.window {
            options = options.with_window(before, after);
        }
        if let Some(scale) = self.scale {
            check_positive(layer, "scale", scale);
            options = options.with_scale(scale);
        }
        if let Some(softcap) = self.softcap {
            check_positive(layer, "softcap", softcap);
            options = options.with_softcap(softcap);
        }
        options
    }
}

/// Multi-head attention within each sequence of a packed batch.
///
/// It projects each row to its queries, keys and values, turns the queries and keys by their
/// positions if it has a rotary embedding, applies [`attention`](crate::attention), and projects the
/// heads back. The parameters may stay f32 beside an f16 or bf16 input. As with Burn's `Dropout`,
/// weights are dropped only under autodiff.
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct PackedAttention {
    /// The linear layer that gives the query heads, side by side.
    pub query: Linear,
    /// The linear layer that gives the key heads.
    pub key: Linear,
    /// The linear layer that gives the value heads.
    pub value: Linear,
    /// The linear layer that maps the attended heads to the result.
    pub output: Linear,
    rotary: Option<Rotary>,
    dropout: Dropout,
    head_dim: usize,
    causal: bool,
    #[module(skip)]
    options: AttentionOptions,
}

impl PackedAttention {
    /// Lets each row of `x` attend to the rows of its own segment. Both `x` and the result have
    /// shape `[rows, d_model]`.
    ///
    /// # Panics
    ///
    /// Panics if the width, type or device of `x` does not match the layer, or if `segments` does
    /// not have exactly the rows of `x`.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::module::Param;
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{Segments, nn::PackedAttentionConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let config = PackedAttentionConfig::new(1, 1).with_causal(true).with_bias(false);
    /// let mut layer = config.init(&device);
    /// let weight = |value| Param::from_tensor(Tensor::<2>::full([1, 1], value, &device));
    /// // With queries of 0, each row gets the mean of the rows that it sees.
    /// layer.query.weight = weight(0.0);
    /// (layer.value.weight, layer.output.weight) = (weight(1.0), weight(1.0));
    ///
    /// let x = Tensor::from_floats([[2.0], [4.0], [9.0]], &device);
    /// let y = layer.forward(x, &Segments::from_lengths(&[2, 1], &device)?);
    /// assert_eq!(y.into_data().try_to_vec::<f32>()?, [2.0, 3.0, 9.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
        self.named_forward(LAYER, x, &mut Context::Packed(segments))
    }

    /// Lets the new rows `x` attend to themselves and to the rows of the steps before, and adds
    /// them to `cache`. [`KvCache`] has an example.
    ///
    /// # Panics
    ///
    /// Panics if the layer is not causal, if it has already run in this step, if `x` does not have the rows of the last
    /// [`KvCache::advance`], or if its width, type or device does not match the layer and the cache.
    #[track_caller]
    pub fn forward_cached(&self, x: Tensor<2>, cache: &mut KvCache) -> Tensor<2> {
        self.named_forward(LAYER, x, &mut Context::Cached(cache))
    }

    /// Lets each segment of `x` attend to the same segment of `memory`, which is as wide as `x`.
    ///
    /// # Panics
    ///
    /// Panics in the same cases as [`Self::forward`], for either tensor, and if the two have
    /// different numbers of segments. It also panics if the layer has a rotary embedding, because
    /// the positions of two sequences cannot be compared.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{Segments, nn::PackedAttentionConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let layer = PackedAttentionConfig::new(8, 2).init(&device);
    /// let questions = Segments::from_lengths(&[2, 1], &device)?;
    /// let passages = Segments::from_lengths(&[30, 20], &device)?;
    /// let (x, memory) = (Tensor::ones([3, 8], &device), Tensor::ones([50, 8], &device));
    /// assert_eq!(layer.forward_cross(x, &questions, memory, &passages).dims(), [3, 8]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward_cross(
        &self,
        x: Tensor<2>,
        segments: &Segments,
        memory: Tensor<2>,
        memory_segments: &Segments,
    ) -> Tensor<2> {
        assert!(
            self.rotary.is_none(),
            "{LAYER}: a layer with `rotary` cannot attend to other sequences"
        );
        let (width, needed) = (memory.dims()[1], self.key.weight.shape()[0]);
        assert!(
            width == needed,
            "{LAYER}: `memory` has width {width}, but {needed} is needed"
        );
        let heads = self.heads(LAYER, x, Some(memory));
        self.attend(LAYER, heads, segments, memory_segments)
    }

    #[track_caller]
    pub(super) fn named_forward(
        &self,
        layer: &str,
        x: Tensor<2>,
        context: &mut Context,
    ) -> Tensor<2> {
        let [mut q, mut k, v] = self.heads(layer, x, None);
        let rotary = self.rotary.as_ref().map(Rotary::options);
        match context {
            Context::Packed(segments) => {
                if let Some(options) = rotary {
                    q = named_rotary(layer, q, segments, options.clone());
                    k = named_rotary(layer, k, segments, options);
                }
                self.attend(layer, [q, k, v], segments, segments)
            }
            Context::Cached(cache) => {
                assert!(
                    self.causal,
                    "{layer}: only a `causal` layer can use a cache, since its rows must not see later steps"
                );
                let step = cache.step(layer, q.dims()[0]);
                if let Some(options) = rotary {
                    q = named_rotary_at(layer, q, step.positions.clone(), options.clone());
                    k = named_rotary_at(layer, k, step.positions.clone(), options);
                }
                let [k, v] = cache.store(layer, self.key.weight.id, &step, [k, v]);
                self.attend(layer, [q, k, v], &step.queries, &step.keys)
            }
        }
    }

    /// Three matmuls and not one, because the gradient of each slice of one result would be
    /// padded with zeros to the whole.
    #[track_caller]
    fn heads(&self, layer: &str, x: Tensor<2>, memory: Option<Tensor<2>>) -> [Tensor<3>; 3] {
        let mut x = Fork::new(x);
        let queries = project(layer, &self.query, &mut x);
        let mut memory = memory.map_or(x, Fork::new);
        let projected = [
            queries,
            project(layer, &self.key, &mut memory),
            project(layer, &self.value, &mut memory),
        ];
        projected.map(|heads| {
            let [rows, width] = heads.dims();
            heads.reshape([rows, width / self.head_dim, self.head_dim])
        })
    }

    #[track_caller]
    fn attend(
        &self,
        layer: &str,
        heads: [Tensor<3>; 3],
        queries: &Segments,
        keys: &Segments,
    ) -> Tensor<2> {
        let drops = heads[0].device().is_autodiff() && self.dropout.training.is_enabled();
        let dropout = if drops { self.dropout.prob } else { 0.0 };
        let options = self.options.with_dropout(dropout);
        let attended = named_attention(layer, heads, queries, keys, options);
        let [rows, heads, dim] = attended.dims();
        project(layer, &self.output, attended.reshape([rows, heads * dim]))
    }
}

/// Where the rows that a layer's queries see are.
pub(super) enum Context<'a> {
    /// In the same batch.
    Packed(&'a Segments),
    /// In the same batch, and in those of the steps before.
    Cached(&'a mut KvCache),
}

impl ModuleDisplay for PackedAttention {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        let [d_model, queries] = self.query.weight.shape().dims();
        content
            .add("d_model", &d_model)
            .add("heads", &(queries / self.head_dim))
            .add("key_heads", &(self.key.weight.shape()[1] / self.head_dim))
            .add("head_dim", &self.head_dim)
            .add("causal", &self.causal)
            .add("rotary", &self.rotary.is_some())
            .add("dropout", &self.dropout.prob)
            .optional()
    }
}
