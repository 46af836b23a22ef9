//! Training steps that are recorded once and then replayed.

mod buffers;
mod graph;
mod inputs;
mod outputs;
mod recording;
mod row_buffer;

use std::fmt;

use burn::lr_scheduler::module_lr_scheduler::ModuleLearningRate;
use burn::module::Module;
use burn::optim::GradientsParams;
use burn::tensor::Tensor;

use self::buffers::Untrained;
pub use self::inputs::{RefillError, StepInputs};
pub use self::outputs::StepOutput;
use self::recording::Recording;
pub use self::row_buffer::RowBuffer;
use crate::backend::overwrite::Refills;
use crate::linear::with_fixed_rows;
use crate::optim::{MultiTensorAdamW, Reuse};
use crate::random::{SeedTable, counting_seeds, host_seed};

const OP: &str = "TrainingStep";

/// The runs before the one that records. They give the parameters buffers of their own, and show
/// what a step changes: Burn's running statistics take two steps to move.
const PLAIN_RUNS: u64 = 2;

/// A model's forward pass, backward pass and update, recorded once and then replayed on new batches.
///
/// A replay costs the host about as much as a few ops, however many the step has. The first two
/// runs are plain, the third records, and later ones replay. A step that cannot be recorded goes on
/// running plainly, with the same results, and [`Self::status`] says why.
///
/// The step owns all that a replay touches: the model, the optimizer, and the [inputs](StepInputs),
/// which have a fixed capacity and are refilled in place. The learning rate and the seeds of
/// Kindling's random ops are new at each run. **Any other value that `forward` takes from the host
/// stays as it was at the recording**, such as a counter or a `Segments`' lengths.
///
/// # Examples
///
/// This fits `y = 3 * x` on batches of up to four rows. The spare rows are zeros, which add nothing
/// to this loss.
///
/// ```
/// use burn::nn::{Initializer, LinearConfig};
/// use burn::tensor::{Device, TensorData};
/// use burn_kindling::{FusedAdamWConfig, RowBuffer, TrainingStep};
///
/// let device = Device::flex().autodiff();
/// let config = LinearConfig::new(1, 1).with_bias(false).with_initializer(Initializer::Zeros);
/// let model = config.init(&device);
/// let optimizer = FusedAdamWConfig::new().init_multi_tensor(&model);
/// let rows = || RowBuffer::<2>::new([4, 1], 0.0, &device);
///
/// let mut step = TrainingStep::new(model, optimizer, (rows(), rows()), |model, (x, y)| {
///     (model.forward(x.tensor()) - y.tensor()).square().sum()
/// });
/// for _ in 0..200 {
///     step.run(0.1, (TensorData::from([[1.0], [2.0]]), TensorData::from([[3.0], [6.0]])))?;
/// }
/// assert!((step.model().weight.val().into_scalar::<f32>() - 3.0).abs() < 0.01);
/// assert_eq!(step.status().to_string(), "uncaptured, because only a CubeCL device can record");
/// # Ok::<(), burn_kindling::RefillError>(())
/// ```
pub struct TrainingStep<M, I, O = Tensor<1>> {
    /// First, so that it is dropped before the buffers that it uses.
    recording: Option<Recording<O>>,
    work: Work<M, I, O>,
    status: CaptureStatus,
    untrained: Untrained,
    refills: Refills,
    seed: Option<u64>,
    runs: u64,
    /// How many seeds the last plain run drew.
    seeds_drawn: usize,
}

/// Whether a [`TrainingStep`] replays a recording. It prints as a phrase.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CaptureStatus {
    /// It has not yet tried to record, which it does at its third run.
    Pending,
    /// Each run is a replay.
    Captured,
    /// Each run is plain, for this reason.
    Uncaptured(String),
}

impl fmt::Display for CaptureStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pending => f.write_str("not yet captured"),
            Self::Captured => f.write_str("captured"),
            Self::Uncaptured(reason) => write!(f, "uncaptured, because {reason}"),
        }
    }
}

impl<M: Module, I: StepInputs, O: StepOutput> TrainingStep<M, I, O> {
    /// Makes a step of `forward`, which returns the loss, or the loss and one more tensor.
    /// `optimizer` must have been built for `model`. The step applies its loss scale.
    ///
    /// `forward` sees the inputs at their full capacity, and must keep the spare rows out of the
    /// loss. It is called several times at the run that records, and never once that has succeeded.
    pub fn new(
        model: M,
        optimizer: MultiTensorAdamW,
        inputs: I,
        forward: impl Fn(&M, &I) -> O + 'static,
    ) -> Self {
        let status = match crate::is_accelerated(optimizer.device()) {
            true => CaptureStatus::Pending,
            false => CaptureStatus::Uncaptured("only a CubeCL device can record".to_owned()),
        };
        Self {
            recording: None,
            untrained: Untrained::of(&model, &optimizer),
            refills: Refills::default(),
            work: Work {
                model: Some(model),
                optimizer,
                inputs,
                forward: Box::new(forward),
            },
            status,
            seed: None,
            runs: 0,
            seeds_drawn: 0,
        }
    }

