//! The optimizer's settings.

use burn::config::Config;
use burn::grad_clipping::GradientClippingConfig;
use burn::module::Module;
use burn::optim::{AdamWConfig, ModuleOptimizer};
use kindling_kernels::adamw::Variant;
use kindling_kernels::adamw::multi_tensor::SCALE_RANGE;

use super::state::Resumable;
use super::{FusedAdamW, MultiTensorAdamW, OP};

/// The settings of [`FusedAdamW`] and [`MultiTensorAdamW`].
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
    /// If the norm of all the gradients together is above this, they are scaled down to it. It
    /// needs [`Self::init_multi_tensor`].
    pub max_grad_norm: Option<f32>,
    /// Whether to skip a step whose gradients are not all finite. `None` means `false`, unless
    /// there is loss scaling. It needs [`Self::init_multi_tensor`].
    pub skip_non_finite: Option<bool>,
    /// How to scale the loss, so that f16 can hold its gradients. It needs
    /// [`Self::init_multi_tensor`].
    pub loss_scaling: Option<LossScaling>,
}

/// Dynamic loss scaling, for training with f16 activations.
///
/// Gradients below 6e-8 are 0 in f16. So [`MultiTensorAdamW::scale_loss`] multiplies the loss by a
/// large number, and the step divides the gradients by it. A step whose gradients overflow is
/// skipped and halves the scale, and a long enough run of other steps doubles it.
#[derive(Config, Debug, Copy)]
#[non_exhaustive]
pub struct LossScaling {
    /// The scale of the first step, from 2^-32 to 2^32. A power of two rounds nothing.
    #[config(default = 65536.0)]
    pub initial_scale: f32,
    /// How many steps in a row must have finite gradients before the scale doubles.
    #[config(default = 2000)]
    pub growth_interval: u32,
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

    /// Builds an optimizer that updates all the parameters of `module` in a few launches. Load the
    /// module's weights first, because that changes the ids by which the optimizer knows them.
    ///
    /// # Panics
    ///
    /// Panics if a setting is out of range, or if `grad_clipping` is set, which is for one parameter
    /// at a time. It also panics unless `module` has parameters that require a gradient, all on one
    /// device.
    #[track_caller]
    pub fn init_multi_tensor(&self, module: &impl Module) -> MultiTensorAdamW {
        assert!(
            self.grad_clipping.is_none(),
            "{OP}: `grad_clipping` clips each parameter apart, and needs `init`; \
             with `init_multi_tensor`, set `max_grad_norm`"
        );
        if let Some(limit) = self.max_grad_norm {
            assert!(
                limit > 0.0 && limit.is_finite(),
                "{OP}: `max_grad_norm` must be finite and above 0, not {limit}"
            );
        }
        if let Some(LossScaling {
            initial_scale,
            growth_interval,
        }) = self.loss_scaling
        {
            assert!(
                (SCALE_RANGE.recip()..=SCALE_RANGE).contains(&initial_scale),
                "{OP}: `initial_scale` must be from 2^-32 to 2^32, not {initial_scale}"
            );
            assert!(
                (1..=i32::MAX as u32).contains(&growth_interval),
                "{OP}: `growth_interval` must be from 1 to {}, not {growth_interval}",
                i32::MAX
            );
            assert!(
                self.skip_non_finite != Some(false),
                "{OP}: `loss_scaling` must skip the steps that overflow, but `skip_non_finite` is false"
            );
        }
        MultiTensorAdamW::new(self.checked(), module)
    }

    /// Builds an optimizer that updates one tensor at a time, and leaves you to keep its state. To
    /// train a module, use [`Self::init`].
    ///
    /// # Panics
    ///
    /// Panics if a beta is below 0 or is not below 1, if `epsilon` or `weight_decay` is negative or
    /// not finite, or if the clipping threshold is negative or NaN. It also panics at a setting that
    /// needs [`Self::init_multi_tensor`].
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
        for (name, is_set) in [
            ("max_grad_norm", self.max_grad_norm.is_some()),
            ("skip_non_finite", self.skip_non_finite == Some(true)),
            ("loss_scaling", self.loss_scaling.is_some()),
        ] {
            assert!(
                !is_set,
                "{OP}: `{name}` needs all the gradients at once, so use `init_multi_tensor`"
            );
        }
        self.checked()
    }

    #[track_caller]
    fn checked(&self) -> FusedAdamW {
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
