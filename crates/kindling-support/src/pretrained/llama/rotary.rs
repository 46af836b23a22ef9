//! The ways in which Llamas slow their rotary embedding, to reach over a longer context.

use std::f64::consts::TAU;

use anyhow::{Context, Result, bail, ensure};
use burn_kindling::nn::RotaryConfig;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::pretrained::check_positive;

/// The context that the model was first trained on.
const ORIGINAL_CONTEXT: &str = "original_max_position_embeddings";

/// The value of `rope_parameters`, or of `rope_scaling` in an older config.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct RopeParameters(Map<String, Value>);

impl RopeParameters {
    /// These parameters, or `other` if there are none.
    pub fn or(&self, other: &Self) -> Self {
        if self.0.is_empty() { other } else { self }.clone()
    }

    /// Replaces the original context, if one is given.
    pub fn with_original_context(mut self, tokens: Option<usize>) -> Self {
        if let Some(tokens) = tokens {
            self.0.insert(ORIGINAL_CONTEXT.into(), tokens.into());
        }
        self
    }

    /// `theta` is the base if these parameters have none.
    pub fn rotary(&self, theta: f64, head_dim: usize) -> Result<RotaryConfig> {
        let base = self.number("rope_theta", Some(theta))?;
        ensure!(base >= 1.0, "`rope_theta` must be at least 1, not {base}");
        let share = self.number("partial_rotary_factor", Some(1.0))?;
        ensure!(
            share == 1.0,
            "`partial_rotary_factor` is {share}, and only 1.0 is supported"
        );

        let plain = (0..head_dim)
            .step_by(2)
            .map(|dim| base.powf(-(dim as f64) / head_dim as f64));
        let kind = self.0.get("rope_type").or(self.0.get("type"));
        let frequencies = match kind.map_or(Some("default"), Value::as_str) {
            Some("default") => None,
            Some("linear") => {
                let factor = self.number("factor", None)?;
                Some(plain.map(|frequency| frequency / factor).collect())
            }
            Some("llama3") => Some(plain.map(self.llama3()?).collect()),
            _ => bail!(
                "the rotary scaling is {}, and only \"default\", \"linear\" and \"llama3\" are supported",
                kind.unwrap_or(&Value::Null)
            ),
        };
        Ok(RotaryConfig::new(base).with_frequencies(frequencies))
    }

    /// Llama 3 slows the pairs that turn fewer than `low` times over its original context, leaves
    /// those that turn more than `high` times, and blends between the two.
    fn llama3(&self) -> Result<impl Fn(f64) -> f64> {
        let factor = self.number("factor", None)?;
        let context = self.number(ORIGINAL_CONTEXT, None)?;
        let low = self.number("low_freq_factor", None)?;
        let high = self.number("high_freq_factor", None)?;
        ensure!(
            low < high,
            "`low_freq_factor` ({low}) must be below `high_freq_factor` ({high})"
        );
        Ok(move |frequency: f64| {
            let turns = context * frequency / TAU;
            let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
            frequency * (kept + (1.0 - kept) / factor)
        })
    }

    fn number(&self, name: &str, default: Option<f64>) -> Result<f64> {
        let number = self.0.get(name).map_or(default, Value::as_f64);
        let number =
            number.with_context(|| format!("the rotary embedding needs a number as `{name}`"))?;
        check_positive(name, number)?;
        Ok(number)
    }
}
