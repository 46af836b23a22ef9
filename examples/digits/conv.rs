//! A convolutional network in which each convolution is `im2col` and one matrix product.

use burn::module::Param;
use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::DType;
use burn_kindling::nn::{
    FusedDropout, FusedDropoutConfig, PairwiseMerge, PairwiseMergeConfig, ScaleBias,
    ScaleBiasConfig, Unfold, UnfoldConfig,
};
use burn_kindling::{BinaryOp, PatchOptions, SegmentsError, affine, linear, maxout, mish};
use kindling_support::training::{Network, Sample};

use super::data::{Image, MAX_INK, SIDE};

const STEM_KERNEL: usize = 4;
const STEM_STRIDE: usize = 2;
const BRANCH_KERNEL: usize = 3;

/// Every pixel's ink, row by row.
pub fn sample(image: &Image) -> Sample<[u32; 1]> {
    Sample {
        tokens: image.pixels.map(|ink| [ink]).into(),
        classes: vec![image.digit],
    }
}

#[derive(Config, Debug)]
pub struct ConvNetConfig {
    classes: usize,
    #[config(default = 48)]
    channels: usize,
    #[config(default = 2)]
    pieces: usize,
}

#[derive(Module, Debug)]
pub struct ConvNet {
    stem: Convolution,
    pieces: usize,
    branch: Convolution,
    residual: PairwiseMerge,
    dropout: FusedDropout,
    output: Linear,
    /// The type of the activations.
    #[module(skip)]
    dtype: DType,
}

impl Network for ConvNet {
    type Config = ConvNetConfig;
    type Token = [u32; 1];
    /// `[images, height, width, 1]`.
    type Input = Tensor<4>;

    fn new(config: &ConvNetConfig, dropout: f64, device: &Device) -> Self {
        let (channels, pieces) = (config.channels, config.pieces);
        let positions = SIDE.div_ceil(STEM_STRIDE).pow(2);
        Self {
            stem: Convolution::new([1, channels * pieces], STEM_KERNEL, STEM_STRIDE, device),
            pieces,
            branch: Convolution::new([channels, channels], BRANCH_KERNEL, 1, device),
            residual: PairwiseMergeConfig::new(BinaryOp::Add).init(),
            dropout: FusedDropoutConfig::new(dropout).init(),
            output: LinearConfig::new(positions * channels, config.classes).init(device),
            dtype: DType::F32,
        }
    }

    fn in_precision(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    fn upload(images: &[&[[u32; 1]]], device: &Device) -> Result<Tensor<4>, SegmentsError> {
        let ink = images
            .concat()
            .into_iter()
            .map(|[ink]| ink as f32)
            .collect();
        let ink = TensorData::new::<f32, _>(ink, [images.len(), SIDE, SIDE, 1]);
        Ok(Tensor::from_data(ink, device))
    }

    fn forward(&self, ink: Tensor<4>) -> Tensor<2> {
        let images = affine(ink.cast(self.dtype), 1.0 / f64::from(MAX_INK), 0.0);
        let trunk = maxout(self.stem.forward(images), self.pieces);
        let branch = mish(self.branch.forward(trunk.clone()));
        let merged: Tensor<2> = self.residual.forward(trunk, branch).flatten(1, 3);
        let Linear { weight, bias, .. } = &self.output;
        linear(
            self.dropout.forward(merged),
            weight.val(),
            bias.as_ref().map(Param::val),
        )
    }

    fn predictions_for(&self, _pixels: usize) -> usize {
        1
    }
}

/// A convolution with same padding, then a scale and bias for each channel.
#[derive(Module, Debug)]
struct Convolution {
    unfold: Unfold,
    stride: usize,
    filters: Linear,
    scale_bias: ScaleBias,
}

impl Convolution {
    fn new([inputs, outputs]: [usize; 2], kernel: usize, stride: usize, device: &Device) -> Self {
        let patches = PatchOptions::new([kernel; 2])
            .with_stride([stride; 2])
            .with_same_padding();
        Self {
            unfold: UnfoldConfig::new(patches).init(),
            stride,
            filters: LinearConfig::new(inputs * kernel * kernel, outputs)
                .with_bias(false)
                .init(device),
            scale_bias: ScaleBiasConfig::new(outputs).init(device),
        }
    }

    /// Takes and gives `[images, height, width, channels]`: the order that the product leaves,
    /// and that `maxout` wants.
    fn forward(&self, x: Tensor<4>) -> Tensor<4> {
        let [images, height, width, _] = x.dims();
        let columns = self.unfold.forward(x.permute([0, 3, 1, 2]));
        let patch_rows: Tensor<2> = columns.swap_dims(1, 2).flatten(0, 1);
        let responses =
            self.scale_bias
                .forward(linear(patch_rows, self.filters.weight.val(), None));

        let [down, across] = [height, width].map(|size| size.div_ceil(self.stride));
        let [_, channels] = responses.dims();
        responses.reshape([images, down, across, channels])
    }
}
