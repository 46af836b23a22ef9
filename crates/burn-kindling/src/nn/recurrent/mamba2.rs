//! The mixer of Mamba-2.

use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay, Param};
use burn::nn::conv::Conv1d;
use burn::nn::{Linear, RmsNorm, RmsNormConfig};
use burn::tensor::{Device, Tensor};
use kindling_kernels::recurrent::{MAX_KEY_DIM, MAX_TAPS};

use super::{
    Mamba2State, check_up_to, columns, convolve, depthwise, head_log_rates, join_heads, rates,
    split_heads, time_step_biases,
};
use crate::check::element_count;
use crate::elementwise::named_scale_bias;
use crate::gated::named_swiglu;
use crate::nn::parameters::{check_sizes, floats, linear, project};
use crate::nn::{check_nonzero, check_positive, on_one_line};
use crate::norm::named_rms_norm;
use crate::recurrent::named_ssd;
use crate::{Segments, SsdInput};

const LAYER: &str = "Mamba2";

/// Configuration of a [`Mamba2`] layer.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct Mamba2Config {
    /// The width of the input and of the output.
    pub d_model: usize,
    /// The states of each channel, from 1 to 256.
    #[config(default = 128)]
    pub d_state: usize,
    /// The taps of the convolution, from 1 to 16.
    #[config(default = 4)]
    pub d_conv: usize,
    /// The layer has `expand * d_model` channels.
    #[config(default = 2)]
    pub expand: usize,
    /// The channels of each head. It must divide the layer's channels.
    #[config(default = 64)]
    pub head_dim: usize,
    /// The groups of heads. Each group has its own `b` and `c`, and is normalized by itself.
    #[config(default = 1)]
    pub groups: usize,
    /// Whether the two linear layers have a bias.
    #[config(default = false)]
    pub bias: bool,
    /// Whether the convolution has a bias.
    #[config(default = true)]
    pub conv_bias: bool,
    /// What the norm adds to the mean of the squares.
    #[config(default = 1e-5)]
    pub epsilon: f64,
}

impl Mamba2Config {
    /// Builds the layer. The heads decay at rates that are spread evenly from 1 to 16, and their
    /// time steps are spread evenly in logarithm from 0.001 to 0.1.
    ///
    /// # Panics
    ///
    /// Panics if a size is 0 or past its limit, if `head_dim` does not divide the channels, if
    /// `groups` does not divide the heads, if `epsilon` is not above 0, or if the parameters are
    /// [too large](crate#limits) for the device.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::nn::Mamba2Config;
    /// # let device = burn::tensor::Device::flex();
    /// // 16 channels make 4 heads.
    /// let mamba = Mamba2Config::new(8).with_head_dim(4).init(&device);
    /// assert_eq!(mamba.A_log.dims(), [4]);
    /// ```
    #[track_caller]
    pub fn init(&self, device: &Device) -> Mamba2 {
        let (model, head_dim, groups) = (self.d_model, self.head_dim, self.groups);
        check_nonzero(LAYER, "d_model", model);
        check_nonzero(LAYER, "expand", self.expand);
        check_nonzero(LAYER, "groups", groups);
        check_nonzero(LAYER, "head_dim", head_dim);
        check_up_to(LAYER, "d_state", self.d_state, MAX_KEY_DIM);
        check_up_to(LAYER, "d_conv", self.d_conv, MAX_TAPS);
        check_positive(LAYER, "epsilon", self.epsilon);
        let width = element_count(LAYER, &[self.expand, model]);
        assert!(
            width.is_multiple_of(head_dim),
            "{LAYER}: `head_dim` ({head_dim}) must divide `expand * d_model` ({width})"
        );
        let heads = width / head_dim;
        assert!(
            heads.is_multiple_of(groups),
            "{LAYER}: `groups` ({groups}) must divide the number of heads ({heads})"
        );
        let convolved = width + element_count(LAYER, &[2, groups, self.d_state]);
        let projected = width + convolved + heads;
        let shapes: [&[usize]; 3] = [
            &[model, projected],
            &[convolved, self.d_conv],
            &[width, model],
        ];
        check_sizes(LAYER, device, &shapes, 1);

        let norm = RmsNormConfig::new(width).with_epsilon(self.epsilon);
        Mamba2 {
            in_proj: linear(model, projected, self.bias, device),
            conv1d: depthwise(convolved, self.d_conv, self.conv_bias, device),
            dt_bias: time_step_biases(heads, device),
            A_log: head_log_rates(heads, device),
            D: Param::from_tensor(Tensor::ones([heads], device)),
            norm: norm.init(device),
            out_proj: linear(width, model, self.bias, device),
            groups,
            d_state: self.d_state,
        }
    }
}

