//! The mixer of Mamba.

use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay, Param};
use burn::nn::Linear;
use burn::nn::conv::Conv1d;
use burn::tensor::{Device, Tensor, TensorData};
use kindling_kernels::recurrent::{MAX_STATES, MAX_TAPS};

use super::{MambaState, check_up_to, columns, convolve, depthwise, rates, time_step_biases};
use crate::nn::parameters::{check_sizes, floats, linear, project};
use crate::nn::{check_nonzero, on_one_line};
use crate::recurrent::named_selective_scan;
use crate::{Segments, SelectiveInput};

const LAYER: &str = "Mamba";

/// Configuration of a [`Mamba`] layer.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct MambaConfig {
    /// The width of the input and of the output.
    pub d_model: usize,
    /// The states of each channel, from 1 to 256.
    #[config(default = 16)]
    pub d_state: usize,
    /// The taps of the convolution, from 1 to 16.
    #[config(default = 4)]
    pub d_conv: usize,
    /// The layer has `expand * d_model` channels.
    #[config(default = 2)]
    pub expand: usize,
    /// The rank of the map to the time steps. `None` stands for `d_model / 16`, rounded up.
    pub dt_rank: Option<usize>,
    /// Whether the first and the last linear layer have a bias.
    #[config(default = false)]
    pub bias: bool,
    /// Whether the convolution has a bias.
    #[config(default = true)]
    pub conv_bias: bool,
}

impl MambaConfig {
    /// Builds the layer. State `i` of each channel decays at the rate `i + 1`, and the channels'
    /// time steps are spread evenly in logarithm from 0.001 to 0.1.
    ///
    /// # Panics
    ///
    /// Panics if a size is 0 or past its limit, or if the parameters are [too large](crate#limits)
    /// for the device.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::nn::MambaConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let mamba = MambaConfig::new(8).with_d_state(4).init(&device);
    /// assert_eq!(mamba.A_log.dims(), [16, 4]);
    /// ```
    #[track_caller]
    pub fn init(&self, device: &Device) -> Mamba {
        let (model, states) = (self.d_model, self.d_state);
        let rank = self.dt_rank.unwrap_or(model.div_ceil(16));
        check_nonzero(LAYER, "d_model", model);
        check_nonzero(LAYER, "expand", self.expand);
        check_nonzero(LAYER, "dt_rank", rank);
        check_up_to(LAYER, "d_state", states, MAX_STATES);
        check_up_to(LAYER, "d_conv", self.d_conv, MAX_TAPS);
        let width = model.saturating_mul(self.expand);
        let (both, selection) = (width.saturating_mul(2), rank.saturating_add(2 * states));
        let shapes: [&[usize]; 6] = [
            &[model, both],
            &[width, self.d_conv],
            &[width, selection],
            &[rank, width],
            &[width, states],
            &[width, model],
        ];
        check_sizes(LAYER, device, &shapes, 1);

        let mut dt_proj = linear(rank, width, false, device);
        dt_proj.bias = Some(time_step_biases(width, device));
        let logs = (0..width * states).map(|at| ((at % states + 1) as f64).ln());
        let logs = TensorData::new(logs.collect::<Vec<_>>(), [width, states]);
        Mamba {
            in_proj: linear(model, both, self.bias, device),
            conv1d: depthwise(width, self.d_conv, self.conv_bias, device),
            x_proj: linear(width, selection, false, device),
            dt_proj,
            A_log: Param::from_tensor(Tensor::from_data(logs, device)),
            D: Param::from_tensor(Tensor::ones([width], device)),
            out_proj: linear(width, model, self.bias, device),
        }
    }
}

