use burn::config::Config;
use burn::module::{Module, Param};
use burn::nn::{Initializer, Linear, LinearConfig};
use burn::tensor::activation::softmax;
use burn::tensor::{Device, FloatDType, Int, Tensor};

use super::parameters::{check_sizes, floats, project};
use crate::check::{element_count, require};
use crate::embedding::named_embedding_bag;
use crate::gated::named_swiglu;
use crate::linear::named_segment_linear;
use crate::ragged::ranks::with_shape;
use crate::stock::{in_full_precision, widen};
use crate::{BagMode, BagOptions, Bags, Ids, Segments, SortOptions, sort, top_k};

const LAYER: &str = "MixtureOfExperts";

/// Configuration of a [`MixtureOfExperts`] layer.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct MixtureOfExpertsConfig {
    /// The width of the input and of the output.
    pub d_model: usize,
    /// The width inside each expert.
    pub d_hidden: usize,
    /// The number of experts.
    pub experts: usize,
    /// How many of them each row goes to.
    #[config(default = 2)]
    pub chosen: usize,
    /// Whether a row's weights are a softmax over its chosen experts, so that they add up to 1.
    /// If not, they are taken from a softmax over all. With one expert chosen, only that lets the
    /// router learn from the output.
    #[config(default = true)]
    pub renormalize: bool,
}

impl MixtureOfExpertsConfig {
    /// Builds the layer.
    ///
    /// # Panics
    ///
    /// Panics unless `chosen` is from 1 to `experts`, if a width is 0, or if the parameters are
    /// [too large](crate#limits) for the device.
    #[track_caller]
    pub fn init(&self, device: &Device) -> MixtureOfExperts {
        let (width, hidden, experts, chosen) =
            (self.d_model, self.d_hidden, self.experts, self.chosen);
        assert!(
            (1..=experts).contains(&chosen),
            "{LAYER}: `chosen` is {chosen}, but must be from 1 to `experts` ({experts})"
        );
        assert!(
            width.min(hidden) > 0,
            "{LAYER}: `d_model` ({width}) and `d_hidden` ({hidden}) must be at least 1"
        );
        let expanding = [experts, width, element_count(LAYER, &[2, hidden])];
        let contracting = [experts, hidden, width];
        check_sizes(LAYER, device, &[&expanding, &contracting], 1);
        let router = LinearConfig::new(width, experts).with_bias(false);
        let like_linear = |shape: [usize; 3]| {
            let bound = (shape[1] as f64).sqrt().recip();
            let (min, max) = (-bound, bound);
            Initializer::Uniform { min, max }.init(shape, device)
        };
        MixtureOfExperts {
            router: router.init(device),
            gate_up: like_linear(expanding),
            down: like_linear(contracting),
            chosen,
            renormalize: self.renormalize,
        }
    }
}

/// A feed-forward block in which each row goes to a few of many SwiGLU experts.
///
/// A router scores the experts for each row, and the output is the weighted sum of the best ones'.
/// The rows are sorted by expert on the device, so an expert takes however many come to it. No row
/// is dropped or padded, and nothing is read back.
///
/// ```
/// # use burn::module::Param;
/// # use burn::tensor::Tensor;
/// # use burn_kindling::nn::MixtureOfExpertsConfig;
/// # let device = burn::tensor::Device::flex();
/// let mut layer = MixtureOfExpertsConfig::new(1, 1, 2).with_chosen(1).init(&device);
/// // Positive rows go to expert 0, and negative rows to expert 1, whose output is 0.
/// layer.router.weight = Param::from_tensor(Tensor::from_floats([[1.0, -1.0]], &device));
/// layer.gate_up = Param::from_tensor(Tensor::from_floats([[[30.0, 1.0]], [[1.0, 1.0]]], &device));
/// layer.down = Param::from_tensor(Tensor::from_floats([[[0.5]], [[0.0]]], &device));
///
/// let y = layer.forward(Tensor::from_floats([[1.0], [-1.0], [2.0]], &device));
/// assert!(y.all_close(Tensor::from_floats([[15.0], [0.0], [60.0]], &device), None, None));
/// ```
#[derive(Module, Debug)]
pub struct MixtureOfExperts {
    /// Scores the experts.
    pub router: Linear,
    /// Each expert's first weight, `[experts, d_model, 2 * d_hidden]`, with the gate's columns first.
    pub gate_up: Param<Tensor<3>>,
    /// Each expert's second weight, `[experts, d_hidden, d_model]`.
    pub down: Param<Tensor<3>>,
    chosen: usize,
    renormalize: bool,
}

