//! Windows and pooling over ragged sequences.

use std::iter::repeat_n;
use std::ops::Range;

use anyhow::Result;
use burn::tensor::{Device, IndexingUpdateOp, Int, Tensor};
use burn_kindling::Segments;
use kindling_oracle::{Array, ragged as oracle};

use super::arrays::{incoming_gradient, maxima_plus_indices, random, upload, upload_indices};
use super::trial::{Comparison, Trial};

const LENGTHS: [usize; 12] = [31, 1, 17, 60, 8, 25, 44, 2, 39, 13, 52, 28];
const ROWS: usize = 320;
const LONGEST: usize = 60;
const WIDTH: usize = 32;

pub fn seq2col(device: &Device) -> Result<Comparison> {
    const WINDOW: usize = 1;
    const WIDE: [usize; 2] = [ROWS, (2 * WINDOW + 1) * WIDTH];
    let segments = Segments::from_lengths(&LENGTHS, device)?;
    // The windows of the row numbers say which row goes where, with 0 for padding.
    let numbers = Array::from_fn(&[ROWS, 1], |row| (row + 1) as f64);
    let sources = oracle::seq2col(&numbers, &LENGTHS, WINDOW).data;
    let sources = upload_indices(sources.into_iter().map(|row| row as usize), device);

    let (x, grad) = (rows(), incoming_gradient(&WIDE));
    let trial = Trial {
        value: oracle::seq2col(&x, &LENGTHS, WINDOW),
        input_grads: [oracle::seq2col_backward(&LENGTHS, WINDOW, &grad)],
        inputs: [x],
        grad,
    };
    trial.compare(
        device,
        |[x]| burn_kindling::seq2col(x, &segments, WINDOW),
        |[x]| {
            let padded = x.pad([(1, 0), (0, 0)], 0.0);
            padded.select(0, sources.clone()).reshape(WIDE)
        },
    )
}

pub fn segment_sum(device: &Device) -> Result<Comparison> {
    let segments = Segments::from_lengths(&LENGTHS, device)?;
    let ids = segment_ids(device);
    let value = oracle::sum(&rows(), &LENGTHS);
    pooling_trial(value, |grad| oracle::sum_backward(&LENGTHS, grad)).compare(
        device,
        |[x]| burn_kindling::segment_sum(x, &segments),
        |[x]| stock_sum(x, &ids),
    )
}

pub fn segment_mean(device: &Device) -> Result<Comparison> {
    let segments = Segments::from_lengths(&LENGTHS, device)?;
    let ids = segment_ids(device);
    let lengths = Array::from_fn(&[LENGTHS.len(), 1], |id| LENGTHS[id] as f64);
    let lengths = upload::<2>(&lengths, &device.clone().autodiff());
    let value = oracle::mean(&rows(), &LENGTHS);
    pooling_trial(value, |grad| oracle::mean_backward(&LENGTHS, grad)).compare(
        device,
        |[x]| burn_kindling::segment_mean(x, &segments),
        |[x]| stock_sum(x, &ids) / lengths.clone(),
    )
}

pub fn segment_max(device: &Device) -> Result<Comparison> {
    let segments = Segments::from_lengths(&LENGTHS, device)?;
    let padded_rows = padded_rows(device);
    max_trial(|(maxima, _)| maxima).compare(
        device,
        |[x]| burn_kindling::segment_max(x, &segments),
        |[x]| stock_max(x, &padded_rows).0,
    )
}

pub fn segment_max_with_indices(device: &Device) -> Result<Comparison> {
    let segments = Segments::from_lengths(&LENGTHS, device)?;
    let padded_rows = padded_rows(device);
    let add = |(maxima, winners): (Tensor<2>, Tensor<2, Int>)| maxima + winners.float();
    max_trial(maxima_plus_indices).compare(
        device,
        |[x]| add(burn_kindling::segment_max_with_indices(x, &segments)),
        |[x]| add(stock_max(x, &padded_rows)),
    )
}

fn rows() -> Array {
    random(&[ROWS, WIDTH], 0)
}

fn pooling_trial(value: Array, backward: impl Fn(&Array) -> Array) -> Trial<1> {
    let grad = incoming_gradient(&value.shape);
    Trial {
        inputs: [rows()],
        input_grads: [backward(&grad)],
        value,
        grad,
    }
}

fn max_trial(value_of: fn((Array, Array)) -> Array) -> Trial<1> {
    let value = value_of(oracle::max(&rows(), &LENGTHS));
    pooling_trial(value, |grad| oracle::max_backward(&rows(), &LENGTHS, grad))
}

/// Each row's segment.
fn segment_ids(device: &Device) -> Tensor<1, Int> {
    let ids = (0..LENGTHS.len()).flat_map(|id| repeat_n(id, LENGTHS[id]));
    upload_indices(ids, device)
}

fn stock_sum(x: Tensor<2>, segment_ids: &Tensor<1, Int>) -> Tensor<2> {
    let zeros = Tensor::zeros([LENGTHS.len(), WIDTH], &x.device());
    zeros.select_assign(0, segment_ids.clone(), x, IndexingUpdateOp::Add)
}

/// Each segment's rows, repeated up to the longest's length, which changes no maximum.
fn padded_rows(device: &Device) -> Tensor<1, Int> {
    let padded = |span: Range<usize>| span.cycle().take(LONGEST);
    upload_indices(oracle::spans(&LENGTHS).into_iter().flat_map(padded), device)
}

fn stock_max(x: Tensor<2>, padded_rows: &Tensor<1, Int>) -> (Tensor<2>, Tensor<2, Int>) {
    let (maxima, winners) = x
        .select(0, padded_rows.clone())
        .reshape([LENGTHS.len(), LONGEST, WIDTH])
        .max_dim_with_indices(1);
    (maxima.squeeze_dim(1), winners.squeeze_dim(1))
}
