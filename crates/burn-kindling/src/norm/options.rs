use kindling_kernels::norm::{Activation, NormSpec};
use serde::{Deserialize, Serialize};

/// The settings of [`activation_norm`](crate::activation_norm).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NormOptions {
    activation: Activation,
    epsilon: f64,
    dropout: f64,
}

impl NormOptions {
    /// With no dropout, and an `epsilon` of 1e-5.
    pub fn new(activation: Activation) -> Self {
        let usual = NormSpec::new(activation);
        Self {
            activation,
            epsilon: usual.epsilon,
            dropout: usual.dropout,
        }
    }

    /// Sets what is added to each row's variance.
    pub fn with_epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// Drops each normalised value with this probability, and scales up the rest to make up for it.
    pub fn with_dropout(self, dropout: f64) -> Self {
        Self { dropout, ..self }
    }

    pub(super) fn spec(&self) -> NormSpec {
        let mut spec = NormSpec::new(self.activation);
        (spec.epsilon, spec.dropout) = (self.epsilon, self.dropout);
        spec
    }
}
