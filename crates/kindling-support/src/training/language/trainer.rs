//! The training loop of a language model.
//!
//! One pass over a corpus can take hours, so a checkpoint is saved every so many steps, where the
//! classifiers save one after each epoch. The run's folder is the same, with checkpoint numbers in
//! the place of epochs.

use anyhow::{Context, Result};
use burn::lr_scheduler::LrSchedulerRecord;
use burn::lr_scheduler::module_lr_scheduler::ModuleLrScheduler;
use burn::prelude::*;
use burn_kindling::{FusedAdamWConfig, MultiTensorAdamW};
use serde::Serialize;

use super::batch::HostBatch;
use super::packing::Packing;
use super::progress::Progress;
use super::{LanguageModel, LanguageStep, Window, training_step};
use crate::device::waiting_for;
use crate::training::batch::token_count;
use crate::training::checkpoints::PARTS;
use crate::training::run_folder::RunFolder;
use crate::training::settings::Settings;
use crate::training::{Recipe, TrainingArgs, WEIGHT_DECAY, warm_up_then_decay};

const MAX_GRAD_NORM: f32 = 1.0;
/// A language model's gradients are often below Burn's default of 1e-5, which would damp them.
const ADAM_EPSILON: f32 = 1e-8;

/// Trains `model` on `windows`, and returns it ready for inference.
///
/// `description` has a field for whatever else a resumed run must repeat, such as the model's shape
/// and its first weights. A resumed run ends with the weights that it would have had unbroken.
pub fn train<M: LanguageModel>(
    model: M,
    description: &impl Serialize,
    windows: &[Window],
    args: &TrainingArgs,
    checkpoint_every: usize,
    device: &Device,
) -> Result<M> {
    let recipe = &args.recipe;
    let description = Description {
        checkpoint_every,
        model: description,
    };
    let settings = Settings::new(recipe, &description, windows)?;
    let folder = RunFolder::claim(&args.run_dir, args.resume, settings)?;

    // Rotated, so that neighbouring seeds share no epoch's order and no step's dropout.
    let seed = |count: usize| recipe.seed.rotate_left(32).wrapping_add(count as u64);
    let packing = Packing::new(windows, recipe.batch_size);
    let batches = || (0..recipe.epochs).flat_map(|epoch| packing.epoch(seed(epoch)));
    let (steps, sequences) = batches().fold((0, 0), |(steps, most), batch| {
        (steps + 1, batch.len().max(most))
    });
    eprintln!(
        "training {} parameters on {} tokens, in {steps} steps of {}",
        model.num_params(),
        token_count(windows),
        packing.rows
    );
    let done = usize::min(steps, folder.epochs_done() * checkpoint_every);
    if done > 0 {
        eprintln!("resuming after step {done}");
    } else if args.resume {
        eprintln!("no checkpoint had been saved, so the run starts from its beginning");
    }

    let (model, optimizer, mut scheduler) = restore(model.train(), recipe, steps, &folder)?;
    let step =
        training_step(model, optimizer, packing.rows, sequences, device)?.with_seed(seed(done));
    let mut step = if args.capture {
        step
    } else {
        step.uncaptured()
    };
    let mut progress = Progress::new("step", done, steps);
    for (number, pieces) in (1..).zip(batches()).skip(done) {
        let batch = HostBatch::of_pieces(
            pieces
                .into_iter()
                .map(|(index, rows)| (&windows[index], rows)),
        );
        let mut learn = || batch.run(&mut step, scheduler.step());
        let is_first = number == done + 1;
        let loss = match is_first {
            true => waiting_for("the first step", device, || {
                learn().and_then(|loss| Ok(device.sync().map(|()| loss)?))
            })?,
            false => learn()?,
        };
        progress.count(loss, batch.rows());

        let saves = number % checkpoint_every == 0 || number == steps;
        // Before the save, so that a run which has diverged keeps its good checkpoints.
        if is_first || saves || progress.is_due() {
            progress
                .report()
                .context("training failed; try a lower --learning-rate")?;
        }
        if saves {
            save(
                &step,
                &scheduler,
                &folder,
                number.div_ceil(checkpoint_every),
            )?;
        }
    }
    if args.capture {
        eprintln!("steps: {}", step.status());
    }
    recipe.precision.print_loss_scale(step.optimizer());
    Ok(step.into_parts().0.valid())
}

#[derive(Serialize)]
struct Description<T> {
    checkpoint_every: usize,
    #[serde(flatten)]
    model: T,
}

/// All that a step changes, as the folder's last checkpoint has it or else as it starts.
fn restore<M: Module>(
    model: M,
    recipe: &Recipe,
    steps: usize,
    folder: &RunFolder,
) -> Result<(M, MultiTensorAdamW, ModuleLrScheduler)> {
    let config = FusedAdamWConfig::new()
        .with_weight_decay(WEIGHT_DECAY)
        .with_epsilon(ADAM_EPSILON)
        .with_max_grad_norm(Some(MAX_GRAD_NORM));
    let config = recipe.precision.optimizer(config);
    let scheduler = warm_up_then_decay(recipe.learning_rate, steps)?;
    let number = folder.epochs_done();
    if number == 0 {
        let optimizer = config.init_multi_tensor(&model);
        return Ok((model, optimizer, scheduler));
    }
    let [weights, moments, rates] = PARTS.map(|part| folder.checkpoints.path(part, number));
    let load = || -> Result<_> {
        let model = model.try_load_file(weights)?;
        let optimizer = config.init_multi_tensor(&model).load(moments)?;
        Ok((
            model,
            optimizer,
            scheduler.load_record(LrSchedulerRecord::load(rates)?),
        ))
    };
    load().with_context(|| format!("cannot load checkpoint {number}"))
}

fn save<M: Module>(
    step: &LanguageStep<M>,
    scheduler: &ModuleLrScheduler,
    folder: &RunFolder,
    number: usize,
) -> Result<()> {
    let [weights, moments, rates] = PARTS.map(|part| folder.checkpoints.path(part, number));
    let save = || -> Result<()> {
        step.model().save_file(weights)?;
        step.optimizer().save(moments)?;
        scheduler.to_record().save(rates)?;
        PARTS
            .into_iter()
            .try_for_each(|part| folder.list_saved(part, number))
    };
    save().with_context(|| format!("cannot save checkpoint {number}"))
}
