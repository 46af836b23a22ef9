//! The loop that trains on one device.
//!
//! burn-train's own loops update one parameter at a time, so they can neither scale the loss nor be
//! captured. This one feeds the same metrics and display, and saves the same checkpoints.

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::{Context, Result};
use burn::data::dataloader::Progress;
use burn::data::dataset::DatasetError;
use burn::lr_scheduler::LrSchedulerRecord;
use burn::lr_scheduler::module_lr_scheduler::ModuleLrScheduler;
use burn::module::Module;
use burn::train::checkpoint::Checkpointer;
use burn::train::{
    EventProcessorTraining, InferenceStep, Interrupter, Learner, LearnerEvent,
    SupervisedLearningStrategy, SupervisedTrainingEventProcessor, TrainLoader, TrainingComponents,
    TrainingError, TrainingItem, ValidLoader,
};
use burn_kindling::{CaptureStatus, FusedAdamWConfig};

use super::checkpointer::PartCheckpointer;
use super::checkpoints::PARTS;
use super::loader::plan;
use super::step::WithLoss;
use super::stepper::{Captured, Plain, Stepper};
use super::{Capacity, Network, Recipe, RunFolder, Sample, TrainingArgs};

type Events<N> = SupervisedTrainingEventProcessor<WithLoss<N>>;

pub struct OneDevice<N: Network> {
    /// burn-train lends a strategy only by shared reference.
    stepper: RefCell<Box<dyn Stepper<N>>>,
    scheduler: RefCell<ModuleLrScheduler>,
    samples: Vec<Sample<N::Token>>,
    recipe: Recipe,
    folder: Arc<RunFolder>,
}

impl<N: Network> OneDevice<N> {
    /// Goes on from the folder's last checkpoint, whose weights `model` already has.
    pub fn new(
        model: &WithLoss<N>,
        optimizer: &FusedAdamWConfig,
        scheduler: &ModuleLrScheduler,
        samples: &[Sample<N::Token>],
        TrainingArgs {
            recipe, capture, ..
        }: &TrainingArgs,
        folder: &Arc<RunFolder>,
    ) -> Result<Self> {
        let (network, mut scheduler) = (model.network.clone(), scheduler.clone());
        let optimizer = recipe.precision.optimizer(optimizer.clone());
        let mut optimizer = optimizer.init_multi_tensor(&network);
        let epochs_done = folder.epochs_done();
        if epochs_done > 0 {
            let [_, moments, rates] = PARTS.map(|part| folder.checkpoints.path(part, epochs_done));
            let unreadable = |path: &std::path::Path| format!("cannot load {}", path.display());
            optimizer = optimizer
                .load(&moments)
                .with_context(|| unreadable(&moments))?;
            let record = LrSchedulerRecord::load(&rates).with_context(|| unreadable(&rates))?;
            scheduler = scheduler.load_record(record);
        }

        let batches = |epochs: usize| (0..epochs).flat_map(|epoch| plan(samples, recipe, epoch));
        // Rotated, so that neighbouring seeds share no step's dropout.
        let seed = recipe
            .seed
            .rotate_left(32)
            .wrapping_add(batches(epochs_done).count() as u64);
        let stepper: Box<dyn Stepper<N>> = if *capture {
            let capacity = Capacity::of(samples, batches(recipe.epochs));
            let step = capacity.step(network, optimizer)?.with_seed(seed);
            Box::new(Captured { step, capacity })
        } else {
            let device = network.devices().swap_remove(0);
            Box::new(Plain {
                network: Some(network),
                optimizer,
                device,
                seed,
            })
        };
        Ok(Self {
            stepper: RefCell::new(stepper),
            scheduler: RefCell::new(scheduler),
            samples: samples.to_vec(),
            recipe: recipe.clone(),
            folder: folder.clone(),
        })
    }

    /// Says on standard error whether the steps were captured, and how loss scaling went.
    pub fn print_summary(&self) {
        let stepper = self.stepper.borrow();
        if let Some(status) = stepper.capture() {
            eprintln!("steps: {status}");
        }
        self.recipe.precision.print_loss_scale(stepper.optimizer());
    }

