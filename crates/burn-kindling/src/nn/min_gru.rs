use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay};
use burn::nn::{Linear, LinearConfig};
use burn::tensor::{Device, Tensor};

use super::project;
use crate::check::companion;
use crate::{ScanOptions, Segments, gated_recurrence};

const LAYER: &str = "MinGru";

/// Configuration of a [`MinGru`] layer.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct MinGruConfig {
    /// The width of the input.
    pub d_input: usize,
    /// The width of the state.
    pub d_hidden: usize,
}

impl MinGruConfig {
    /// Builds the layer.
    ///
    /// ```
    /// # use burn_kindling::nn::MinGruConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let gru = MinGruConfig::new(8, 4).init(&device);
    /// assert_eq!(gru.update.weight.dims(), [8, 4]);
    /// ```
    pub fn init(&self, device: &Device) -> MinGru {
        let linear = LinearConfig::new(self.d_input, self.d_hidden);
        MinGru {
            update: linear.init(device),
            candidate: linear.init(device),
        }
    }
}

/// The minimal GRU of Feng et al. 2024, "Were RNNs All We Needed?":
/// `h[t] = (1 - z[t]) * h[t - 1] + z[t] * candidate(x[t])`, with `z[t] = sigmoid(update(x[t]))`.
///
/// Its gates see only the input, so a whole sequence is one [`gated_recurrence`].
#[derive(Module, Debug)]
#[module(custom_display)]
#[non_exhaustive]
pub struct MinGru {
    /// Gives how much of the state each step replaces, before the sigmoid.
    pub update: Linear,
    /// Gives what replaces it.
    pub candidate: Linear,
}

impl MinGru {
    /// `[batch, length, d_input]` to the state after each step, `[batch, length, d_hidden]`.
    /// `initial` is `[batch, d_hidden]`, and zeros if `None`.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::nn::MinGruConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let gru = MinGruConfig::new(8, 4).init(&device);
    /// assert_eq!(gru.forward(Tensor::ones([2, 5, 8], &device), None).dims(), [2, 5, 4]);
    /// ```
    #[track_caller]
    pub fn forward(&self, x: Tensor<3>, initial: Option<Tensor<2>>) -> Tensor<3> {
        let (logits, inputs) = self.terms(x);
        if let Some(initial) = &initial {
            let [batch, _, d_hidden] = inputs.dims();
            companion(LAYER, "initial", initial, &inputs, &[batch, d_hidden]);
        }
        let initial = initial.map(|state| state.unsqueeze_dim(1));
        gated_recurrence(logits, inputs, initial, ScanOptions::dim(1))
    }

    /// Packed `[rows, d_input]` to `[rows, d_hidden]`. No state passes between segments.
    /// `initial` is `[segments, d_hidden]`, and zeros if `None`.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{Segments, nn::MinGruConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let gru = MinGruConfig::new(8, 4).init(&device);
    /// let segments = Segments::from_lengths(&[2, 1], &device)?;
    /// let states = gru.forward_packed(Tensor::ones([3, 8], &device), &segments, None);
    /// // Both segments start afresh, from the same input.
    /// let row = |row| states.clone().narrow(0, row, 1);
    /// assert!(row(0).all_close(row(2), None, Some(1e-6)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward_packed(
        &self,
        x: Tensor<2>,
        segments: &Segments,
        initial: Option<Tensor<2>>,
    ) -> Tensor<2> {
        let (logits, inputs) = self.terms(x);
        gated_recurrence(
            logits,
            inputs,
            initial,
            ScanOptions::dim(0).with_segments(segments),
        )
    }

    /// One step: `[batch, d_input]` and the state so far, or `None` at the start, to the next state.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::nn::MinGruConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let gru = MinGruConfig::new(8, 4).init(&device);
    /// let x = Tensor::<2>::ones([1, 8], &device);
    /// let second = gru.step(x.clone(), Some(gru.step(x, None)));
    /// let states = gru.forward(Tensor::ones([1, 2, 8], &device), None);
    /// assert!(second.all_close(states.narrow(1, 1, 1).squeeze_dim(1), None, Some(1e-6)));
    /// ```
    #[track_caller]
    pub fn step(&self, x: Tensor<2>, state: Option<Tensor<2>>) -> Tensor<2> {
        self.forward(x.unsqueeze_dim(1), state).squeeze_dim(1)
    }

    #[track_caller]
    fn terms<const D: usize>(&self, x: Tensor<D>) -> (Tensor<D>, Tensor<D>) {
        (
            project(LAYER, &self.update, x.clone()),
            project(LAYER, &self.candidate, x),
        )
    }
}

impl ModuleDisplay for MinGru {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        super::on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        let [d_input, d_hidden] = self.update.weight.shape().dims();
        content
            .add("d_input", &d_input)
            .add("d_hidden", &d_hidden)
            .optional()
    }
}
