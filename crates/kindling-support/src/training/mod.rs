//! Training a [`Network`] with burn-train.

mod args;
mod batch;
mod checkpointer;
mod checkpoints;
mod evaluation;
mod inspection;
pub mod language;
mod loader;
mod network;
mod one_device;
mod packed;
mod placement;
mod precision;
mod progress;
mod run_folder;
mod schedule;
mod scores;
mod settings;
mod step;
mod stepper;

use std::io::{IsTerminal, stdout};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use burn::module::Module;
use burn::optim::GradientsParams;
use burn::tensor::Device;
use burn::train::checkpoint::KeepLastNCheckpoints;
use burn::train::metric::{AccuracyMetric, LossMetric};
use burn::train::{Learner, SupervisedTraining, TrainingStrategy};
use burn_kindling::optim::FusedAdamWConfig;

pub use self::args::{Defaults, Recipe, TrainingArgs, positive, up_to};
pub use self::batch::{Batch, Sample};
use self::checkpointer::PartCheckpointer;
use self::checkpoints::PARTS;
pub use self::evaluation::Predictor;
use self::loader::{Loader, count_steps};
pub use self::network::{FromPacked, Network};
use self::one_device::OneDevice;
pub use self::packed::{Capacity, PackedBatch, PackedStep};
pub use self::placement::Placement;
pub use self::precision::Precision;
use self::progress::EpochLines;
use self::run_folder::RunFolder;
pub use self::schedule::warm_up_then_decay;
use self::settings::Settings;
use self::step::WithLoss;
pub use self::step::loss;
use crate::device::waiting_for;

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
    ensure_possible::<N>(args, &devices)?;
    let steps = count_steps(train, recipe, devices.len())?;
    let settings = Settings::new(recipe, config, train)?;
    let folder = Arc::new(RunFolder::claim(&args.run_dir, args.resume, settings)?);
    let epochs_done = folder.epochs_done();

    devices.iter().for_each(|device| device.seed(recipe.seed));
    let network = N::new(config, recipe.dropout, &device.clone().autodiff());
    let network = network.in_precision(recipe.precision.dtype());
    eprintln!(
        "training {} parameters on {} sequences, {} tokens",
        Module::num_params(&network),
        train.len(),
        batch::token_count(train),
    );

    let mut model = WithLoss { network };
    if epochs_done > 0 {
        // burn-train would panic on the weights of another model.
        let weights = folder.checkpoints.path("model", epochs_done);
        let loaded = model.try_load_file(&weights);
        model = loaded.with_context(|| format!("{} is not of this model", weights.display()))?;
        eprintln!("resuming after epoch {epochs_done}");
    } else if args.resume {
        eprintln!("no epoch had finished, so the run starts from its beginning");
    }

    // Before burn-train takes the terminal, on which nothing could then be said.
    waiting_for("the first step", &device, || {
        rehearse(&model, train, recipe, &device)
    })?;

    let optimizer = FusedAdamWConfig::new().with_weight_decay(WEIGHT_DECAY);
    let scheduler = warm_up_then_decay(recipe.learning_rate, steps)?;
    let [train_loader, eval_loader] =
        [(train, &devices[..]), (eval, &devices[..1])].map(|(samples, devices)| {
            Arc::new(Loader::<N>::new(samples, recipe, epochs_done, devices))
        });
    let mut training = SupervisedTraining::new(&args.run_dir, train_loader, eval_loader)
        .metrics((AccuracyMetric::new(), LossMetric::new()))
        .num_epochs(recipe.epochs);
    let mut one_device = None;
    if args.placement.is_split() {
        let [models, optimizers, schedulers] = PARTS.map(|part| PartCheckpointer {
            folder: folder.clone(),
            part,
        });
        training = training
            .with_training_strategy(args.placement.strategy(devices).into())
            .with_custom_checkpointers(models, optimizers, schedulers)
            // Saves every epoch. The run's folder decides what is kept.
            .with_checkpointing_strategy(KeepLastNCheckpoints::new(recipe.epochs));
    } else {
        let strategy = OneDevice::new(&model, &optimizer, &scheduler, train, args, &folder)?;
        let strategy = one_device.insert(Arc::new(strategy)).clone();
        training = training.with_training_strategy(TrainingStrategy::Custom(strategy));
    }
    if epochs_done > 0 {
        training = training.checkpoint(epochs_done);
    }
    if !stdout().is_terminal() {
        training = training.renderer(Box::new(EpochLines::new()));
    }

    let result = training.launch(Learner::new(model, optimizer.init(), scheduler));
    // Gives the terminal back, so that what is printed next stays on the screen.
    drop(result.renderer);
    one_device.inspect(|strategy| strategy.print_summary());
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

/// Refuses the flags that the model, the devices or the strategy cannot honour.
fn ensure_possible<N: Network>(args: &TrainingArgs, devices: &[Device]) -> Result<()> {
    let precision = args.recipe.precision;
    ensure!(
        !args.capture || N::FROM_PACKED.is_some(),
        "--capture needs a model of packed sequences, which this is not"
    );
    if args.placement.is_split() {
        ensure!(
            !args.capture,
            "--capture needs one device, and no --strategy"
        );
        ensure!(
            precision != Precision::F16,
            "--precision f16 scales the loss, which needs one device and no --strategy; use bf16"
        );
    }
    devices
        .iter()
        .try_for_each(|device| precision.ensure_supported(device))
}

/// Compiles the kernels of a step, by taking the gradients of one batch.
fn rehearse<N: Network>(
    model: &WithLoss<N>,
    samples: &[Sample<N::Token>],
    recipe: &Recipe,
    device: &Device,
) -> Result<()> {
    let batches = loader::plan(samples, recipe, 0);
    if let Some(indices) = batches
        .first()
        .filter(|_| burn_kindling::is_accelerated(device))
    {
        let Batch { sequences, targets } = Batch::<N>::new(samples, indices, device)?;
        let loss = loss::<N>(model.network.forward(sequences), targets);
        // Fusion skips work whose results are dropped first.
        let _grads = GradientsParams::from_grads(loss.backward(), model);
        device.sync()?;
    }
    Ok(())
}
