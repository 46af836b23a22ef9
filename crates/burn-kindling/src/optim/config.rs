//! The optimizer's settings.

use burn::config::Config;
use burn::grad_clipping::GradientClippingConfig;
use burn::optim::{AdamWConfig, ModuleOptimizer};
use kindling_kernels::adamw::Variant;

use super::state::Resumable;
use super::{FusedAdamW, OP};

/// The settings of [`FusedAdamW`].
///
/// The defaults are Burn's, and a file saved from Burn's [`AdamWConfig`] loads as this type with
/// all its settings.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct FusedAdamWConfig {
    /// How much of the gradient's running mean each step keeps.
    #[config(default = 0.9)]
    pub beta_1: f32,
    /// How much of the running mean of the gradient's square each step keeps.
    #[config(default = 0.999)]
    pub beta_2: f32,
    /// This is added to the square root of the mean square, so that no step divides by zero.
    #[config(default = 1e-5)]
    pub epsilon: f32,
    /// Each step shrinks a parameter by this fraction, times the learning rate.
    #[config(default = 1e-4)]
    pub weight_decay: f32,
    /// Whether to decay only the elements that the step already moves towards zero. `None` means
    /// `false`.
    pub cautious_weight_decay: Option<bool>,
    /// Whether to use the largest mean square so far in place of the latest, as AMSGrad does.
    /// `None` means `false`.
    pub amsgrad: Option<bool>,
    /// How to clip each parameter's gradient before the step.
    pub grad_clipping: Option<GradientClippingConfig>,
}

impl FusedAdamWConfig {
    /// Builds an optimizer that updates every parameter of a module. The [module
    /// page](crate::optim) shows it in a training loop.
    ///
    /// When it loads a checkpoint, the state stays on the host until the next step, which moves it
    /// to each parameter's device. So a run resumes on any device, whatever `Device::default()` is.
    ///
    /// # Panics
    ///
    /// Panics if a setting is out of range, as [`Self::build`] describes.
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

    /// Builds an optimizer that updates one tensor at a time, and leaves you to keep its state. To
    /// train a module, use [`Self::init`].
    ///
    /// # Panics
    ///
    /// Panics if a beta is below 0 or is not below 1, if `epsilon` or `weight_decay` is negative or
    /// not finite, or if the clipping threshold is negative or NaN.
    ///
    /// # Examples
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
