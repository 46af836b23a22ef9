use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay};
use burn::nn::{Linear, LinearConfig};
use burn::tensor::{DType, Device, Tensor};

use super::parameters::{check_sizes, check_stock_linear, check_type, project};
use crate::check::runs_kernels_for;
use crate::check::types::is_half;
use crate::ragged::{named_pool, named_softmax};
use crate::{Pooling, Segments, is_accelerated};

const LAYER: &str = "SegmentPool";

/// Configuration of a [`SegmentPool`] layer.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct SegmentPoolConfig {
    /// The poolings whose results are put side by side.
    pub poolings: Vec<Pooling>,
    /// If set, the layer also pools by attention, and this is the width of its input. That result
    /// comes after the others.
    pub attention_width: Option<usize>,
}

impl SegmentPoolConfig {
    /// Builds the layer.
    ///
    /// # Panics
    ///
    /// Panics if there are neither poolings nor attention, or if `attention_width` is 0 or [too
    /// large](crate#limits) for the device.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::{Pooling, nn::SegmentPoolConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let config = SegmentPoolConfig::new(vec![Pooling::Mean]);
    /// assert!(config.init(&device).attention.is_none());
    /// assert!(config.with_attention_width(Some(8)).init(&device).attention.is_some());
    /// ```
    #[track_caller]
    pub fn init(&self, device: &Device) -> SegmentPool {
        assert!(
            self.attention_width != Some(0),
            "{LAYER}: `attention_width` must be at least 1, not 0"
        );
        assert!(
            !self.poolings.is_empty() || self.attention_width.is_some(),
            "{LAYER}: `poolings` is empty, and there is no attention"
        );
        if let Some(width) = self.attention_width {
            check_sizes(LAYER, device, &[&[width, 1]], 1);
        }
        // A bias would shift all of a segment's scores alike, which softmax ignores.
        let scorer = |width| LinearConfig::new(width, 1).with_bias(false).init(device);
        SegmentPool {
            attention: self.attention_width.map(scorer),
            poolings: self.poolings.clone(),
        }
    }
}

/// A layer that pools each segment to one row, in one or more ways.
///
/// It can also pool by attention. That gives each row a learned score, and adds up the rows of each
/// segment weighted by the [`segment_softmax`](crate::segment_softmax) of their scores.
///
/// ```
/// # use burn::module::Param;
/// # use burn::tensor::Tensor;
/// # use burn_kindling::{Segments, nn::SegmentPoolConfig};
/// # let device = burn::tensor::Device::flex();
/// let mut layer = SegmentPoolConfig::new(vec![]).with_attention_width(Some(2)).init(&device);
/// // Score each row by its first column.
/// let scorer = layer.attention.as_mut().ok_or("the layer has attention")?;
/// scorer.weight = Param::from_tensor(Tensor::from_floats([[1.0], [0.0]], &device));
///
/// // The first two rows share the weight equally, and the last gets none.
/// let x = Tensor::from_floats([[0.0, 2.0], [0.0, 4.0], [-1000.0, 9.0]], &device);
/// let pooled = layer.forward(x, &Segments::single(3, &device));
/// assert_eq!(pooled.into_data().try_to_vec::<f32>()?, [0.0, 3.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct SegmentPool {
    /// Gives each row its score, if the layer has attention.
    pub attention: Option<Linear>,
    #[module(skip)]
    poolings: Vec<Pooling>,
}

impl SegmentPool {
    /// Pools `x`, of shape `[rows, width]`, and puts the results side by side. With `n` poolings,
    /// of which attention counts as one, the result has shape `[segments, n * width]`.
    ///
    /// # Panics
    ///
    /// Panics if `segments` does not have exactly the rows of `x`, or is on another device. With
    /// attention, it also panics if the width or type of `x` does not match the layer.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{Pooling, Segments, nn::SegmentPoolConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let layer = SegmentPoolConfig::new(vec![Pooling::Mean, Pooling::Max]).init(&device);
    /// let segments = Segments::from_lengths(&[2, 1], &device)?;
    /// let x = Tensor::<2>::from_floats([[1.0], [2.0], [3.0]], &device);
    /// let pooled = layer.forward(x, &segments);
    /// assert_eq!(pooled.into_data().try_to_vec::<f32>()?, [1.5, 2.0, 3.0, 3.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
        let count = self.poolings.len() + usize::from(self.attention.is_some());
        if count > 1 {
            runs_kernels_for(
                LAYER,
                &x,
                &[segments.len(), x.dims()[1].saturating_mul(count)],
            );
        }
        let mut pooled = Vec::with_capacity(count);
        for &pooling in &self.poolings {
            pooled.push(named_pool(LAYER, x.clone(), segments, pooling));
        }
        if let Some(scorer) = &self.attention {
            pooled.push(attend(scorer, x, segments));
        }
        if count == 1 {
            pooled.remove(0)
        } else {
            Tensor::cat(pooled, 1)
        }
    }
}

#[track_caller]
fn attend(scorer: &Linear, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    let ([rows, width], [expected, _]) = (x.dims(), scorer.weight.shape().dims());
    assert!(
        width == expected,
        "{LAYER}: `x` has width {width}, but `attention_width` is {expected}"
    );
    // Burn's matmul is not sure to take an empty operand, and there is nothing to weigh.
    if rows == 0 {
        return named_pool(LAYER, x, segments, Pooling::Sum);
    }
    let weight = scorer.weight.val();
    // Burn's matmul takes operands of two float types on a CubeCL device, and on no other.
    if !is_accelerated(&x.device()) {
        check_type(LAYER, &x, &weight);
    }
    check_stock_linear(LAYER, &x, &weight);
    // The weighted rows are as large as `x`.
    runs_kernels_for(LAYER, &x, &[rows, width]);
    let scores = if is_half(x.dtype()) && weight.dtype() == DType::F32 {
        project(LAYER, scorer, x.clone())
    } else {
        scorer.forward(x.clone())
    };
    let weights = named_softmax(LAYER, scores, segments);
    named_pool(LAYER, x * weights, segments, Pooling::Sum)
}

impl ModuleDisplay for SegmentPool {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        super::on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        let content = content.add_debug_attribute("poolings", &self.poolings);
        match &self.attention {
            Some(scorer) => content.add("attention_width", &scorer.weight.shape()[0]),
            None => content,
        }
        .optional()
    }
}
