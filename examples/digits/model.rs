//! A maxout classifier over a bag of pixels.
//!
//! Each class has a few templates. A pixel's embedding is its vote for every template, an image
//! sums its pixels' votes, and a class scores what its best template does. There is no matrix
//! product, whose candidate kernels take a software Vulkan driver over a minute to compile.

use burn::nn::{Dropout, DropoutConfig};
use burn::prelude::*;
use burn_kindling::nn::{HashEmbed, HashEmbedConfig};
use burn_kindling::{maxout, segment_sum};
use kindling_examples::batch::Sequences;
use kindling_examples::features::{FEATURE_COUNT, Features};
use kindling_examples::network::Network;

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