    fn model(&self) -> WithLoss<N> {
        WithLoss {
            network: self.stepper.borrow().network(),
        }
    }

    /// `epoch` is counted from 1. One that is interrupted is not saved.
    fn run_epoch(
        &self,
        epoch: usize,
        eval: &ValidLoader<WithLoss<N>>,
        events: &mut Events<N>,
        interrupter: &Interrupter,
    ) -> Result<(), TrainingError> {
        self.learn(epoch, events, interrupter)?;
        if interrupter.should_stop() {
            return Ok(());
        }
        let model = self.model();
        evaluate(&model.valid(), epoch, eval, events)?;
        events.process_train(LearnerEvent::EndEpoch(epoch))?;
        events.flush()?;

        let folder = &self.folder;
        let [weights, moments, rates] = PARTS.map(|part| PartCheckpointer {
            folder: folder.clone(),
            part,
        });
        weights.save(epoch, model.into_record())?;
        moments.save(epoch, self.stepper.borrow().optimizer().to_record())?;
        Ok(rates.save(epoch, self.scheduler.borrow().to_record())?)
    }

    fn learn(
        &self,
        epoch: usize,
        events: &mut Events<N>,
        interrupter: &Interrupter,
    ) -> Result<(), TrainingError> {
        let (mut stepper, total_items) = (self.stepper.borrow_mut(), self.samples.len());
        events.process_train(LearnerEvent::StartSplit {
            epoch_number: epoch,
            total_items,
        })?;
        let mut items_done = 0;
        for (iteration, indices) in (1..).zip(plan(&self.samples, &self.recipe, epoch - 1)) {
            if interrupter.should_stop() {
                break;
            }
            // The metrics read from the device on another thread, which would spoil a recording.
            if stepper.capture() == Some(&CaptureStatus::Pending) {
                events.flush()?;
            }
            let rate = self.scheduler.borrow_mut().step();
            let scores = stepper.step(rate.clone(), &self.samples, &indices);
            let scores = scores.map_err(|error| DatasetError::new(std::io::Error::other(error)))?;
            items_done += indices.len();
            let progress = Progress::new(items_done, total_items, Some("sequences".to_owned()));
            let item = TrainingItem::new(scores, progress, Some(iteration), Some(rate));
            events.process_train(LearnerEvent::ProcessedItem(item))?;
        }
        Ok(events.process_train(LearnerEvent::EndSplit(epoch))?)
    }
}

fn evaluate<N: Network>(
    model: &WithLoss<N>,
    epoch: usize,
    eval: &ValidLoader<WithLoss<N>>,
    events: &mut Events<N>,
) -> Result<(), TrainingError> {
    let total_items = eval.num_items();
    events.process_valid(LearnerEvent::StartSplit {
        epoch_number: epoch,
        total_items,
    })?;
    let (mut batches, mut iteration) = (eval.iter(), 0);
    while let Some(batch) = batches.next() {
        iteration += 1;
        let item = TrainingItem::new(
            model.step(batch?),
            batches.progress(),
            Some(iteration),
            None,
        );
        events.process_valid(LearnerEvent::ProcessedItem(item))?;
    }
    Ok(events.process_valid(LearnerEvent::EndSplit(epoch))?)
}

impl<N: Network> SupervisedLearningStrategy<WithLoss<N>> for OneDevice<N> {
    fn fit(
        &self,
        components: TrainingComponents<WithLoss<N>>,
        learner: Learner<WithLoss<N>>,
        _train: TrainLoader<WithLoss<N>>,
        eval: ValidLoader<WithLoss<N>>,
        first_epoch: usize,
    ) -> (WithLoss<N>, Events<N>) {
        // It holds the first weights.
        drop(learner);
        let (mut events, interrupter) = (components.event_processor, components.interrupter);
        for epoch in
            (first_epoch..=components.num_epochs).take_while(|_| !interrupter.should_stop())
        {
            interrupter.fail_on_error(self.run_epoch(epoch, &eval, &mut events, &interrupter));
        }
        (self.model(), events)
    }
}
