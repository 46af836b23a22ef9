//! The optimizer's settings.

use burn::config::Config;
use burn::grad_clipping::GradientClippingConfig;
use burn::optim::{AdamWConfig, ModuleOptimizer};
use kindling_kernels::adamw::Variant;

use super::state::Resumable;
use super::{FusedAdamW, OP};

/// Configuration of [`FusedAdamW`]. The defaults are Burn's, and a file saved from Burn's
/// [`AdamWConfig`] loads as this with all its settings.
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
    /// Whether to decay only the elements that the step already moves towards zero. `None` is no.
    pub cautious_weight_decay: Option<bool>,
    /// Whether to divide by the largest second mean so far, as AMSGrad does. `None` is no.
    pub amsgrad: Option<bool>,
    /// How to clip each parameter's gradient before the step.
    pub grad_clipping: Option<GradientClippingConfig>,
}

impl FusedAdamWConfig {
    /// Builds the optimizer of a whole module.
    ///
    /// State that it loads stays on the host until the next step, which puts it beside each
    /// parameter. So a run resumes on any device, whatever `Device::default()` is.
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
        let mut optimizer = self.build();
        let clipping = optimizer.config.grad_clipping.take();
        let optimizer = ModuleOptimizer::from(Resumable(optimizer));
        match clipping {
            Some(clipping) => optimizer.with_grad_clipping(clipping.init()),
            None => optimizer,
        }
    }

    /// Builds the optimizer of single tensors.
    ///
    /// # Panics
    ///
    /// If a beta is not from 0 up to, but not including, 1, if `epsilon` or `weight_decay` is negative
    /// or not finite, or if the clipping threshold is negative or NaN.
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
        if let Some(GradientClippingConfig::Value(limit) | GradientClippingConfig::Norm(limit)) =
            self.grad_clipping
        {
            assert!(
                limit >= 0.0,
                "{OP}: `grad_clipping` must be at least 0, not {limit}"
            );
        }
        let variant = Variant {
            amsgrad: self.amsgrad == Some(true),
            cautious: self.cautious_weight_decay == Some(true),
        };
        let stock = AdamWConfig::new()
            .with_beta_1(self.beta_1)
            .with_beta_2(self.beta_2)
            .with_epsilon(self.epsilon)
            .with_weight_decay(self.weight_decay)
            .with_cautious_weight_decay(variant.cautious)
            .with_amsgrad(variant.amsgrad);
        FusedAdamW {
            config: self.clone(),
            variant,
            stock: stock.build(),
        }
    }
}