impl MixtureOfExperts {
    /// Maps `x`, of shape `[rows, d_model]`, to the same shape.
    ///
    /// # Panics
    ///
    /// Panics if the width, type or device of `x` does not match the layer.
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>) -> Tensor<2> {
        self.route(x).0
    }

    /// As [`Self::forward`], and also gives the Switch Transformer's loss for balancing the load.
    ///
    /// That is the number of experts times the sum, over experts, of the share of the choices that
    /// each got times its mean probability. It is 1 when the load is even, has shape `[1]`, and is
    /// f32 for half rows. Add a small multiple of it to your loss.
    ///
    /// # Panics
    ///
    /// Panics in the same cases as [`Self::forward`].
    #[track_caller]
    pub fn forward_with_balance(&self, x: Tensor<2>) -> (Tensor<2>, Tensor<1>) {
        let (y, logits, by_expert) = self.route(x);
        let Some(by_expert) = by_expert else {
            let zero = Tensor::zeros([1], (&y.device(), y.dtype()));
            return (y, widen(zero));
        };
        let probabilities = softmax(widen(logits), 1).mean_dim(0).squeeze_dim::<1>(0);
        // Not by way of the device's float type, in which a count may overflow.
        let wide = FloatDType::from(probabilities.dtype());
        let loads = by_expert.lengths_tensor().cast(wide);
        let scale = by_expert.len() as f64 / by_expert.rows() as f64;
        (y, (probabilities * loads).sum() * scale)
    }

    /// The output, the router's logits and, if there are rows, how many went to each expert.
    #[track_caller]
    fn route(&self, x: Tensor<2>) -> (Tensor<2>, Tensor<2>, Option<Segments>) {
        let logits = project(LAYER, &self.router, x.clone());
        let ([rows, experts], chosen) = (logits.dims(), self.chosen);
        if rows == 0 {
            return (with_shape(logits.clone(), x.dims()), logits, None);
        }
        let (weights, choices) = self.choose(logits.clone());
        let sorted = |keys: Tensor<1, Int>| sort(keys, SortOptions::dim(0));
        let (sorted_choices, order) = sorted(choices.flatten(0, 1));
        let (_, places) = sorted(order.clone());
        let by_expert = Segments::from_sorted_ids_on_device(sorted_choices, experts);
        let by_expert = require(LAYER, by_expert);

        let sum = BagOptions::new(BagMode::Sum);
        let origins = require(
            LAYER,
            Ids::from_tensor_on_device(order / chosen as i64, rows),
        );
        let inputs = named_embedding_bag(LAYER, x, &origins, Bags::OfSize(1), sum.clone());
        let outputs = self.run_experts(inputs, &by_expert);
        let places = require(LAYER, Ids::from_tensor_on_device(places, rows * chosen));
        let weighted = sum.with_weights(weights.flatten(0, 1));
        let y = named_embedding_bag(LAYER, outputs, &places, Bags::OfSize(chosen), weighted);
        (y, logits, Some(by_expert))
    }

    /// Each row's weights and experts, `[rows, chosen]`.
    #[track_caller]
    fn choose(&self, logits: Tensor<2>) -> (Tensor<2>, Tensor<2, Int>) {
        if self.renormalize {
            let (best, choices) = top_k(logits, self.chosen, 1);
            (in_full_precision(best, |it| softmax(it, 1)), choices)
        } else {
            let dtype = logits.dtype();
            let (best, choices) = top_k(softmax(widen(logits), 1), self.chosen, 1);
            (best.cast(dtype), choices)
        }
    }

    #[track_caller]
    fn run_experts(&self, inputs: Tensor<2>, by_expert: &Segments) -> Tensor<2> {
        let both = named_segment_linear(LAYER, inputs, floats(&self.gate_up), by_expert);
        let width = both.dims()[1] / 2;
        let (gate, up) = (
            both.clone().narrow(1, 0, width),
            both.narrow(1, width, width),
        );
        let hidden = named_swiglu(LAYER, gate, up);
        named_segment_linear(LAYER, hidden, floats(&self.down), by_expert)
    }
}
