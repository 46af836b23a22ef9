//! Handwritten digits, each taken as the ragged sequence of its inked pixels.

mod data;
mod model;

use anyhow::Result;
use clap::Parser;
use kindling_examples::batch::Sample;
use kindling_examples::features::Features;
use kindling_examples::training::{self, Defaults, TrainingArgs};

use self::data::{CLASSES, Image, MAX_INK};
use self::model::{PixelVotes, PixelVotesConfig};

const DEFAULTS: Defaults = Defaults {
    run_dir: "runs/digits",
    epochs: 8,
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

    let config = PixelVotesConfig::new(CLASSES);
    training::fit::<PixelVotes>(&config, &train, &eval, &args.training)?.print_accuracy(&eval)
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

/// A pixel's position, paired with whether its ink passes each quarter of the scale.
fn features(position: u32, ink: u32) -> Features {
    [0, 1, 2, 3].map(|quarters| 2 * position + u32::from(ink > quarters * MAX_INK / 4))
}
