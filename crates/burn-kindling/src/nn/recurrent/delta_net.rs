//! The mixer of Gated DeltaNet.

use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay, Param};
use burn::nn::conv::Conv1d;
use burn::nn::{Linear, RmsNorm, RmsNormConfig};
use burn::tensor::activation::{sigmoid, softplus};
use burn::tensor::{Device, Shape, Tensor};
use kindling_kernels::recurrent::{MAX_KEY_DIM, MAX_TAPS};

use super::{
    GatedDeltaNetState, check_up_to, columns, convolve, depthwise, head_log_rates, join_heads,
    rates, split_heads, time_step_biases,
};
use crate::check::element_count;
use crate::gated::named_swiglu;
use crate::nn::parameters::{check_sizes, floats, linear, project};
use crate::nn::{check_nonzero, check_positive, on_one_line};
use crate::norm::named_rms_norm;
use crate::recurrent::named_gated_delta_rule;
use crate::stock::widen;
use crate::{DeltaInput, Segments};

const LAYER: &str = "GatedDeltaNet";

/// Configuration of a [`GatedDeltaNet`] layer.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GatedDeltaNetConfig {
    /// The width of the input and of the output.
    pub d_model: usize,
    /// The number of value heads, each of which has a state.
    pub heads: usize,
    /// The number of query and key heads, if groups of value heads share them.
    pub key_heads: Option<usize>,
    /// The width of each query and key head, from 1 to 256.
    #[config(default = 128)]
    pub key_dim: usize,
    /// The width of each value head.
    #[config(default = 128)]
    pub value_dim: usize,
    /// The taps of the convolution, from 1 to 16.
    #[config(default = 4)]
    pub d_conv: usize,
    /// What the norm adds to the mean of the squares.
    #[config(default = 1e-6)]
    pub epsilon: f64,
}

impl GatedDeltaNetConfig {
    /// Builds the layer. Its heads' rates and time steps start as those of a
    /// [`Mamba2`](super::Mamba2Config::init) do.
    ///
    /// # Panics
    ///
    /// Panics if a size is 0 or past its limit, if `key_heads` does not divide `heads`, if `epsilon`
    /// is not above 0, or if the parameters are [too large](crate#limits) for the device.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::nn::GatedDeltaNetConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let layer = GatedDeltaNetConfig::new(8, 2).with_value_dim(16).init(&device);
    /// assert_eq!(layer.out_proj.weight.dims(), [32, 8]);
    /// ```
    #[track_caller]
    pub fn init(&self, device: &Device) -> GatedDeltaNet {
        let (model, heads) = (self.d_model, self.heads);
        let key_heads = self.key_heads.unwrap_or(heads);
        check_nonzero(LAYER, "d_model", model);
        check_nonzero(LAYER, "heads", heads);
        assert!(
            heads.is_multiple_of(key_heads),
            "{LAYER}: `key_heads` ({key_heads}) must divide `heads` ({heads})"
        );
        check_up_to(LAYER, "key_dim", self.key_dim, MAX_KEY_DIM);
        check_nonzero(LAYER, "value_dim", self.value_dim);
        check_up_to(LAYER, "d_conv", self.d_conv, MAX_TAPS);
        check_positive(LAYER, "epsilon", self.epsilon);
        let values = element_count(LAYER, &[heads, self.value_dim]);
        let convolved = values + element_count(LAYER, &[2, key_heads, self.key_dim]);
        let shapes: [&[usize]; 4] = [
            &[model, convolved + values],
            &[model, 2 * heads],
            &[convolved, self.d_conv],
            &[values, model],
        ];
        check_sizes(LAYER, device, &shapes, 1);

        let norm = RmsNormConfig::new(self.value_dim).with_epsilon(self.epsilon);
        GatedDeltaNet {
            in_proj_qkvz: linear(model, convolved + values, false, device),
            in_proj_ba: linear(model, 2 * heads, false, device),
            conv1d: depthwise(convolved, self.d_conv, false, device),
            dt_bias: time_step_biases(heads, device),
            A_log: head_log_rates(heads, device),
            norm: norm.init(device),
            out_proj: linear(values, model, false, device),
            key_heads,
            key_dim: self.key_dim,
        }
    }
}

/// The mixer of Yang, Kautz and Hatamizadeh 2025, "Gated Delta Networks", on a packed batch.
///
/// It projects each row to queries, keys and values, applies a
/// [`causal_conv1d`](crate::causal_conv1d) and the [`gated_delta_rule`](crate::gated_delta_rule),
/// normalizes and gates each head, and projects the heads back. It has no norm before it and no
/// residual. Its parameters have the names and the layout of those of `Qwen3NextGatedDeltaNet` in
/// Hugging Face's `transformers`, and may stay f32 beside f16 or bf16 rows.
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct GatedDeltaNet {
    /// Gives, for each key head in turn, its query, its key, and its group's values and gates.
    pub in_proj_qkvz: Linear,
    /// Gives, for each key head in turn, its group's logits of `beta` and then their time steps.
    pub in_proj_ba: Linear,
    /// Holds the weight of the convolution over all the queries, all the keys and all the values.
    /// Its other settings are not used.
    pub conv1d: Conv1d,
    /// What each head adds to its time step, before the softplus.
    pub dt_bias: Param<Tensor<1>>,
    /// The logarithm of the rate at which each head decays.
    pub A_log: Param<Tensor<1>>,
    /// Holds the weight and the epsilon of each head's norm, which comes before the gate.
    pub norm: RmsNorm,
    /// Gives the output.
    pub out_proj: Linear,
    key_heads: usize,
    key_dim: usize,
}

