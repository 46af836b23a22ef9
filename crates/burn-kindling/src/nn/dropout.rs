use burn::config::Config;
use burn::module::{Content, DisplaySettings, Flag, Module, ModuleDisplay, Param};
use burn::tensor::Tensor;

use crate::dropout::{check_probability, named_dropout};

const LAYER: &str = "FusedDropout";

/// Configuration of a [`FusedDropout`] layer.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct FusedDropoutConfig {
    /// The probability of dropping each value.
    pub probability: f64,
}

impl FusedDropoutConfig {
    /// Builds the layer.
    ///
    /// # Panics
    ///
    /// Panics unless `probability` is at least 0 and below 1.
    #[track_caller]
    pub fn init(&self) -> FusedDropout {
        check_probability(LAYER, "probability", self.probability);
        FusedDropout {
            probability: self.probability,
            training: Param::from_bool(true),
        }
    }
}

/// Applies [`dropout`](crate::dropout()) in training. It takes the place of Burn's `Dropout` in a
/// model that a [`TrainingStep`](crate::TrainingStep) is to capture.
///
/// As with Burn's layer, values are dropped only under autodiff, and not once the layer is frozen.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::nn::FusedDropoutConfig;
/// let layer = FusedDropoutConfig::new(0.5).init();
/// let least = |device| layer.forward(Tensor::<1>::ones([100], &device)).min().into_scalar::<f32>();
/// assert_eq!((least(Device::flex().autodiff()), least(Device::flex())), (0.0, 1.0));
/// ```
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct FusedDropout {
    probability: f64,
    training: Param<Flag>,
}

impl FusedDropout {
    /// Drops some of `x`, which may have any shape.
    #[track_caller]
    pub fn forward<const D: usize>(&self, x: Tensor<D>) -> Tensor<D> {
        match self.training.is_enabled() && x.is_autodiff() {
            true => named_dropout(LAYER, x, self.probability),
            false => x,
        }
    }
}

impl ModuleDisplay for FusedDropout {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        super::on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        content.add("probability", &self.probability).optional()
    }
}
