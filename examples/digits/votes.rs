//! A maxout classifier over a bag of pixels.
//!
//! Each class has a few templates. A pixel's embedding is its vote for every template, an image
//! sums its pixels' votes, and a class scores what its best template does. There is no matrix
//! product, whose candidate kernels take a software Vulkan driver over a minute to compile.

use burn::nn::{Dropout, DropoutConfig};
use burn::prelude::*;
use burn_kindling::nn::{HashEmbed, HashEmbedConfig};
use burn_kindling::{maxout, segment_sum};
use kindling_support::batch::{Sample, Sequences};
use kindling_support::features::{FEATURE_COUNT, Features};
use kindling_support::network::Network;

use super::data::{Image, MAX_INK};

/// The ragged sequence of an image's inked pixels.
pub fn sample(image: &Image) -> Sample {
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
    dropout: Dropout,
    templates: usize,
}

impl Network for PixelVotes {
    type Config = PixelVotesConfig;
    type Token = Features;

    fn new(config: &PixelVotesConfig, dropout: f64, device: &Device) -> Self {
        Self {
            embed: HashEmbedConfig::new(config.table_rows, config.classes * config.templates)
                .with_hashes(2)
                .init(device),
            dropout: DropoutConfig::new(dropout).init(),
            templates: config.templates,
        }
    }

    fn forward(&self, Sequences { features, segments }: Sequences) -> Tensor<2> {
        let votes = self.dropout.forward(self.embed.forward(features));
        let totals = segment_sum(votes, &segments);
        let [images, width] = totals.dims();
        let by_feature = totals.reshape([images, FEATURE_COUNT, width / FEATURE_COUNT]);
        maxout(by_feature.sum_dim(1).squeeze_dim(1), self.templates)
    }

    fn predictions_for(&self, _pixels: usize) -> usize {
        1
    }
}
