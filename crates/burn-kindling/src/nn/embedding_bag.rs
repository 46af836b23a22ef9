use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay, Param};
use burn::nn::Initializer;
use burn::tensor::{DType, Device, Tensor};
use kindling_kernels::embedding::LIMIT;

use super::parameters::{check_sizes, floats};
use crate::embedding::named_embedding_bag;
use crate::{BagMode, BagOptions, Bags, Ids};

const LAYER: &str = "EmbeddingBag";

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
    /// An id that is left out of every bag, as [`BagOptions::with_padding_id`] describes.
    pub padding_id: Option<usize>,
}

impl EmbeddingBagConfig {
    /// Builds the layer.
    ///
    /// # Panics
    ///
    /// Panics if `rows` is more than 2^31 - 1, if `padding_id` is not below it, or if the parameters
    /// are [too large](crate#limits) for the device.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::{BagMode, nn::EmbeddingBagConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let layer = EmbeddingBagConfig::new(1000, 8).with_mode(BagMode::Sum).init(&device);
    /// assert_eq!(layer.weight.dims(), [1000, 8]);
    /// ```
    #[track_caller]
    pub fn init(&self, device: &Device) -> EmbeddingBag {
        let rows = self.rows;
        assert!(
            rows <= LIMIT,
            "{LAYER}: `rows` must be at most {LIMIT}, not {rows}"
        );
        if let Some(id) = self.padding_id {
            assert!(
                id < rows,
                "{LAYER}: `padding_id` must be below `rows` ({rows}), not {id}"
            );
        }
        check_sizes(LAYER, device, &[&[rows, self.width]], 1);
        EmbeddingBag {
            weight: self.initializer.init([rows, self.width], device),
            mode: self.mode,
            padding_id: self.padding_id,
        }
    }
}

/// A table of embeddings that pools each bag of ids into one vector, as
/// [`embedding_bag`](crate::embedding_bag) does.
///
/// The weights of PyTorch's `nn.EmbeddingBag` load unchanged.
///
/// ```
/// # use burn::module::Param;
/// # use burn::tensor::Tensor;
/// # use burn_kindling::{Ids, Segments, nn::EmbeddingBagConfig};
/// # let device = burn::tensor::Device::flex();
/// let mut layer = EmbeddingBagConfig::new(3, 1).init(&device);
/// layer.weight = Param::from_tensor(Tensor::from_floats([[1.0], [10.0], [100.0]], &device));
///
/// let words = Ids::from_slice(&[0, 1, 2], layer.rows(), &device)?;
/// let texts = Segments::from_lengths(&[2, 1], &device)?;
/// assert_eq!(layer.forward(&words, &texts).into_data().try_to_vec::<f32>()?, [5.5, 100.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct EmbeddingBag {
    /// The table, `[rows, width]`.
    pub weight: Param<Tensor<2>>,
    #[module(skip)]
    mode: BagMode,
    #[module(skip)]
    padding_id: Option<usize>,
}

impl EmbeddingBag {
    /// Returns one vector for each bag, in a tensor of shape `[bags, width]`. For `bags`, pass
    /// either the number of ids in every bag, or a `&Segments`.
    ///
    /// # Panics
    ///
    /// Panics in the same cases as [`embedding_bag`](crate::embedding_bag).
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::nn::Initializer;
    /// # use burn_kindling::{BagMode, Ids, nn::EmbeddingBagConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let config = EmbeddingBagConfig::new(10, 1).with_mode(BagMode::Sum);
    /// let layer = config.with_initializer(Initializer::Ones).init(&device);
    /// let ids = Ids::from_slice(&[7, 4, 4, 0], layer.rows(), &device)?;
    /// assert_eq!(layer.forward(&ids, 2).into_data().try_to_vec::<f32>()?, [2.0, 2.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward<'a>(&self, ids: &Ids, bags: impl Into<Bags<'a>>) -> Tensor<2> {
        self.pool(ids, bags.into(), self.options())
    }

    /// Like [`Self::forward`], but gives vectors of type `dtype`. An f32 table gives f16 or bf16
    /// ones, and gets an f32 gradient.
    ///
    /// # Panics
    ///
    /// Panics in the same cases as [`embedding_bag_with`](crate::embedding_bag_with).
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::nn::Initializer;
    /// # use burn::tensor::DType;
    /// # use burn_kindling::{Ids, nn::EmbeddingBagConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let layer = EmbeddingBagConfig::new(10, 1).with_initializer(Initializer::Ones).init(&device);
    /// let means = layer.forward_as(&Ids::from_slice(&[7, 4], 10, &device)?, 2, DType::BF16);
    /// assert_eq!((means.dtype(), means.into_scalar::<f32>()), (DType::BF16, 1.0));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward_as<'a>(&self, ids: &Ids, bags: impl Into<Bags<'a>>, dtype: DType) -> Tensor<2> {
        self.pool(ids, bags.into(), self.options().with_dtype(dtype))
    }

    /// Like [`Self::forward`], but multiplies each id's row by that id's weight before pooling.
    ///
    /// # Panics
    ///
    /// Panics in the same cases as [`weighted_embedding_bag`](crate::weighted_embedding_bag).
    ///
    /// # Examples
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
    /// assert_eq!(pooled.into_data().try_to_vec::<f32>()?, [3.0, 7.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward_weighted<'a>(
        &self,
        ids: &Ids,
        weights: Tensor<1>,
        bags: impl Into<Bags<'a>>,
    ) -> Tensor<2> {
        self.pool(ids, bags.into(), self.options().with_weights(weights))
    }

    /// Like [`Self::forward_weighted`], but gives vectors of type `dtype`, as [`Self::forward_as`]
    /// does. The weights have the table's type.
    ///
    /// # Panics
    ///
    /// Panics in the same cases as [`embedding_bag_with`](crate::embedding_bag_with).
    #[track_caller]
    pub fn forward_weighted_as<'a>(
        &self,
        ids: &Ids,
        weights: Tensor<1>,
        bags: impl Into<Bags<'a>>,
        dtype: DType,
    ) -> Tensor<2> {
        self.pool(
            ids,
            bags.into(),
            self.options().with_weights(weights).with_dtype(dtype),
        )
    }

    /// Returns the number of rows in the table. Use it as the limit when you make [`Ids`] for this
    /// layer.
    ///
    /// ```
    /// # use burn_kindling::nn::EmbeddingBagConfig;
    /// # let device = burn::tensor::Device::flex();
    /// assert_eq!(EmbeddingBagConfig::new(1000, 8).init(&device).rows(), 1000);
    /// ```
    pub fn rows(&self) -> usize {
        self.weight.shape()[0]
    }

    fn options(&self) -> BagOptions {
        self.padding_id
            .into_iter()
            .fold(BagOptions::new(self.mode), BagOptions::with_padding_id)
    }

    #[track_caller]
    fn pool(&self, ids: &Ids, bags: Bags, options: BagOptions) -> Tensor<2> {
        named_embedding_bag(LAYER, floats(&self.weight), ids, bags, options)
    }
}

impl ModuleDisplay for EmbeddingBag {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        super::on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        let [rows, width] = self.weight.shape().dims();
        let content = content
            .add("rows", &rows)
            .add("width", &width)
            .add_debug_attribute("mode", &self.mode);
        match &self.padding_id {
            Some(id) => content.add("padding_id", id),
            None => content,
        }
        .optional()
    }
}