impl GatedDeltaNet {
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
    /// # use burn_kindling::{Segments, nn::GatedDeltaNetConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let layer = GatedDeltaNetConfig::new(8, 2).with_key_dim(4).with_value_dim(6).init(&device);
    /// let x = Tensor::<2>::random([5, 8], Distribution::Default, &device);
    /// let (whole, _) = layer.forward(x.clone(), &Segments::single(5, &device), None);
    ///
    /// // Four rows as a prompt, and then one step.
    /// let (_, state) = layer.forward(x.clone().narrow(0, 0, 4), &Segments::single(4, &device), None);
    /// assert_eq!(state.scan.dims(), [1, 2, 4, 6]);
    /// let (next, _) = layer.forward(x.narrow(0, 4, 1), &Segments::single(1, &device), Some(state));
    /// assert!(next.all_close(whole.narrow(0, 4, 1), None, Some(1e-5)));
    /// ```
    #[track_caller]
    pub fn forward(
        &self,
        x: Tensor<2>,
        segments: &Segments,
        initial: Option<GatedDeltaNetState>,
    ) -> (Tensor<2>, GatedDeltaNetState) {
        let (key_heads, key_dim) = (self.key_heads, self.key_dim);
        let [values, _] = self.out_proj.weight.shape().dims();
        let (keys, of_group) = (key_heads * key_dim, values / key_heads);
        let (before_conv, before_scan) = initial.map(|state| (state.conv, state.scan)).unzip();

        let groups = split_heads(project(LAYER, &self.in_proj_qkvz, x.clone()), key_heads);
        let [q, k, v, gate] = columns(groups, [key_dim, key_dim, of_group, of_group]);
        let qkv = Tensor::cat([q, k, v].map(join_heads).into(), 1);
        let (qkv, conv) = convolve(LAYER, &self.conv1d, qkv, segments, before_conv);
        let [q, k, v] = columns(qkv, [keys, keys, values]);
        let [q, k] = [q, k].map(|each| self.for_each_value_head(each));
        let v = split_heads(v, self.heads());

        let (log_decay, beta) = self.decay_and_beta(x);
        let mut rule = DeltaInput::new(q, k, v, log_decay, beta).with_l2_norm(true);
        if let Some(initial) = before_scan {
            rule = rule.with_initial(initial);
        }
        let (y, scan) = named_gated_delta_rule(LAYER, rule, segments);
        let y = named_rms_norm(LAYER, y, floats(&self.norm.gamma), self.norm.epsilon);
        // In the shape of the gate, which can then stay a view.
        let y = y.reshape(gate.dims());
        let y = join_heads(named_swiglu(LAYER, gate, y));
        let y = project(LAYER, &self.out_proj, y);
        (y, GatedDeltaNetState { conv, scan })
    }

    fn heads(&self) -> usize {
        self.A_log.shape()[0]
    }

    /// Repeats each query or key head for the value heads of its group.
    fn for_each_value_head(&self, x: Tensor<2>) -> Tensor<3> {
        let x = split_heads(x, self.key_heads);
        let (heads, [rows, key_heads, dim]) = (self.heads(), x.dims());
        if heads == key_heads {
            return x;
        }
        // A `Shape`, since `expand` refuses an array with no rows.
        let repeated = Shape::new([rows, key_heads, heads / key_heads, dim]);
        let x: Tensor<4> = x.unsqueeze_dim::<4>(2).expand(repeated);
        x.reshape([rows, heads, dim])
    }

    /// The logarithm of each head's decay, and how strongly it writes, both in full precision.
    #[track_caller]
    fn decay_and_beta(&self, x: Tensor<2>) -> (Tensor<2>, Tensor<2>) {
        let groups = split_heads(widen(project(LAYER, &self.in_proj_ba, x)), self.key_heads);
        let [logits, steps] = columns(groups, [self.heads() / self.key_heads; 2]).map(join_heads);
        let steps = steps + widen(floats(&self.dt_bias)).unsqueeze();
        let log_decay = softplus(steps, 1.0) * rates(&self.A_log).unsqueeze();
        (log_decay, sigmoid(logits))
    }
}

impl ModuleDisplay for GatedDeltaNet {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        let [values, d_model] = self.out_proj.weight.shape().dims();
        content
            .add("d_model", &d_model)
            .add("heads", &self.heads())
            .add("key_heads", &self.key_heads)
            .add("key_dim", &self.key_dim)
            .add("value_dim", &(values / self.heads()))
            .add("d_conv", &self.conv1d.kernel_size)
            .optional()
    }
}
