//! Unfolding and folding in stock ops, for square images and patches that are padded with zeros.

use burn::tensor::ops::UnfoldOptions;
use burn::tensor::{IndexingUpdateOp, Int, Slice, module};

use super::Patching;
use crate::prelude::*;

impl Patching {
    pub(super) fn stock_unfolds(&self, device: &Device, dtype: DType) -> Vec<Baseline> {
        let ([kernel, stride, dilation, padding, count], columns) =
            (self.along_an_axis(), self.columns());
        let (pixels, side) = self.pixels(device);
        let gathered = Function::unary(move |x: Tensor<4>| {
            let planes = x
                .pad([(padding, padding); 2], 0.0)
                .reshape([pixels.dims()[0], side * side]);
            planes.gather(1, pixels.clone()).reshape(columns)
        });

        let along = move |tap: usize| {
            let (start, reach) = (tap * dilation, (count - 1) * stride + 1);
            Slice::with_step(
                start as isize,
                Some((start + reach) as isize),
                stride as isize,
            )
        };
        let sliced = Function::unary(move |x: Tensor<4>| {
            let padded = x.pad([(padding, padding); 2], 0.0);
            let tap = |tap: usize| {
                padded.clone().slice([
                    Slice::full(),
                    Slice::full(),
                    along(tap / kernel),
                    along(tap % kernel),
                ])
            };
            Tensor::stack::<5>((0..kernel * kernel).map(tap).collect(), 2).reshape(columns)
        });

        let options = self.stock_options();
        let unfolded = Function::unary(move |x| module::unfold4d(x, [kernel; 2], options.clone()));
        let mut versions = Baseline::new("gather", gathered).gathering(dtype);
        versions.extend([
            Baseline::new("slices", sliced),
            Baseline::new("obvious", unfolded).convolution(),
        ]);
        versions
    }

    pub(super) fn stock_folds(&self, device: &Device, dtype: DType) -> Vec<Baseline> {
        let [kernel, _, _, padding, _] = self.along_an_axis();
        let ([batch, channels, height, width], (pixels, side)) = (self.images, self.pixels(device));
        let added = Function::unary(move |columns: Tensor<3>| {
            let zeros = Tensor::zeros([batch * channels, side * side], &columns.device());
            let entries = columns.reshape(pixels.dims());
            let sums = zeros.scatter(1, pixels.clone(), entries, IndexingUpdateOp::Add);
            let inside = [
                0..batch,
                0..channels,
                padding..padding + height,
                padding..padding + width,
            ];
            sums.reshape([batch, channels, side, side]).slice(inside)
        });
        let name = if dtype == DType::F32 {
            "scatter"
        } else {
            "scatter, in f32"
        };

        let options = self.stock_options();
        let folded = Function::unary(move |columns| {
            module::fold4d(columns, [height, width], [kernel; 2], options.clone())
        });
        vec![
            Baseline::new(name, added).in_f32(),
            Baseline::new("obvious", folded).convolution(),
        ]
    }

    /// The kernel size, stride, dilation, padding and number of patches.
    fn along_an_axis(&self) -> [usize; 5] {
        let (patches, [count, _]) = (self.patches, self.patches.geometry(self.size()).positions());
        [
            patches.kernel[0],
            patches.stride[0],
            patches.dilation[0],
            patches.padding[0][0],
            count,
        ]
    }

    fn stock_options(&self) -> UnfoldOptions {
        let [_, stride, dilation, padding, _] = self.along_an_axis();
        UnfoldOptions::new([stride; 2], [padding; 2], [dilation; 2])
    }

    /// For each entry of the columns, its pixel in a padded plane; and that plane's side.
    fn pixels(&self, device: &Device) -> (Tensor<2, Int>, usize) {
        let [kernel, stride, dilation, padding, count] = self.along_an_axis();
        let (side, entries) = (
            self.images[3] + 2 * padding,
            kernel * kernel * count * count,
        );
        let pixel = |entry: usize| {
            let (tap, patch) = (entry / (count * count), entry % (count * count));
            let along = |tap: usize, patch: usize| tap * dilation + patch * stride;
            along(tap / kernel, patch / count) * side + along(tap % kernel, patch % count)
        };
        let pixels = baseline::indices((0..entries).map(pixel), device).unsqueeze::<2>();
        (
            pixels.expand([self.images[0] * self.images[1], entries]),
            side,
        )
    }
}
