//! Unfolding and folding in stock ops, for patches that are alike along every axis and are padded
//! with zeros.

use burn::tensor::ops::UnfoldOptions;
use burn::tensor::{IndexingUpdateOp, Int, Slice, module};

use super::Patching;
use crate::prelude::*;

impl Patching {
    pub(super) fn stock_unfolds(&self, device: &Device, dtype: DType) -> Vec<Baseline> {
        let ([kernel, stride, dilation, padding, count], columns) =
            (self.along_an_axis(), self.columns());
        let (pixels, padded) = self.pixels(device);
        let planes = [pixels.dims()[0], padded[2..].iter().product()];
        let gathered = with_rank!(self.dims(), N in [1, 2, 3] => Function::unary(move |x: Tensor<{ N + 2 }>| {
            let planes = x.pad([(padding, padding); N], 0.0).reshape(planes);
            planes.gather(1, pixels.clone()).reshape(columns)
        }));
        let mut versions = Baseline::new("gather", gathered).gathering(dtype);
        if self.dims() != 2 {
            return versions;
        }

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
        versions.extend([
            Baseline::new("slices", sliced),
            Baseline::new("obvious", unfolded).convolution(),
        ]);
        versions
    }

    pub(super) fn stock_folds(&self, device: &Device, dtype: DType) -> Vec<Baseline> {
        let [kernel, _, _, padding, _] = self.along_an_axis();
        let (pixels, padded) = self.pixels(device);
        let planes = [pixels.dims()[0], padded[2..].iter().product()];
        let added = with_rank!(padded.len(), D in [3, 4, 5] => {
            let padded: [usize; D] = unpack(padded);
            let inside: [_; D] = std::array::from_fn(|dim| {
                let before = if dim < 2 { 0 } else { padding };
                before..before + self.images[dim]
            });
            Function::unary(move |columns: Tensor<3>| {
                let zeros = Tensor::zeros(planes, &columns.device());
                let entries = columns.reshape(pixels.dims());
                let sums = zeros.scatter(1, pixels.clone(), entries, IndexingUpdateOp::Add);
                sums.reshape(padded).slice(inside.clone())
            })
        });
        let name = if dtype == DType::F32 {
            "scatter"
        } else {
            "scatter, in f32"
        };
        let mut versions = vec![Baseline::new(name, added).in_f32()];
        if let [_, _, height, width] = self.images[..] {
            let options = self.stock_options();
            let folded = Function::unary(move |columns| {
                module::fold4d(columns, [height, width], [kernel; 2], options.clone())
            });
            versions.push(Baseline::new("obvious", folded).convolution());
        }
        versions
    }

    /// The kernel size, stride, dilation, padding and number of patches along the first axis.
    fn along_an_axis(&self) -> [usize; 5] {
        let patches = &self.patches;
        [
            patches.kernel[0],
            patches.stride[0],
            patches.dilation[0],
            patches.padding[0][0],
            patches.positions(&self.images)[0],
        ]
    }

    fn stock_options(&self) -> UnfoldOptions {
        let [_, stride, dilation, padding, _] = self.along_an_axis();
        UnfoldOptions::new([stride; 2], [padding; 2], [dilation; 2])
    }

    /// For each entry of the columns, its pixel in a padded plane; and the padded images' shape.
    fn pixels(&self, device: &Device) -> (Tensor<2, Int>, Vec<usize>) {
        let [kernel, stride, dilation, padding, _] = self.along_an_axis();
        let mut padded = self.images.clone();
        padded[2..].iter_mut().for_each(|size| *size += 2 * padding);
        let (mut taps, mut patches) = (vec![0], vec![0]);
        for (&size, count) in padded[2..].iter().zip(self.patches.positions(&self.images)) {
            let extended = |outer: Vec<usize>, count: usize, step: usize| -> Vec<usize> {
                let along = |outer: usize| (0..count).map(move |index| outer * size + index * step);
                outer.into_iter().flat_map(along).collect()
            };
            (taps, patches) = (
                extended(taps, kernel, dilation),
                extended(patches, count, stride),
            );
        }
        let pixels = taps
            .iter()
            .flat_map(|tap| patches.iter().map(move |patch| tap + patch));
        let shape = [padded[0] * padded[1], taps.len() * patches.len()];
        let pixels = baseline::indices(pixels, device).unsqueeze::<2>();
        (pixels.expand(shape), padded)
    }
}
