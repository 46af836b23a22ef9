//! AdamW on all of a module's parameters at once.

#[cfg(feature = "_cube")]
mod cube;
mod members;
mod record;
mod stock;

use std::fmt;
use std::path::Path;

use burn::backend::DispatchTensor;
use burn::lr_scheduler::module_lr_scheduler::ModuleLearningRate;
use burn::module::{Module, ParamId};
use burn::optim::{GradientsParams, OptimizerRecord};
use burn::store::RecordError;
use burn::tensor::{Device, Tensor};
use kindling_kernels::adamw::multi_tensor::{NO_GRADIENT, Settings};

use self::members::Members;
use self::record::Snapshot;
use super::FusedAdamW;
use crate::check::same_device;
use crate::stock::widen;

const OP: &str = "MultiTensorAdamW";

/// AdamW that updates all of a module's parameters in a few launches, and in place.
/// [`FusedAdamWConfig::init_multi_tensor`](super::FusedAdamWConfig::init_multi_tensor) builds it.
///
/// It computes what [`FusedAdamW`] does, and each resumes from the other's checkpoints and from
/// those of Burn's `AdamW`. Its counts of steps, its loss scale and its decision to skip a step all
/// stay on the device, so a step never waits for the device, and a
/// [`TrainingStep`](crate::TrainingStep) can capture it.
///
/// # Examples
///
/// The gradient here is `[3, 4]`, whose norm is 5.
///
/// ```
/// use burn::nn::{Initializer, LinearConfig};
/// use burn::optim::GradientsParams;
/// use burn::tensor::{Device, Tensor};
/// use burn_kindling::optim::FusedAdamWConfig;
///
/// let device = Device::flex().autodiff();
/// let config = LinearConfig::new(2, 1).with_bias(false).with_initializer(Initializer::Zeros);
/// let model = config.init(&device);
/// let mut optimizer = FusedAdamWConfig::new().with_max_grad_norm(Some(1.0)).init_multi_tensor(&model);
///
/// let loss = model.forward(Tensor::<2>::from_floats([[3.0, 4.0]], &device));
/// let grads = GradientsParams::from_grads(loss.backward(), &model);
/// let model = optimizer.step(0.1, model, grads);
///
/// assert_eq!(optimizer.report().grad_norm, Some(5.0));
/// let expected = Tensor::from_floats([[-0.1], [-0.1]], &device);
/// assert!(model.weight.val().all_close(expected, None, Some(1e-4)));
/// ```
pub struct MultiTensorAdamW {
    single: FusedAdamW,
    members: Members,
    /// Which members had a gradient at the last step.
    stepped: Vec<bool>,
    state: Box<dyn State>,
}

/// What [`MultiTensorAdamW::report`] reads back from the device.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct StepReport {
    /// The norm of the last step's gradients together, without the loss scale and before clipping.
    /// It is measured only by an optimizer that clips or skips, and is 0 before the first step.
    pub grad_norm: Option<f32>,
    /// What the next loss will be multiplied by. It is 1 without loss scaling.
    pub loss_scale: f32,
    /// How many steps have been skipped, because their gradients were not finite.
    pub skipped_steps: usize,
}

/// When a step writes a parameter's new values over its old ones.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reuse {
    IfUnshared,
    /// A recorded step reads the same buffer at every replay.
    Always,
}

/// One member's part in a step. The tensors are without autodiff.
struct Update {
    number: usize,
    value: DispatchTensor,
    grad: DispatchTensor,
}

/// The moments, the counts and the loss scale, as the kernels or the stock path keep them.
trait State: Send + Sync {
    /// Takes each member's learning rate, or [`NO_GRADIENT`].
    fn set_rates(&mut self, rates: Vec<f32>);

    /// Returns the new values. `updates` are in the members' order.
    fn step(&mut self, updates: Vec<Update>, reuse: Reuse) -> Vec<DispatchTensor>;

    /// One f32.
    fn scale(&self) -> Tensor<1>;

    fn report(&self) -> StepReport;

    fn snapshot(&self, members: &Members) -> Snapshot;
}

impl MultiTensorAdamW {
    #[track_caller]
    pub(super) fn new(single: FusedAdamW, module: &impl Module) -> Self {
        let members = Members::of(module);
        Self {
            stepped: vec![false; members.len()],
            state: restore(&single, &members, Snapshot::initial(&single, &members)),
            single,
            members,
        }
    }

    /// Multiplies `loss` by the loss scale. Take the gradients of the result, and the next step
    /// divides them by the same number. Without loss scaling, this returns `loss` as it is.
    ///
    /// # Panics
    ///
    /// Panics if there is loss scaling and `loss` is not on the parameters' device.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::optim::{FusedAdamWConfig, LossScaling};
    /// # let device = burn::tensor::Device::flex().autodiff();
    /// # let model = burn::nn::LinearConfig::new(2, 1).init(&device);
    /// let config = FusedAdamWConfig::new().with_loss_scaling(Some(LossScaling::new()));
    /// let optimizer = config.init_multi_tensor(&model);
    /// let loss = Tensor::<1>::from_floats([0.5], &device);
    /// assert_eq!(optimizer.scale_loss(loss).into_scalar::<f32>(), 32768.0);
    /// ```
    #[track_caller]
    pub fn scale_loss<const D: usize>(&self, loss: Tensor<D>) -> Tensor<D> {
        if self.single.config.loss_scaling.is_none() {
            return loss;
        }
        same_device(OP, "loss", &loss.device(), self.device());
        let loss = widen(loss);
        let scale = self.state.scale().cast(loss.dtype());
        loss * scale.unsqueeze::<D>()
    }

