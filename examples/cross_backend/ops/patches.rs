//! Unfolding and folding, with 3 by 3 patches around every pixel.

use anyhow::Result;
use burn::tensor::{Device, IndexingUpdateOp, Int, Tensor};
use burn_kindling::PatchOptions;
use kindling_catalogue::Array;
use kindling_catalogue::patches::oracle::Patches;

use super::arrays::{incoming_gradient, random, upload_indices};
use super::trial::{Comparison, Trial};

const BATCH: usize = 2;
const CHANNELS: usize = 4;
const SIDE: usize = 12;
const KERNEL: usize = 3;
const PADDING: usize = KERNEL / 2;

const PLANES: usize = BATCH * CHANNELS;
const PIXELS: usize = SIDE * SIDE;
const TAPS: usize = KERNEL * KERNEL;
const IMAGES: [usize; 4] = [BATCH, CHANNELS, SIDE, SIDE];
const COLUMNS: [usize; 3] = [BATCH, CHANNELS * TAPS, PIXELS];

const ORACLE: Patches = Patches {
    kernel: [KERNEL; 2],
    stride: [1; 2],
    dilation: [1; 2],
    padding: [[PADDING; 2]; 2],
};

pub fn im2col(device: &Device) -> Result<Comparison> {
    let (images, grad) = (random(&IMAGES, 0), incoming_gradient(&COLUMNS));
    let trial = Trial {
        value: ORACLE.im2col(&images, 0.0),
        input_grads: [ORACLE.col2im(&grad, &IMAGES)],
        inputs: [images],
        grad,
    };
    let sources = sources(device);
    trial.compare(
        device,
        |[images]| burn_kindling::im2col(images, options()),
        |[images]| {
            let planes = images.reshape([PLANES, PIXELS]).pad([(0, 0), (1, 0)], 0.0);
            planes.select(1, sources.clone()).reshape(COLUMNS)
        },
    )
}

pub fn col2im(device: &Device) -> Result<Comparison> {
    let (columns, grad) = (random(&COLUMNS, 0), incoming_gradient(&IMAGES));
    let trial = Trial {
        value: ORACLE.col2im(&columns, &IMAGES),
        input_grads: [ORACLE.im2col(&grad, 0.0)],
        inputs: [columns],
        grad,
    };
    let sources = sources(device);
    trial.compare(
        device,
        |[columns]| burn_kindling::col2im(columns, [SIDE; 2], options()),
        |[columns]| {
            let entries = columns.reshape([PLANES, TAPS * PIXELS]);
            Tensor::zeros([PLANES, 1 + PIXELS], &entries.device())
                .select_assign(1, sources.clone(), entries, IndexingUpdateOp::Add)
                .narrow(1, 1, PIXELS)
                .reshape(IMAGES)
        },
    )
}

fn options() -> PatchOptions {
    PatchOptions::new([KERNEL; 2]).with_padding([PADDING; 2])
}

/// The pixel behind each entry of one plane's columns, counted from 1, with 0 for padding.
fn sources(device: &Device) -> Tensor<1, Int> {
    let numbers = Array::from_fn(&[1, 1, SIDE, SIDE], |pixel| (pixel + 1) as f64);
    let sources = ORACLE.im2col(&numbers, 0.0).data;
    upload_indices(sources.into_iter().map(|pixel| pixel as usize), device)
}
