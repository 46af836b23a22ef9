//! A maxout classifier over a bag of pixels.
//!
//! Each class has a few templates. A pixel's embedding is its vote for every template, an image
//! sums its pixels' votes, and a class scores what its best template does.

use burn::prelude::*;
use burn::tensor::DType;
use burn_kindling::nn::{FusedDropout, FusedDropoutConfig, HashEmbed, HashEmbedConfig};
use burn_kindling::{Segments, SegmentsError, maxout, segment_sum};
use kindling_support::training::{FromPacked, Network, Sample};

use super::data::{Image, MAX_INK};

const FEATURE_COUNT: usize = 4;

/// One pixel, as the ids that `HashEmbed` looks up.
type Features = [u32; FEATURE_COUNT];

/// The ragged sequence of an image's inked pixels.
pub fn sample(image: &Image) -> Sample<Features> {
    Sample {
        tokens: (0..)
            .zip(image.pixels)
            .filter(|&(_, ink)| ink > 0)
            .map(|(position, ink)| features(position, ink))
            .collect(),
        classes: vec![image.digit],
    }
}

/// A pixel's position, paired with whether its ink passes each quarter of the scale.
fn features(position: u32, ink: u32) -> Features {
    [0, 1, 2, 3].map(|quarters| 2 * position + u32::from(ink > quarters * MAX_INK / 4))
}

#[derive(Config, Debug)]
pub struct PixelVotesConfig {
    classes: usize,
    #[config(default = 4)]
    templates: usize,
    #[config(default = 2048)]
    table_rows: usize,
}

#[derive(Module, Debug)]
pub struct PixelVotes {
    embed: HashEmbed,
    dropout: FusedDropout,
    templates: usize,
    /// The type of the activations.
    #[module(skip)]
    dtype: DType,
}

impl Network for PixelVotes {
    type Config = PixelVotesConfig;
    type Token = Features;
    /// The pixels of all the images end to end, and which belong to which image.
    type Input = (Tensor<2, Int>, Segments);

    const FROM_PACKED: Option<FromPacked<Self::Input>> =
        Some(|features, segments| (features, segments));

    fn new(config: &PixelVotesConfig, dropout: f64, device: &Device) -> Self {
        Self {
            embed: HashEmbedConfig::new(config.table_rows, config.classes * config.templates)
                .with_hashes(2)
                .init(device),
            dropout: FusedDropoutConfig::new(dropout).init(),
            templates: config.templates,
            dtype: DType::F32,
        }
    }

    fn in_precision(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    fn upload(images: &[&[Features]], device: &Device) -> Result<Self::Input, SegmentsError> {
        let inked = Vec::from_iter(images.iter().map(|pixels| pixels.len()));
        let segments = Segments::from_lengths(&inked, device)?;
        let ids = images.concat().into_flattened();
        let ids = TensorData::new(ids, [segments.rows(), FEATURE_COUNT]);
        Ok((Tensor::from_data(ids, device), segments))
    }

    fn forward(&self, (features, segments): Self::Input) -> Tensor<2> {
        let votes = self
            .dropout
            .forward(self.embed.forward_as(features, self.dtype));
        let totals = segment_sum(votes, &segments);
        let [images, width] = totals.dims();
        let by_feature = totals.reshape([images, FEATURE_COUNT, width / FEATURE_COUNT]);
        maxout(by_feature.sum_dim(1).squeeze_dim(1), self.templates)
    }

    fn predictions_for(&self, _pixels: usize) -> usize {
        1
    }
}
