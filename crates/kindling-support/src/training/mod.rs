//! Training a [`Network`] with burn-train.

mod args;
mod batch;
mod checkpointer;
mod checkpoints;
mod evaluation;
mod inspection;
mod loader;
mod network;
mod placement;
mod progress;
mod run_folder;
mod schedule;
mod settings;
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
pub use self::batch::{Batch, Sample};
use self::checkpointer::PartCheckpointer;
use self::checkpoints::PARTS;
pub use self::evaluation::Predictor;
use self::loader::{Loader, count_steps};
pub use self::network::Network;
pub use self::placement::Placement;
use self::progress::EpochLines;
use self::run_folder::RunFolder;
use self::schedule::warm_up_then_decay;
use self::settings::Settings;
use self::step::WithLoss;

const WEIGHT_DECAY: f32 = 0.01;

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
    let settings = Settings::new(recipe, config, train)?;
    let folder = Arc::new(if args.resume {
        RunFolder::resume(&args.run_dir, settings)?
    } else {
        RunFolder::start_afresh(&args.run_dir, settings)?
    });
    let epochs_done = folder.epochs_done();

    devices.iter().for_each(|device| device.seed(recipe.seed));
    let network = N::new(config, recipe.dropout, &device.clone().autodiff());
    eprintln!(
        "training {} parameters on {} sequences, {} tokens",
        Module::num_params(&network),
        train.len(),
        batch::token_count(train),
    );

    let model = WithLoss { network };
    if epochs_done > 0 {
        // burn-train would panic on the weights of another model.
        let weights = folder.checkpoints.path("model", epochs_done);
        let loaded = model.clone().try_load_file(&weights);
        loaded.with_context(|| format!("{} is not of this model", weights.display()))?;
        eprintln!("resuming after epoch {epochs_done}");
    } else if args.resume {
        eprintln!("no epoch had finished, so the run starts from its beginning");
    }

    let train = Loader::<N>::new(train, recipe, epochs_done, &devices);
    let eval = Loader::<N>::new(eval, recipe, epochs_done, &devices[..1]);
    let learner = Learner::new(
        model,
        FusedAdamWConfig::new()
            .with_weight_decay(WEIGHT_DECAY)
            .init(),
        warm_up_then_decay(recipe.learning_rate, steps)?,
    );

    let [models, optimizers, schedulers] = PARTS.map(|part| PartCheckpointer {
        folder: folder.clone(),
        part,
    });
    let mut training = SupervisedTraining::new(&args.run_dir, Arc::new(train), Arc::new(eval))
        .metrics((AccuracyMetric::new(), LossMetric::new()))
        .with_training_strategy(args.placement.strategy(devices).into())
        .with_custom_checkpointers(models, optimizers, schedulers)
        // Saves every epoch. The run's folder decides what is kept.
        .with_checkpointing_strategy(KeepLastNCheckpoints::new(recipe.epochs))
        .num_epochs(recipe.epochs);
    if epochs_done > 0 {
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
        folder.epochs_done() == recipe.epochs,
        "training stopped early (see {}); add --resume to go on",
        args.run_dir.join("experiment.log").display(),
    );
    Ok(Predictor {
        model: result.model.network,
        device,
        batch_size: recipe.batch_size,
    })
}