/// The mixer of Dao and Gu 2024, "Transformers are SSMs", on a packed batch.
///
/// It widens each row, applies a [`causal_conv1d`](crate::causal_conv1d) and [`ssd`](crate::ssd),
/// gates and normalizes the result, and narrows the row again. It has no norm before it and no
/// residual. Its parameters have the names of those of `Mamba2Mixer` in Hugging Face's
/// `transformers`, and may stay f32 beside f16 or bf16 rows.
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct Mamba2 {
    /// Gives each row's gates, its channels, its `b`, its `c` and its time steps, in that order.
    pub in_proj: Linear,
    /// Holds the weight and the bias of the convolution over the channels, `b` and `c`. Its other
    /// settings are not used.
    pub conv1d: Conv1d,
    /// What each head adds to its time step, before the softplus.
    pub dt_bias: Param<Tensor<1>>,
    /// The logarithm of the rate at which each head decays.
    pub A_log: Param<Tensor<1>>,
    /// How much of each head's channels skips the scan.
    pub D: Param<Tensor<1>>,
    /// Holds the weight and the epsilon of the norm, which follows the gate.
    pub norm: RmsNorm,
    /// Gives the output.
    pub out_proj: Linear,
    groups: usize,
    d_state: usize,
}

impl Mamba2 {
    /// Returns the output for each row of a packed batch, and each segment's final state, as
    /// [`Mamba::forward`](super::Mamba::forward) does.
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
    /// # use burn_kindling::{Segments, nn::Mamba2Config};
    /// # let device = burn::tensor::Device::flex();
    /// let mamba = Mamba2Config::new(8).with_head_dim(4).init(&device);
    /// let x = Tensor::<2>::random([5, 8], Distribution::Default, &device);
    /// let (whole, _) = mamba.forward(x.clone(), &Segments::single(5, &device), None);
    ///
    /// // Four rows as a prompt, and then one step.
    /// let (_, state) = mamba.forward(x.clone().narrow(0, 0, 4), &Segments::single(4, &device), None);
    /// assert_eq!(state.scan.dims(), [1, 4, 4, 128]);
    /// let (next, _) = mamba.forward(x.narrow(0, 4, 1), &Segments::single(1, &device), Some(state));
    /// assert!(next.all_close(whole.narrow(0, 4, 1), None, Some(1e-5)));
    /// ```
    #[track_caller]
    pub fn forward(
        &self,
        x: Tensor<2>,
        segments: &Segments,
        initial: Option<Mamba2State>,
    ) -> (Tensor<2>, Mamba2State) {
        let [heads] = self.A_log.shape().dims();
        let [width, _] = self.out_proj.weight.shape().dims();
        let states = self.groups * self.d_state;
        let (before_conv, before_scan) = initial.map(|state| (state.conv, state.scan)).unzip();

        let projected = project(LAYER, &self.in_proj, x);
        let [gate, xbc, delta] = columns(projected, [width, width + 2 * states, heads]);
        let (xbc, conv) = convolve(LAYER, &self.conv1d, xbc, segments, before_conv);
        let [x, b, c] = columns(xbc, [width, states, states]);
        let [b, c] = [b, c].map(|each| split_heads(each, self.groups));

        let mut scan = SsdInput::new(split_heads(x, heads), delta, rates(&self.A_log), b, c)
            .with_skip(floats(&self.D))
            .with_delta_bias(floats(&self.dt_bias))
            .with_softplus(true);
        if let Some(initial) = before_scan {
            scan = scan.with_initial(initial);
        }
        let (y, scan) = named_ssd(LAYER, scan, segments);
        let y = self.normalize(named_swiglu(LAYER, gate, join_heads(y)));
        let y = project(LAYER, &self.out_proj, y);
        (y, Mamba2State { conv, scan })
    }

    #[track_caller]
    fn normalize(&self, y: Tensor<2>) -> Tensor<2> {
        let (weight, epsilon) = (floats(&self.norm.gamma), self.norm.epsilon);
        if self.groups == 1 {
            return named_rms_norm(LAYER, y, weight, epsilon);
        }
        // Each group has weights of its own, where the op has one set for all its rows.
        let y = split_heads(y, self.groups);
        let ones = Tensor::ones([y.dims()[2]], (&y.device(), weight.dtype()));
        let y = join_heads(named_rms_norm(LAYER, y, ones, epsilon));
        named_scale_bias(LAYER, y, weight, None, 1)
    }
}

impl ModuleDisplay for Mamba2 {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        let [channels, d_model] = self.out_proj.weight.shape().dims();
        let [heads] = self.A_log.shape().dims();
        content
            .add("d_model", &d_model)
            .add("heads", &heads)
            .add("head_dim", &(channels / heads))
            .add("groups", &self.groups)
            .add("d_state", &self.d_state)
            .add("d_conv", &self.conv1d.kernel_size)
            .optional()
    }
}
