use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay};
use burn::nn::{Linear, LinearConfig};
use burn::tensor::{Device, Tensor};
use kindling_kernels::scan::Gating;

use super::parameters::{check_linear_sizes, project};
use crate::check::companion;
use crate::linear::Fork;
use crate::scan::named_recurrence;
use crate::{ScanOptions, Segments};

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
    /// # Panics
    ///
    /// Panics if the parameters are [too large](crate#limits) for the device.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::nn::MinGruConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let gru = MinGruConfig::new(8, 4).init(&device);
    /// assert_eq!(gru.update.weight.dims(), [8, 4]);
    /// ```
    #[track_caller]
    pub fn init(&self, device: &Device) -> MinGru {
        check_linear_sizes(LAYER, device, [self.d_input, self.d_hidden], 2);
        let linear = LinearConfig::new(self.d_input, self.d_hidden);
        MinGru {
            update: linear.init(device),
            candidate: linear.init(device),
        }
    }
}

/// The minimal GRU of Feng et al. 2024, "Were RNNs All We Needed?".
///
/// Its state is `h[t] = (1 - z[t]) * h[t - 1] + z[t] * candidate(x[t])`, where the gate is
/// `z[t] = sigmoid(update(x[t]))`. The gate depends only on the input and not on the state, so a
/// whole sequence is computed in parallel by one [`gated_recurrence`](crate::gated_recurrence).
///
/// [`forward`](Self::forward) takes sequences of one length,
/// [`forward_packed`](Self::forward_packed) takes a packed batch, and [`step`](Self::step) takes
/// one step at a time for generation. All three give the same states.
#[derive(Module, Debug)]
#[module(custom_display)]
#[non_exhaustive]
pub struct MinGru {
    /// The linear layer whose sigmoid says how much of the state each step replaces.
    pub update: Linear,
    /// The linear layer that gives the value to replace it with.
    pub candidate: Linear,
}

impl MinGru {
    /// Returns the state after each step of each sequence.
    ///
    /// `x` has shape `[batch, length, d_input]`, and the result has shape
    /// `[batch, length, d_hidden]`. The state before the first step is `initial`, of shape
    /// `[batch, d_hidden]`, or zeros if that is `None`.
    ///
    /// # Panics
    ///
    /// Panics if the shape, type or device of `x` or `initial` does not match the layer.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::module::Param;
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::nn::MinGruConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let mut gru = MinGruConfig::new(1, 1).init(&device);
    /// for (linear, weight) in [(&mut gru.update, 0.0), (&mut gru.candidate, 1.0)] {
    ///     linear.weight = Param::from_tensor(Tensor::from_floats([[weight]], &device));
    ///     linear.bias = None;
    /// }
    /// // These weights move the state half of the way to each input.
    /// let states = gru.forward(Tensor::from_floats([[[8.0], [8.0], [0.0]]], &device), None);
    /// assert_eq!(states.into_data().try_to_vec::<f32>()?, [4.0, 6.0, 3.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward(&self, x: Tensor<3>, initial: Option<Tensor<2>>) -> Tensor<3> {
        let (logits, inputs) = self.terms(x);
        batch_states(logits, inputs, initial)
    }

    /// Returns the state after each row of a packed batch. No state passes from one segment to the
    /// next.
    ///
    /// `x` has shape `[rows, d_input]`, and the result has shape `[rows, d_hidden]`. Each segment
    /// starts from its row of `initial`, of shape `[segments, d_hidden]`, or from zeros if that is
    /// `None`.
    ///
    /// # Panics
    ///
    /// Panics in the same cases as [`Self::forward`], and if `segments` does not have exactly the
    /// rows of `x`.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::module::Param;
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{Segments, nn::MinGruConfig};
    /// # let device = burn::tensor::Device::flex();
    /// # let mut gru = MinGruConfig::new(1, 1).init(&device);
    /// # for (linear, weight) in [(&mut gru.update, 0.0), (&mut gru.candidate, 1.0)] {
    /// #     linear.weight = Param::from_tensor(Tensor::from_floats([[weight]], &device));
    /// #     linear.bias = None;
    /// # }
    /// // The weights of `gru` move the state half of the way to each input.
    /// let segments = Segments::from_lengths(&[2, 1], &device)?;
    /// let x = Tensor::from_floats([[8.0], [8.0], [8.0]], &device);
    /// let states = gru.forward_packed(x, &segments, None);
    /// assert_eq!(states.into_data().try_to_vec::<f32>()?, [4.0, 6.0, 4.0]);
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
        named_recurrence(
            LAYER,
            Gating::Logits,
            logits,
            inputs,
            initial,
            ScanOptions::dim(0).with_segments(segments),
        )
    }

    /// Takes one step, and returns the next state.
    ///
    /// `x` has shape `[batch, d_input]`. `state` is what the last step returned, of shape
    /// `[batch, d_hidden]`, or `None` at the start.
    ///
    /// # Panics
    ///
    /// Panics in the same cases as [`Self::forward`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::module::Param;
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::nn::MinGruConfig;
    /// # let device = burn::tensor::Device::flex();
    /// # let mut gru = MinGruConfig::new(1, 1).init(&device);
    /// # for (linear, weight) in [(&mut gru.update, 0.0), (&mut gru.candidate, 1.0)] {
    /// #     linear.weight = Param::from_tensor(Tensor::from_floats([[weight]], &device));
    /// #     linear.bias = None;
    /// # }
    /// // The weights of `gru` move the state half of the way to each input.
    /// let x = Tensor::<2>::from_floats([[8.0]], &device);
    /// let first = gru.step(x.clone(), None);
    /// assert_eq!(first.clone().into_scalar::<f32>(), 4.0);
    /// assert_eq!(gru.step(x, Some(first)).into_scalar::<f32>(), 6.0);
    /// ```
    #[track_caller]
    pub fn step(&self, x: Tensor<2>, state: Option<Tensor<2>>) -> Tensor<2> {
        // A reshape of `x` could copy it before its size has been checked.
        let (logits, inputs) = self.terms(x);
        batch_states(logits.unsqueeze_dim(1), inputs.unsqueeze_dim(1), state).squeeze_dim(1)
    }

    #[track_caller]
    fn terms<const D: usize>(&self, x: Tensor<D>) -> (Tensor<D>, Tensor<D>) {
        let mut x = Fork::new(x);
        (
            project(LAYER, &self.update, &mut x),
            project(LAYER, &self.candidate, &mut x),
        )
    }
}

#[track_caller]
fn batch_states(logits: Tensor<3>, inputs: Tensor<3>, initial: Option<Tensor<2>>) -> Tensor<3> {
    if let Some(initial) = &initial {
        let [batch, _, d_hidden] = inputs.dims();
        companion(LAYER, "initial", initial, &inputs, &[batch, d_hidden]);
    }
    let initial = initial.map(|state| state.unsqueeze_dim(1));
    named_recurrence(
        LAYER,
        Gating::Logits,
        logits,
        inputs,
        initial,
        ScanOptions::dim(1),
    )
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
