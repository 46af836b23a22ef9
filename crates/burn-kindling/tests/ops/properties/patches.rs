use burn_kindling::{PatchOptions, col2im, im2col};
use kindling_catalogue::patches::oracle::Patches;
use proptest::array::uniform2;
use proptest::prelude::*;
use proptest::sample::select;

use super::case::{Case, Incoming};
use super::laws;
use super::run::{Outcome, Run};
use crate::harness::Array;

#[derive(Clone, Debug)]
struct Patching {
    /// Whether this is `col2im`.
    folds: bool,
    images: [usize; 4],
    patches: Patches,
    pad_value: f64,
}

fn cases(pad_values: &'static [f64]) -> impl Strategy<Value = Patching> {
    let patches = (
        uniform2(1..=4usize),
        uniform2(1..=3usize),
        uniform2(1..=2usize),
        uniform2(uniform2(0..=3usize)),
    )
        .prop_map(|(kernel, stride, dilation, padding)| Patches {
            kernel,
            stride,
            dilation,
            padding,
        });
    let images = [1..=2usize, 1..=4, 1..=9, 1..=20];
    (any::<bool>(), images, patches, select(pad_values)).prop_map(
        |(folds, mut images, patches, pad_value)| {
            // Grown until one patch fits.
            for (axis, size) in images[2..].iter_mut().enumerate() {
                let reach = (patches.kernel[axis] - 1) * patches.dilation[axis] + 1;
                *size = reach
                    .saturating_sub(patches.padding[axis].iter().sum())
                    .max(*size);
            }
            Patching {
                folds,
                images,
                patches,
                pad_value,
            }
        },
    )
}

impl Case for Patching {
    fn shapes(&self) -> Vec<Vec<usize>> {
        let images = Array::full(&self.images, 0.0);
        vec![if self.folds {
            self.patches.im2col(&images, 0.0).shape
        } else {
            images.shape
        }]
    }

    fn apply(&self, mut run: Run) -> Outcome {
        let options = PatchOptions::new(self.patches.kernel)
            .with_stride(self.patches.stride)
            .with_dilation(self.patches.dilation)
            .with_uneven_padding(self.patches.padding[0], self.patches.padding[1])
            .with_pad_value(self.pad_value);
        if self.folds {
            let images = col2im(run.input(), [self.images[2], self.images[3]], options);
            run.finish(images)
        } else {
            let columns = im2col(run.input(), options);
            run.finish(columns)
        }
    }

    fn oracle(&self, inputs: &[Array], grad: Incoming) -> Outcome {
        let fold = |columns: &Array| self.patches.col2im(columns, &self.images);
        if self.folds {
            (
                fold(&inputs[0]),
                vec![self.patches.im2col(&grad(&self.images), 0.0)],
            )
        } else {
            let columns = self.patches.im2col(&inputs[0], self.pad_value);
            let of_images = fold(&grad(&columns.shape));
            (columns, vec![of_images])
        }
    }

    fn adjoint(&self) -> Option<Self> {
        Some(Self {
            folds: !self.folds,
            ..self.clone()
        })
    }
}

#[test]
fn agree_with_the_oracle() {
    laws::agrees_with_the_oracle(cases(&[0.0, 1.5]));
}

#[test]
fn match_finite_differences() {
    laws::matches_finite_differences(cases(&[0.0, 1.5]));
}

#[test]
fn linear_ones_have_their_adjoints() {
    laws::has_its_adjoint(cases(&[0.0]));
}
