//! Handwritten digits, each taken as the ragged sequence of its inked pixels.

mod data;

use anyhow::Result;
use burn_kindling::nn::{Pooling, WindowActivation};
use clap::Parser;
use kindling_examples::batch::Sample;
use kindling_examples::features::Features;
use kindling_examples::model::ClassifierConfig;
use kindling_examples::training::{self, Defaults, TrainingArgs};

use self::data::{CLASSES, Image, MAX_INK, SIDE};

const DEFAULTS: Defaults = Defaults {
    run_dir: "runs/digits",
    epochs: 3,
    batch_size: 1500,
    learning_rate: 1e-2,
    dropout: 0.0,
};

/// Trains on the UCI digits, which need no download, and prints the accuracy on a held-out fifth.
#[derive(Parser)]
#[command(name = "digits")]
struct Args {
    #[command(flatten)]
    training: TrainingArgs,
}

/// Runs the example.
pub fn main() -> Result<()> {
    let args: Args = DEFAULTS.parse_args();
    let (train, eval) = data::split()?;
    let (train, eval) = (samples(&train), samples(&eval));

    // Small enough for a software Vulkan driver.
    let config = ClassifierConfig::new(CLASSES)
        .with_table_rows(1024)
        .with_feature_width(8)
        .with_width(32)
        .with_depth(1)
        .with_activation(WindowActivation::Maxout { pieces: 2 })
        .with_pooling(vec![Pooling::Mean, Pooling::Max]);
    training::fit(&config, &train, &eval, &args.training)?.print_accuracy(&eval)
}

fn samples(images: &[Image]) -> Vec<Sample> {
    let sample = |image: &Image| Sample {
        tokens: (0..)
            .zip(image.pixels)
            .filter(|&(_, ink)| ink > 0)
            .map(|(position, ink)| features(position, ink))
            .collect(),
        classes: vec![image.digit],
    };
    images.iter().map(sample).collect()
}

/// Where a pixel is and how dark, apart and together.
fn features(position: u32, ink: u32) -> Features {
    let is_dark = u32::from(ink > MAX_INK / 2);
    [position, 2 * position + is_dark, position % SIDE, ink]
}
