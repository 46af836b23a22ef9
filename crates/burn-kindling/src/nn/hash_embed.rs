use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay, Param};
use burn::nn::Initializer;
use burn::tensor::{Device, Int, Tensor};

use super::floats;
use crate::{BagMode, Ids, embedding_bag};

/// Configuration of a [`HashEmbed`] layer.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct HashEmbedConfig {
    /// The rows in the table, which all features share.
    pub rows: usize,
    /// The width of one feature's vector.
    pub width: usize,
    /// The rows summed for each key.
    #[config(default = 4)]
    pub hashes: usize,
    /// Selects the hash functions. Saved weights mean nothing under another seed.
    #[config(default = 0)]
    pub seed: u32,
    /// How the table starts out.
    #[config(default = "Initializer::Uniform { min: -0.1, max: 0.1 }")]
    pub initializer: Initializer,
}

impl HashEmbedConfig {
    /// Builds the layer.
    ///
    /// # Panics
    ///
    /// If `hashes` is 0, or `rows` is 0 or does not fit an `i32`.
    ///
    /// ```
    /// # use burn_kindling::nn::HashEmbedConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let layer = HashEmbedConfig::new(5000, 16).with_hashes(2).init(&device);
    /// assert_eq!(layer.weight.dims(), [5000, 16]);
    /// ```
    #[track_caller]
    pub fn init(&self, device: &Device) -> HashEmbed {
        let rows = self.rows;
        assert!(
            (1..=i32::MAX as usize).contains(&rows),
            "HashEmbed: `rows` must be from 1 to {}, not {rows}",
            i32::MAX
        );
        assert!(
            self.hashes > 0,
            "HashEmbed: `hashes` must be at least 1, not 0"
        );
        HashEmbed {
            weight: self.initializer.init([rows, self.width], device),
            hashes: self.hashes,
            seed: self.seed,
        }
    }
}

/// An embedding with no vocabulary. Each key is hashed to several rows of a small table, and those
/// are summed; two keys seldom share all their rows.
///
/// It is [`Ids::hashed`], then [`embedding_bag`].
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct HashEmbed {
    /// The table, `[rows, width]`.
    pub weight: Param<Tensor<2>>,
    hashes: usize,
    seed: u32,
}

impl HashEmbed {
    /// Keys `[tokens, features]` to vectors `[tokens, features * width]`.
    ///
    /// A key is any 32-bit value; higher bits are ignored. Each feature hashes differently.
    ///
    /// ```
    /// # use burn::tensor::{Int, Tensor};
    /// # use burn_kindling::nn::HashEmbedConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let layer = HashEmbedConfig::new(5000, 16).init(&device);
    /// let keys = Tensor::<2, Int>::from_ints([[7, 123_456_789], [-1, 0], [7, 7]], &device);
    /// assert_eq!(layer.forward(keys).dims(), [3, 32]);
    /// ```
    #[track_caller]
    pub fn forward(&self, keys: Tensor<2, Int>) -> Tensor<2> {
        let [tokens, features] = keys.dims();
        let [_, width] = self.weight.shape().dims();
        let vectors = embedding_bag(
            floats(&self.weight),
            &self.hashed(keys),
            self.hashes,
            BagMode::Sum,
        );
        if features == 0 {
            // `reshape` would read the 0 as "unchanged".
            return Tensor::zeros([tokens, 0], (&vectors.device(), vectors.dtype()));
        }
        vectors.reshape([tokens, features * width])
    }

    /// The table rows that each key sums: `[tokens, features, hashes]`.
    ///
    /// The hash is part of a saved model, so it is the same on every backend and never changes.
    ///
    /// ```
    /// # use burn::tensor::{Int, Tensor};
    /// # use burn_kindling::nn::HashEmbedConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let layer = HashEmbedConfig::new(1000, 16).with_hashes(2).with_seed(5).init(&device);
    /// let rows = layer.rows_of(Tensor::<2, Int>::from_ints([[0, 0]], &device));
    /// assert_eq!(rows.dims(), [1, 2, 2]);
    /// assert_eq!(rows.into_data().to_vec::<i32>()?, [62, 535, 896, 275]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn rows_of(&self, keys: Tensor<2, Int>) -> Tensor<3, Int> {
        let [tokens, features] = keys.dims();
        let (rows, shape) = (
            self.hashed(keys).to_tensor(),
            [tokens, features, self.hashes],
        );
        if features == 0 {
            return Tensor::empty(shape, (&rows.device(), rows.dtype()));
        }
        rows.reshape(shape)
    }

    #[track_caller]
    fn hashed(&self, keys: Tensor<2, Int>) -> Ids {
        Ids::hashed(keys, self.weight.shape()[0], self.hashes, self.seed)
    }
}

impl ModuleDisplay for HashEmbed {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        super::on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        let [rows, width] = self.weight.shape().dims();
        content
            .add("rows", &rows)
            .add("width", &width)
            .add("hashes", &self.hashes)
            .add("seed", &self.seed)
            .optional()
    }
}
