//! Training a [`Network`] with burn-train.

mod args;
mod loader;
mod placement;
mod progress;
mod run_folder;
mod schedule;
mod step;

use std::io::{IsTerminal, stdout};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use burn::module::Module;
use burn::train::checkpoint::KeepLastNCheckpoints;
use burn::train::metric::{AccuracyMetric, LossMetric};
use burn::train::{Learner, SupervisedTraining};
use burn_kindling::optim::FusedAdamWConfig;

pub use self::args::{Defaults, Recipe, TrainingArgs, positive};
use self::loader::{Loader, count_steps};
pub use self::placement::Placement;
use self::progress::EpochLines;
use self::run_folder::{RunFolder, Settings};
use self::schedule::warm_up_then_decay;
use self::step::WithLoss;
use crate::batch::{self, Sample};
use crate::evaluation::Predictor;
use crate::network::Network;

const WEIGHT_DECAY: f32 = 0.01;

/// A checkpoint is three files, so an interruption can leave the newest one incomplete.
const CHECKPOINTS_KEPT: usize = 2;

/// Trains a model and returns it as the last epoch left it. `eval` is scored after each epoch for
/// display only: nothing is chosen by it.
pub fn fit<N: Network>(
    config: &N::Config,
    train: &[Sample<N::Token>],
    eval: &[Sample<N::Token>],
    args: &TrainingArgs,
) -> Result<Predictor<N>> {
    let recipe = &args.recipe;
    let devices = args.placement.select()?;
    let device = devices[0].clone();
    let steps = count_steps(train, recipe, devices.len())?;
    let folder = RunFolder::new(&args.run_dir);
    let settings = Settings::new(recipe, config, train)?;
    let epochs_done = if args.resume {
        folder.resume(&settings)?
    } else {
        folder.start_afresh(&settings)?;
        0
    };

    devices.iter().for_each(|device| device.seed(recipe.seed));
    let network = N::new(config, recipe.dropout, &device.clone().autodiff());
    eprintln!(
        "training {} parameters on {} sequences, {} tokens",
        Module::num_params(&network),
        train.len(),
        batch::token_count(train),
    );

    let train = Loader::new(train, recipe, epochs_done, &devices);
    let eval = Loader::new(eval, recipe, epochs_done, &devices[..1]);
    let learner = Learner::new(
        WithLoss { network },
        FusedAdamWConfig::new()
            .with_weight_decay(WEIGHT_DECAY)
            .init(),
        warm_up_then_decay(recipe.learning_rate, steps)?,
    );

    let mut training = SupervisedTraining::new(&args.run_dir, Arc::new(train), Arc::new(eval))
        .metrics((AccuracyMetric::new(), LossMetric::new()))
        .with_training_strategy(args.placement.strategy(devices).into())
        .with_default_checkpointers()
        .with_checkpointing_strategy(KeepLastNCheckpoints::new(CHECKPOINTS_KEPT))
        .num_epochs(recipe.epochs);
    if epochs_done > 0 {
        folder.check_checkpoint(epochs_done)?;
        eprintln!("resuming after epoch {epochs_done}");
        training = training.checkpoint(epochs_done);
    }
    if !stdout().is_terminal() {
        training = training.renderer(Box::new(EpochLines::new()));
    }

    let result = training.launch(learner);
    // Gives the terminal back, so that what is printed next stays on the screen.
    drop(result.renderer);
    if let Some(error) = result.error {
        return Err(error).context("training failed");
    }
    // The terminal display forgets a stop or an error as it closes; the checkpoints do not.
    ensure!(
        folder.last_checkpoint() == Some(recipe.epochs),
        "training stopped early (see {}); add --resume to go on",
        args.run_dir.join("experiment.log").display(),
    );
    Ok(Predictor {
        model: result.model.network,
        device,
        batch_size: recipe.batch_size,
    })
}
