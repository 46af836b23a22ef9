use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay};
use burn::nn::{Linear, LinearConfig};
use burn::tensor::{Device, Tensor};

use crate::{
    Pooling, Segments, segment_max, segment_mean, segment_min, segment_softmax, segment_sum,
};

/// Configuration of a [`SegmentPool`] layer.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct SegmentPoolConfig {
    /// The poolings whose results are put side by side.
    pub poolings: Vec<Pooling>,
    /// Adds attention pooling after those, for rows of this width.
    pub attention_width: Option<usize>,
}

impl SegmentPoolConfig {
    /// Builds the layer.
    ///
    /// # Panics
    ///
    /// If there are neither poolings nor attention, or `attention_width` is 0.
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
            "SegmentPool: `attention_width` must be at least 1, not 0"
        );
        assert!(
            !self.poolings.is_empty() || self.attention_width.is_some(),
            "SegmentPool: `poolings` is empty, and there is no attention"
        );
        // A bias would shift all of a segment's scores alike, which softmax ignores.
        let scorer = |width| LinearConfig::new(width, 1).with_bias(false).init(device);
        SegmentPool {
            attention: self.attention_width.map(scorer),
            poolings: self.poolings.clone(),
        }
    }
}

/// Pools each segment to one row, in one or more ways.
///
/// Attention pooling gives each row a learned score, and sums a segment's rows weighted by the
/// [`segment_softmax`] of their scores.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, nn::{Pooling, SegmentPoolConfig}};
/// # let device = Device::flex();
/// let config = SegmentPoolConfig::new(vec![Pooling::Max]).with_attention_width(Some(8));
/// let segments = Segments::from_lengths(&[2, 3], &device).unwrap();
/// let pooled = config.init(&device).forward(Tensor::ones([5, 8], &device), &segments);
/// assert_eq!(pooled.dims(), [2, 16]);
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
    /// `[rows, width]` to `[segments, n * width]`, for `n` poolings with attention counted as one.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{Pooling, Segments, nn::SegmentPoolConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let layer = SegmentPoolConfig::new(vec![Pooling::Mean, Pooling::Max]).init(&device);
    /// let segments = Segments::from_lengths(&[2, 1], &device)?;
    /// let x = Tensor::<2>::from_floats([[1.0], [2.0], [3.0]], &device);
    /// let pooled = layer.forward(x, &segments);
    /// assert_eq!(pooled.into_data().to_vec::<f32>()?, [1.5, 2.0, 3.0, 3.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
        let pooled = self.poolings.iter().map(|pooling| match pooling {
            Pooling::Sum => segment_sum(x.clone(), segments),
            Pooling::Mean => segment_mean(x.clone(), segments),
            Pooling::Max => segment_max(x.clone(), segments),
            Pooling::Min => segment_min(x.clone(), segments),
            other => panic!("SegmentPool: {other:?} needs a newer burn-kindling"),
        });
        let attended = self
            .attention
            .as_ref()
            .map(|scorer| attend(scorer, x.clone(), segments));
        let mut pooled: Vec<_> = pooled.chain(attended).collect();
        if pooled.len() == 1 {
            pooled.remove(0)
        } else {
            Tensor::cat(pooled, 1)
        }
    }
}

fn attend(scorer: &Linear, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    let ([rows, width], [expected, _]) = (x.dims(), scorer.weight.shape().dims());
    assert!(
        width == expected,
        "SegmentPool: `x` has width {width}, but `attention_width` is {expected}"
    );
    // Burn's matmul is not sure to take an empty operand, and there is nothing to weigh.
    if rows == 0 {
        return segment_sum(x, segments);
    }
    let weights = segment_softmax(scorer.forward(x.clone()), segments);
    segment_sum(x * weights, segments)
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
