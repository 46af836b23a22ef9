//! The type in which a model computes.

use anyhow::{Result, ensure};
use burn::tensor::{DType, Device};
use burn_kindling::{FusedAdamWConfig, LossScaling, MultiTensorAdamW};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// The value of `--precision`. In each, the weights and the optimizer's state are f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// Single precision
    #[default]
    F32,
    /// The range of f32, with 8 bits of precision
    Bf16,
    /// 11 bits of precision, and a range that needs loss scaling
    F16,
}

impl Precision {
    /// The type of the activations.
    pub fn dtype(self) -> DType {
        match self {
            Self::F32 => DType::F32,
            Self::Bf16 => DType::BF16,
            Self::F16 => DType::F16,
        }
    }

    /// As `--precision` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::Bf16 => "bf16",
            Self::F16 => "f16",
        }
    }

    /// Refuses a device that cannot compute in this type.
    pub fn ensure_supported(self, device: &Device) -> Result<()> {
        ensure!(
            device.supports_dtype(self.dtype()),
            "{device:?} cannot compute in {}; choose another --precision or --device",
            self.name()
        );
        Ok(())
    }

    /// `config`, with loss scaling if this type needs it.
    pub fn optimizer(self, config: FusedAdamWConfig) -> FusedAdamWConfig {
        config.with_loss_scaling((self == Self::F16).then(LossScaling::new))
    }

    /// Says on standard error how loss scaling went, if this type needs it.
    pub(super) fn print_loss_scale(self, optimizer: &MultiTensorAdamW) {
        if self == Self::F16 {
            let report = optimizer.report();
            let (scale, skipped) = (report.loss_scale, report.skipped_steps);
            eprintln!("loss scale: {scale}, after {skipped} skipped steps");
        }
    }
}