    /// Makes run `n`, counted from 0, draw what it would draw inside
    /// [`seeded(seed + n, ..)`](crate::seeded). To resume, add the number of steps already taken.
    /// Without this, the seed comes from the device's generator.
    #[must_use]
    pub fn with_seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// Makes every later run plain. Use it to debug, or where `forward` reads changing values from
    /// the host.
    #[must_use]
    pub fn uncaptured(mut self) -> Self {
        self.recording = None;
        self.status = CaptureStatus::Uncaptured("capture was turned off".to_owned());
        self
    }

    /// Refills the inputs with `batch`, takes one step at this learning `rate`, and returns what
    /// `forward` gave, without autodiff. Later runs do not change the result.
    ///
    /// While the third run records, no other thread may use the device.
    ///
    /// # Errors
    ///
    /// Fails if the batch does not fit the inputs. No step is taken, and the next run is unaffected.
    ///
    /// # Panics
    ///
    /// Panics as [`MultiTensorAdamW::step`] does, or if the device fails.
    #[track_caller]
    pub fn run(
        &mut self,
        rate: impl Into<ModuleLearningRate>,
        batch: I::Batch<'_>,
    ) -> Result<O, RefillError> {
        let (rate, device) = (rate.into(), self.work.optimizer.device());
        let seed = self
            .seed
            .get_or_insert_with(|| host_seed(device))
            .wrapping_add(self.runs);
        self.refills.run(|| {
            self.work.inputs.refill(batch)?;
            if let Some(recording) = &mut self.recording {
                self.work.optimizer.set_rate(&rate);
                recording.reseed(seed);
            }
            Ok::<_, RefillError>(())
        })?;
        self.runs += 1;

        if let Some(recording) = &self.recording {
            return Ok(recording.replay());
        }
        if self.status == CaptureStatus::Pending && self.runs > PLAIN_RUNS {
            let unchanged = self
                .untrained
                .check(self.work.model(), &self.work.optimizer);
            match unchanged
                .and_then(|()| Recording::new(&mut self.work, &rate, seed, self.seeds_drawn))
            {
                Ok((recording, output)) => {
                    (self.recording, self.status) = (Some(recording), CaptureStatus::Captured);
                    return Ok(output);
                }
                Err(reason) => self.status = CaptureStatus::Uncaptured(reason),
            }
        }
        let pass = self.work.differentiate(seed, None);
        self.seeds_drawn = pass.seeds_drawn;
        self.work.update(&rate, &pass.grads, Reuse::IfUnshared);
        Ok(pass.output)
    }

    /// Whether runs are replays, and if not, why.
    pub fn status(&self) -> &CaptureStatus {
        &self.status
    }

    /// The model as it is now, to evaluate or to save. Later runs do not change it, so unless
    /// the step is uncaptured this copies the trained parameters.
    pub fn model(&self) -> M {
        let model = self.work.model().clone();
        match self.status {
            CaptureStatus::Uncaptured(_) => model,
            _ => buffers::with_copies(model, &self.work.optimizer),
        }
    }

    /// The optimizer, for its record and its report.
    pub fn optimizer(&self) -> &MultiTensorAdamW {
        &self.work.optimizer
    }

    /// Ends the training, and frees the recording.
    pub fn into_parts(self) -> (M, MultiTensorAdamW) {
        drop(self.recording);
        (self.work.model.expect(NO_PANIC), self.work.optimizer)
    }
}

impl<M, I, O> fmt::Debug for TrainingStep<M, I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut step = f.debug_struct(OP);
        step.field("status", &self.status)
            .field("runs", &self.runs)
            .finish_non_exhaustive()
    }
}

const NO_PANIC: &str = "TrainingStep: the model was lost when an update panicked";

type Forward<M, I, O> = dyn Fn(&M, &I) -> O;

/// A step, as it runs plainly or while it is recorded.
struct Work<M, I, O> {
    /// The optimizer takes it by value, to update it in place.
    model: Option<M>,
    optimizer: MultiTensorAdamW,
    inputs: I,
    /// Not `Send`, which keeps the step on the stream that it was recorded on.
    forward: Box<Forward<M, I, O>>,
}

/// The results of a forward and a backward pass.
struct Pass<O> {
    output: O,
    grads: GradientsParams,
    seeds_drawn: usize,
}

impl<M: Module, I, O: StepOutput> Work<M, I, O> {
    fn model(&self) -> &M {
        self.model.as_ref().expect(NO_PANIC)
    }

    /// It changes nothing, so it can be run again.
    fn differentiate(&self, seed: u64, seeds: Option<&SeedTable>) -> Pass<O> {
        let forward = || with_fixed_rows(|| (self.forward)(self.model(), &self.inputs));
        let (output, seeds_drawn) = counting_seeds(seed, seeds, forward);
        let (loss, output) = (
            self.optimizer.scale_loss(output.loss()),
            output.without_autodiff(),
        );
        Pass {
            output,
            grads: GradientsParams::from_grads(loss.backward(), self.model()),
            seeds_drawn,
        }
    }

    #[track_caller]
    fn update(&mut self, rate: &ModuleLearningRate, grads: &GradientsParams, reuse: Reuse) {
        let model = self.model.take().expect(NO_PANIC);
        self.model = Some(self.optimizer.update(rate, model, grads, reuse));
    }
}
