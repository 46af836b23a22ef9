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
    /// Chooses the activation. There is no dropout, and `epsilon` is 1e-5, until you set them.
    ///
    /// ```
    /// # use burn_kindling::{Activation, NormOptions};
    /// let options = NormOptions::new(Activation::Mish);
    /// assert_eq!(options, options.with_epsilon(1e-5).with_dropout(0.0));
    /// ```
    pub fn new(activation: Activation) -> Self {
        let usual = NormSpec::new(activation);
        Self {
            activation,
            epsilon: usual.epsilon,
            dropout: usual.dropout,
        }
    }

    /// Sets the number that is added to each row's variance before its square root is taken. It
    /// must be finite and at least 0.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{Activation, NormOptions, activation_norm};
    /// # let device = burn::tensor::Device::flex();
    /// let options = NormOptions::new(Activation::Maxout { pieces: 1 }).with_epsilon(3.0);
    /// let x = Tensor::<2>::from_floats([[-1.0, 1.0]], &device);
    /// let (zeros, ones) = (Tensor::zeros([2], &device), Tensor::ones([2], &device));
    /// let normalised = activation_norm(x, zeros.clone(), ones, zeros, None, options);
    /// assert_eq!(normalised.into_data().try_to_vec::<f32>()?, [-0.5, 0.5]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// Sets the probability of dropping each normalized value, which must be at least 0 and below
    /// 1. The values that stay are divided by `1 - dropout`, so that their mean is unchanged.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{Activation, NormOptions, activation_norm};
    /// # let device = burn::tensor::Device::flex();
    /// let options = NormOptions::new(Activation::Mish).with_dropout(0.5);
    /// let x = Tensor::<2>::zeros([1, 8], &device);
    /// let (zeros, ones) = (Tensor::zeros([8], &device), Tensor::ones([8], &device));
    /// // With a gamma of 0 and a beta of 1, each value is 1 before dropout.
    /// let dropped = activation_norm(x, zeros.clone(), zeros, ones, None, options);
    /// assert!(dropped.into_data().iter::<f32>().all(|value| value == 0.0 || value == 2.0));
    /// ```
    pub fn with_dropout(self, dropout: f64) -> Self {
        Self { dropout, ..self }
    }

    pub(super) fn spec(&self) -> NormSpec {
        let mut spec = NormSpec::new(self.activation);
        (spec.epsilon, spec.dropout) = (self.epsilon, self.dropout);
        spec
    }
}
