use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay, Param};
use burn::nn::Initializer;
use burn::tensor::{DType, Device, Int, Tensor};
use kindling_kernels::embedding::LIMIT;

use super::parameters::{check_sizes, floats};
use crate::check::element_count;
use crate::embedding::named_embedding_bag;
use crate::{BagMode, BagOptions, Ids};

const LAYER: &str = "HashEmbed";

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
    /// Panics if `rows` or `hashes` is 0 or more than 2^31 - 1, or if the parameters are [too
    /// large](crate#limits) for the device.
    ///
    /// # Examples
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
        for (name, value) in [("rows", rows), ("hashes", self.hashes)] {
            assert!(
                (1..=LIMIT).contains(&value),
                "{LAYER}: `{name}` must be from 1 to {LIMIT}, not {value}"
            );
        }
        check_sizes(LAYER, device, &[&[rows, self.width]], 1);
        HashEmbed {
            weight: self.initializer.init([rows, self.width], device),
            hashes: self.hashes,
            seed: self.seed,
        }
    }
}

/// An embedding that needs no vocabulary.
///
/// Each key is hashed to several rows of a small table, and its vector is the sum of those rows.
/// Two keys often share one row but seldom share all of them, so the table can be much smaller than
/// the number of distinct keys. The layer runs [`Ids::hashed`] and then
/// [`embedding_bag`](crate::embedding_bag).
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct HashEmbed {
    /// The table, `[rows, width]`.
    pub weight: Param<Tensor<2>>,
    hashes: usize,
    seed: u32,
}

impl HashEmbed {
    /// Turns keys of shape `[tokens, features]` into vectors of shape `[tokens, features * width]`.
    ///
    /// A key may be any integer, of which only the low 32 bits count. Each feature has its own hash
    /// functions, so one key gives different vectors in different columns.
    ///
    /// # Panics
    ///
    /// Panics if the keys are on another device, if they make more than 2^31 - 1 look-ups, or if
    /// the result is [too large](crate#limits).
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::module::Param;
    /// # use burn::tensor::{Int, Tensor};
    /// # use burn_kindling::nn::HashEmbedConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let mut layer = HashEmbedConfig::new(1000, 1).with_hashes(2).with_seed(5).init(&device);
    /// // Each row of this table holds its own number.
    /// let numbers = Tensor::<1, Int>::arange(0..1000, &device).float();
    /// layer.weight = Param::from_tensor(numbers.unsqueeze_dim(1));
    ///
    /// // Key 0 hashes to rows 62 and 535 as the first feature, and to 896 and 275 as the second.
    /// let vectors = layer.forward(Tensor::<2, Int>::from_ints([[0, 0]], &device));
    /// assert_eq!(vectors.into_data().try_to_vec::<f32>()?, [62.0 + 535.0, 896.0 + 275.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward(&self, keys: Tensor<2, Int>) -> Tensor<2> {
        self.embed(keys, BagOptions::new(BagMode::Sum))
    }

    /// Like [`Self::forward`], but gives vectors of type `dtype`. An f32 table gives f16 or bf16
    /// ones, and gets an f32 gradient.
    ///
    /// # Panics
    ///
    /// Panics in the same cases as [`Self::forward`], and if the table cannot give that type.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::nn::Initializer;
    /// # use burn::tensor::{DType, Int, Tensor};
    /// # use burn_kindling::nn::HashEmbedConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let layer = HashEmbedConfig::new(1000, 1).with_initializer(Initializer::Ones).init(&device);
    /// let vector = layer.forward_as(Tensor::<2, Int>::from_ints([[7]], &device), DType::BF16);
    /// assert_eq!((vector.dtype(), vector.into_scalar::<f32>()), (DType::BF16, 4.0));
    /// ```
    #[track_caller]
    pub fn forward_as(&self, keys: Tensor<2, Int>, dtype: DType) -> Tensor<2> {
        self.embed(keys, BagOptions::new(BagMode::Sum).with_dtype(dtype))
    }

    #[track_caller]
    fn embed(&self, keys: Tensor<2, Int>, options: BagOptions) -> Tensor<2> {
        let [tokens, features] = keys.dims();
        let [_, width] = self.weight.shape().dims();
        let columns = element_count(LAYER, &[features, width]);
        let vectors = named_embedding_bag(
            LAYER,
            floats(&self.weight),
            &self.hashed(keys),
            self.hashes.into(),
            options,
        );
        if features == 0 {
            // `reshape` would read the 0 as "unchanged".
            return Tensor::zeros([tokens, 0], (&vectors.device(), vectors.dtype()));
        }
        vectors.reshape([tokens, columns])
    }

    /// Returns the rows of the table that each key sums, in a tensor of shape
    /// `[tokens, features, hashes]`.
    ///
    /// A saved model depends on the hash, so it is the same on every backend and in every version.
    ///
    /// ```
    /// # use burn::tensor::{Int, Tensor};
    /// # use burn_kindling::nn::HashEmbedConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let layer = HashEmbedConfig::new(1000, 16).with_hashes(2).with_seed(5).init(&device);
    /// let rows = layer.rows_of(Tensor::<2, Int>::from_ints([[0, 0]], &device));
    /// assert_eq!(rows.dims(), [1, 2, 2]);
    /// assert_eq!(rows.into_data().try_to_vec::<i32>()?, [62, 535, 896, 275]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn rows_of(&self, keys: Tensor<2, Int>) -> Tensor<3, Int> {
        let [tokens, features] = keys.dims();
        let (rows, shape) = (
            self.hashed(keys).to_tensor(),
            [tokens, features, self.hashes],
        );
        element_count(LAYER, &shape);
        if features == 0 {
            return Tensor::empty(shape, (&rows.device(), rows.dtype()));
        }
        rows.reshape(shape)
    }

    #[track_caller]
    fn hashed(&self, keys: Tensor<2, Int>) -> Ids {
        Ids::named_hashed(LAYER, keys, self.weight.shape()[0], self.hashes, self.seed)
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
