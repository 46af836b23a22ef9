use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay, Param};
use burn::nn::Initializer;
use burn::tensor::{Device, Tensor};

use super::floats;
use crate::{BagMode, Bags, Ids, embedding_bag, weighted_embedding_bag};

/// Configuration of an [`EmbeddingBag`] layer. The defaults are PyTorch's.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct EmbeddingBagConfig {
    /// The rows in the table: one for each id.
    pub rows: usize,
    /// The width of a row.
    pub width: usize,
    /// How a bag's rows become one.
    #[config(default = "BagMode::Mean")]
    pub mode: BagMode,
    /// How the table starts out.
    #[config(default = "Initializer::Normal { mean: 0.0, std: 1.0 }")]
    pub initializer: Initializer,
}

impl EmbeddingBagConfig {
    /// Builds the layer.
    ///
    /// ```
    /// # use burn_kindling::{BagMode, nn::EmbeddingBagConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let layer = EmbeddingBagConfig::new(1000, 8).with_mode(BagMode::Sum).init(&device);
    /// assert_eq!(layer.weight.dims(), [1000, 8]);
    /// ```
    pub fn init(&self, device: &Device) -> EmbeddingBag {
        EmbeddingBag {
            weight: self.initializer.init([self.rows, self.width], device),
            mode: self.mode,
        }
    }
}

/// A table of embeddings that pools each bag of ids to one vector, by [`embedding_bag`].
///
/// The weights of PyTorch's `nn.EmbeddingBag` load as they are.
///
/// ```
/// # use burn_kindling::{Ids, Segments, nn::EmbeddingBagConfig};
/// # let device = burn::tensor::Device::flex();
/// let layer = EmbeddingBagConfig::new(1000, 8).init(&device);
/// let words = Ids::from_slice(&[17, 4, 999, 4, 52], layer.rows(), &device)?;
/// let texts = Segments::from_lengths(&[3, 2], &device)?;
/// assert_eq!(layer.forward(&words, &texts).dims(), [2, 8]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct EmbeddingBag {
    /// The table, `[rows, width]`.
    pub weight: Param<Tensor<2>>,
    #[module(skip)]
    mode: BagMode,
}

impl EmbeddingBag {
    /// One vector for each bag: `[bags, width]`. `bags` is the size of every bag, or `&Segments`.
    ///
    /// ```
    /// # use burn::nn::Initializer;
    /// # use burn_kindling::{BagMode, Ids, nn::EmbeddingBagConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let config = EmbeddingBagConfig::new(10, 1).with_mode(BagMode::Sum);
    /// let layer = config.with_initializer(Initializer::Ones).init(&device);
    /// let ids = Ids::from_slice(&[7, 4, 4, 0], layer.rows(), &device)?;
    /// assert_eq!(layer.forward(&ids, 2).into_data().to_vec::<f32>()?, [2.0, 2.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward<'a>(&self, ids: &Ids, bags: impl Into<Bags<'a>>) -> Tensor<2> {
        embedding_bag(floats(&self.weight), ids, bags, self.mode)
    }

    /// As [`Self::forward`], with each id's row first multiplied by its one of `weights`.
    ///
    /// ```
    /// # use burn::nn::Initializer;
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{BagMode, Ids, nn::EmbeddingBagConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let config = EmbeddingBagConfig::new(10, 1).with_mode(BagMode::Sum);
    /// let layer = config.with_initializer(Initializer::Ones).init(&device);
    /// let ids = Ids::from_slice(&[7, 4, 4, 0], layer.rows(), &device)?;
    /// let weights = Tensor::from_floats([1.0, 2.0, 3.0, 4.0], &device);
    /// let pooled = layer.forward_weighted(&ids, weights, 2);
    /// assert_eq!(pooled.into_data().to_vec::<f32>()?, [3.0, 7.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward_weighted<'a>(
        &self,
        ids: &Ids,
        weights: Tensor<1>,
        bags: impl Into<Bags<'a>>,
    ) -> Tensor<2> {
        weighted_embedding_bag(floats(&self.weight), ids, weights, bags, self.mode)
    }

    /// The rows in the table, which is the limit for its [`Ids`].
    ///
    /// ```
    /// # use burn_kindling::nn::EmbeddingBagConfig;
    /// # let device = burn::tensor::Device::flex();
    /// assert_eq!(EmbeddingBagConfig::new(1000, 8).init(&device).rows(), 1000);
    /// ```
    pub fn rows(&self) -> usize {
        self.weight.shape()[0]
    }
}

impl ModuleDisplay for EmbeddingBag {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        super::on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        let [rows, width] = self.weight.shape().dims();
        content
            .add("rows", &rows)
            .add("width", &width)
            .add_debug_attribute("mode", &self.mode)
            .optional()
    }
}