    /// Updates each parameter of `module` that has a gradient. `rate` is a number, or what a
    /// `ModuleLrScheduler` gives.
    ///
    /// A parameter is updated in place unless a clone of it, or of the module, is still held. Then
    /// it is copied first, which takes a launch of its own.
    ///
    /// # Panics
    ///
    /// Panics if a rate is negative or not finite. It also panics at a gradient for a parameter that
    /// was frozen or absent when the optimizer was built, or that has changed its shape, type or
    /// device since.
    #[track_caller]
    pub fn step<M: Module>(
        &mut self,
        rate: impl Into<ModuleLearningRate>,
        module: M,
        grads: GradientsParams,
    ) -> M {
        self.update(&rate.into(), module, &grads, Reuse::IfUnshared)
    }

    /// Reads the gradients' norm, the loss scale and the count of skipped steps. It waits for the
    /// device, so call it now and then rather than at every step.
    pub fn report(&self) -> StepReport {
        self.state.report()
    }

    /// The optimizer's state, in the format of Burn's `AdamW` with the loss scale added.
    pub fn to_record(&self) -> OptimizerRecord {
        self.state
            .snapshot(&self.members)
            .into_record(&self.members)
    }

    /// Replaces the optimizer's state with that of `record`. A parameter that the record lacks
    /// starts afresh.
    ///
    /// # Errors
    ///
    /// Fails if the record is of another model, or is AMSGrad's and `amsgrad` is not set.
    pub fn load_record(self, record: OptimizerRecord) -> Result<Self, RecordError> {
        let Self {
            single,
            members,
            stepped,
            state,
        } = self;
        drop(state);
        let snapshot = Snapshot::from_record(record, &single, &members)?;
        let state = restore(&single, &members, snapshot);
        Ok(Self {
            single,
            members,
            stepped,
            state,
        })
    }

    /// Writes [`Self::to_record`] to a file.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), RecordError> {
        self.to_record().save(path)
    }

    /// Reads a file, and passes it to [`Self::load_record`].
    ///
    /// # Errors
    ///
    /// Fails as that does, or if the file cannot be read.
    pub fn load(self, path: impl AsRef<Path>) -> Result<Self, RecordError> {
        self.load_record(OptimizerRecord::load(path)?)
    }

    /// Where the parameters are, without autodiff.
    pub(crate) fn device(&self) -> &Device {
        self.members.device()
    }

    pub(crate) fn trains(&self, id: ParamId) -> bool {
        self.members.number_of(id).is_some()
    }

    #[track_caller]
    pub(crate) fn update<M: Module>(
        &mut self,
        rate: &ModuleLearningRate,
        module: M,
        grads: &GradientsParams,
        reuse: Reuse,
    ) -> M {
        let (module, updates, loan) = self.members.take(module, grads);
        if updates.is_empty() {
            return module;
        }
        self.stepped.fill(false);
        updates
            .iter()
            .for_each(|update| self.stepped[update.number] = true);
        self.set_rate(rate);
        loan.repay(module, self.state.step(updates, reuse))
    }

    /// Sets the rates of the members that the last step updated. It touches the device only if
    /// they have changed.
    #[track_caller]
    pub(crate) fn set_rate(&mut self, rate: &ModuleLearningRate) {
        let mut rates = Vec::with_capacity(self.stepped.len());
        for (member, &stepped) in self.members.iter().zip(&self.stepped) {
            let rate = rate.lr_from_param(member.id, Some(&member.path)) as f32;
            assert!(
                (0.0..f32::INFINITY).contains(&rate),
                "{OP}: the learning rate must be finite and at least 0, not {rate}"
            );
            rates.push(if stepped { rate } else { NO_GRADIENT });
        }
        self.state.set_rates(rates);
    }
}

fn restore(single: &FusedAdamW, members: &Members, snapshot: Snapshot) -> Box<dyn State> {
    let config = &single.config;
    let settings = Settings {
        betas: [config.beta_1, config.beta_2].map(f64::from),
        epsilon: config.epsilon.into(),
        weight_decay: config.weight_decay.into(),
        variant: single.variant,
        max_norm: config.max_grad_norm,
        skips: config.skip_non_finite == Some(true) || config.loss_scaling.is_some(),
        growth_interval: config.loss_scaling.map(|scaling| scaling.growth_interval),
    };
    #[cfg(feature = "_cube")]
    if crate::is_accelerated(members.device()) {
        return Box::new(cube::DeviceState::new(settings, members, snapshot));
    }
    Box::new(stock::HostState::new(
        single.clone(),
        settings,
        members,
        snapshot,
    ))
}

impl fmt::Debug for MultiTensorAdamW {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(OP).field(&self.single.config).finish()
    }
}
