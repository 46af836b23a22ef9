//! An optimizer for small models, whose steps are bound by how many ops the host can queue.

mod backend;
#[cfg(feature = "_cube")]
mod cube;

use std::fmt;

use burn::backend::Dispatch;
use burn::config::Config;
use burn::optim::{
    AdamW, AdamWConfig, AdamWState, AdaptiveMomentumState, LearningRate, ModuleOptimizer, Optimizer,
};
use burn::tensor::{Device, Tensor};
use kindling_kernels::adamw::Step;

use crate::backend::optional::MaybeFloat;
use crate::check::{companion, runs_kernels};
use backend::AdamWOps;

const OP: &str = "FusedAdamW";

/// Configuration of [`FusedAdamW`]. The defaults are Burn's.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct FusedAdamWConfig {
    /// How much of the gradient's running mean each step keeps.
    #[config(default = 0.9)]
    pub beta_1: f32,
    /// The same, for the gradient's square.
    #[config(default = 0.999)]
    pub beta_2: f32,
    /// Added to the root of that second mean.
    #[config(default = 1e-5)]
    pub epsilon: f32,
    /// The share of each parameter that a step of rate 1 takes away.
    #[config(default = 1e-4)]
    pub weight_decay: f32,
}

impl FusedAdamWConfig {
    /// Builds the optimizer of a whole module.
    ///
    /// # Panics
    ///
    /// As [`Self::build`] does.
    ///
    /// ```
    /// use burn::optim::GradientsParams;
    /// use burn_kindling::optim::FusedAdamWConfig;
    ///
    /// # let device = burn::tensor::Device::flex().autodiff();
    /// let model = burn::nn::LinearConfig::new(2, 1).init(&device);
    /// let loss = |model: &burn::nn::Linear| model.forward(burn::tensor::Tensor::<2>::ones([1, 2], &device));
    /// let before = loss(&model).into_scalar::<f32>();
    /// let grads = GradientsParams::from_grads(loss(&model).backward(), &model);
    /// let model = FusedAdamWConfig::new().init().step(0.1, model, grads);
    /// assert!(loss(&model).into_scalar::<f32>() < before);
    /// ```
    #[track_caller]
    pub fn init(&self) -> ModuleOptimizer {
        self.build().into()
    }

    /// Builds the optimizer of single tensors.
    ///
    /// # Panics
    ///
    /// If a beta is not from 0 up to, but not including, 1, or `epsilon` or `weight_decay` is
    /// negative or not finite.
    ///
    /// ```
    /// use burn::optim::Optimizer;
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::optim::FusedAdamWConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let optimizer = FusedAdamWConfig::new().with_weight_decay(0.0).build();
    /// let (parameter, grad) = (Tensor::<1>::zeros([1], &device), Tensor::ones([1], &device));
    /// // The first step moves a parameter by the rate.
    /// let (parameter, _state) = optimizer.step(0.1, parameter, grad, None);
    /// assert!((parameter.into_scalar::<f32>() + 0.1).abs() < 1e-4);
    /// ```
    #[track_caller]
    pub fn build(&self) -> FusedAdamW {
        for (name, beta) in [("beta_1", self.beta_1), ("beta_2", self.beta_2)] {
            assert!(
                (0.0..1.0).contains(&beta),
                "{OP}: `{name}` must be at least 0 and below 1, not {beta}"
            );
        }
        for (name, value) in [
            ("epsilon", self.epsilon),
            ("weight_decay", self.weight_decay),
        ] {
            assert!(
                (0.0..f32::INFINITY).contains(&value),
                "{OP}: `{name}` must be finite and at least 0, not {value}"
            );
        }
        let stock = AdamWConfig::new()
            .with_beta_1(self.beta_1)
            .with_beta_2(self.beta_2)
            .with_epsilon(self.epsilon)
            .with_weight_decay(self.weight_decay);
        FusedAdamW {
            config: self.clone(),
            stock: stock.build(),
        }
    }
}

/// Burn's [`AdamW`] as one op for each parameter, where Burn's queues sixteen.
///
/// Its state is Burn's own, so each resumes from the other's checkpoints, unless those are AMSGrad's.
/// As there, the moments have the parameter's type, and small gradients vanish from them in f16.
#[derive(Clone)]
pub struct FusedAdamW {
    config: FusedAdamWConfig,
    stock: AdamW,
}

impl fmt::Debug for FusedAdamW {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FusedAdamW").field(&self.config).finish()
    }
}

impl Optimizer for FusedAdamW {
    type State<const D: usize> = AdamWState<D>;

    fn step<const D: usize>(
        &self,
        rate: LearningRate,
        parameter: Tensor<D>,
        grad: Tensor<D>,
        state: Option<AdamWState<D>>,
    ) -> (Tensor<D>, Option<AdamWState<D>>) {
        check_operands(&parameter, &grad, state.as_ref());
        if !runs_kernels(OP, &parameter, 0) {
            return self.stock.step(rate, parameter, grad, state);
        }
        let (done, moments) = state.map_or((0, [None, None]), |AdamWState { momentum }| {
            (
                momentum.time,
                [Some(momentum.moment_1), Some(momentum.moment_2)],
            )
        });
        let operand = |tensor: Tensor<D>| tensor.without_autodiff().into_dispatch();
        let [parameter, grad] = [parameter, grad].map(operand);
        let [first, second] = moments.map(|moment| MaybeFloat::new(moment.map(operand)));
        let step = Step {
            rate,
            weight_decay: self.config.weight_decay.into(),
            betas: [self.config.beta_1, self.config.beta_2].map(f64::from),
            epsilon: self.config.epsilon.into(),
            number: done + 1,
        };
        let updated: [_; 3] = Dispatch::adamw_step(parameter, grad, first, second, step).into();
        let [parameter, first, second] = updated.map(Tensor::from_dispatch);
        let momentum = AdaptiveMomentumState::new(step.number, first, second);
        (parameter, Some(AdamWState { momentum }))
    }

    fn to_device<const D: usize>(state: AdamWState<D>, device: &Device) -> AdamWState<D> {
        AdamW::to_device(state, device)
    }
}

fn check_operands<const D: usize>(
    parameter: &Tensor<D>,
    grad: &Tensor<D>,
    state: Option<&AdamWState<D>>,
) {
    let shape = parameter.dims();
    companion(OP, "grad", grad, parameter, &shape);
    let Some(AdamWState { momentum }) = state else {
        return;
    };
    assert!(
        momentum.max_moment_2.is_none(),
        "{OP}: the state is AMSGrad's, which only Burn's AdamW can go on from"
    );
    for moment in [&momentum.moment_1, &momentum.moment_2] {
        companion(OP, "state", moment, parameter, &shape);
    }
}
