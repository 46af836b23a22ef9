use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay};
use burn::tensor::Tensor;

use crate::{Pooling, Segments, segment_max, segment_mean, segment_sum};

/// Configuration of a [`SegmentPool`] layer.
#[derive(Config, Debug)]
pub struct SegmentPoolConfig {
    /// The poolings whose results are put side by side.
    pub poolings: Vec<Pooling>,
}

impl SegmentPoolConfig {
    /// Builds the layer.
    ///
    /// # Panics
    ///
    /// If there are no poolings.
    pub fn init(&self) -> SegmentPool {
        assert!(
            !self.poolings.is_empty(),
            "SegmentPool: `poolings` is empty"
        );
        SegmentPool {
            poolings: self.poolings.clone(),
        }
    }
}

/// Pools each segment to one row, in one or more ways.
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct SegmentPool {
    #[module(skip)]
    poolings: Vec<Pooling>,
}

impl SegmentPool {
    /// `[rows, width]` to `[segments, poolings * width]`.
    pub fn forward(&self, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
        let pooled = self.poolings.iter().map(|pooling| match pooling {
            Pooling::Sum => segment_sum(x.clone(), segments),
            Pooling::Mean => segment_mean(x.clone(), segments),
            Pooling::Max => segment_max(x.clone(), segments),
            other => panic!("SegmentPool: {other:?} needs a newer burn-kindling"),
        });
        let mut pooled: Vec<_> = pooled.collect();
        if pooled.len() == 1 {
            pooled.remove(0)
        } else {
            Tensor::cat(pooled, 1)
        }
    }
}

impl ModuleDisplay for SegmentPool {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        super::on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        content
            .add_debug_attribute("poolings", &self.poolings)
            .optional()
    }
}