/// The mixer of Gu and Dao 2023, "Mamba: Linear-Time Sequence Modeling with Selective State Spaces",
/// on a packed batch.
///
/// It widens each row, applies a [`causal_conv1d`](crate::causal_conv1d) and a gated
/// [`selective_scan`](crate::selective_scan), and narrows the row again. It has no norm and no
/// residual. Its parameters have the names of those of `MambaMixer` in Hugging Face's
/// `transformers`, and may stay f32 beside f16 or bf16 rows.
#[derive(Module, Debug)]
#[module(custom_display)]
#[non_exhaustive]
pub struct Mamba {
    /// Gives each row's channels, and then their gates.
    pub in_proj: Linear,
    /// Holds the convolution's weight and bias. Its other settings are not used.
    pub conv1d: Conv1d,
    /// Gives each row's input to `dt_proj`, and then its `b` and its `c`.
    pub x_proj: Linear,
    /// Gives the time steps, before their softplus.
    pub dt_proj: Linear,
    /// The logarithm of the rate at which each state decays, of shape `[channels, d_state]`.
    pub A_log: Param<Tensor<2>>,
    /// How much of each channel skips the scan.
    pub D: Param<Tensor<1>>,
    /// Gives the output.
    pub out_proj: Linear,
}

impl Mamba {
    /// Returns the output for each row of a packed batch, and each segment's final state.
    ///
    /// `x` and the output have shape `[rows, d_model]`. Each segment carries on from its part of
    /// `initial`, or starts afresh if that is `None`. To generate, pass one row for each sequence,
    /// with the state that the last call returned.
    ///
    /// # Panics
    ///
    /// Panics if the shape, type or device of `x` or `initial` does not match the layer, or if
    /// `segments` does not have exactly the rows of `x`.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::{Distribution, Tensor};
    /// # use burn_kindling::{Segments, nn::MambaConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let mamba = MambaConfig::new(8).init(&device);
    /// let x = Tensor::<2>::random([5, 8], Distribution::Default, &device);
    /// let (whole, _) = mamba.forward(x.clone(), &Segments::single(5, &device), None);
    ///
    /// // Four rows as a prompt, and then one step.
    /// let (_, state) = mamba.forward(x.clone().narrow(0, 0, 4), &Segments::single(4, &device), None);
    /// let (next, _) = mamba.forward(x.narrow(0, 4, 1), &Segments::single(1, &device), Some(state));
    /// assert!(next.all_close(whole.narrow(0, 4, 1), None, Some(1e-6)));
    /// ```
    #[track_caller]
    pub fn forward(
        &self,
        x: Tensor<2>,
        segments: &Segments,
        initial: Option<MambaState>,
    ) -> (Tensor<2>, MambaState) {
        let [width, states] = self.A_log.shape().dims();
        let [rank, _] = self.dt_proj.weight.shape().dims();
        let (before_conv, before_scan) = initial.map(|state| (state.conv, state.scan)).unzip();

        let [x, gate] = columns(project(LAYER, &self.in_proj, x), [width; 2]);
        let (x, conv) = convolve(LAYER, &self.conv1d, x, segments, before_conv);

        let selection = project(LAYER, &self.x_proj, x.clone());
        let [low_rank, b, c] = columns(selection, [rank, states, states]);
        // The scan adds the bias in full precision.
        let unbiased = Linear {
            weight: self.dt_proj.weight.clone(),
            bias: None,
        };
        let delta = project(LAYER, &unbiased, low_rank);
        let mut scan = SelectiveInput::new(x, delta, rates(&self.A_log), b, c)
            .with_skip(floats(&self.D))
            .with_gate(gate)
            .with_softplus(true);
        if let Some(bias) = &self.dt_proj.bias {
            scan = scan.with_delta_bias(floats(bias));
        }
        if let Some(initial) = before_scan {
            scan = scan.with_initial(initial);
        }
        let (y, scan) = named_selective_scan(LAYER, scan, segments);
        (project(LAYER, &self.out_proj, y), MambaState { conv, scan })
    }
}

impl ModuleDisplay for Mamba {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        let [channels, d_model] = self.out_proj.weight.shape().dims();
        let [_, d_state] = self.A_log.shape().dims();
        content
            .add("d_model", &d_model)
            .add("channels", &channels)
            .add("d_state", &d_state)
            .add("d_conv", &self.conv1d.kernel_size)
            .optional()
    }
}
