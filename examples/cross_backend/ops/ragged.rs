//! Windows, pooling, softmax and padding over ragged sequences.

use std::iter::repeat_n;
use std::ops::Range;

use anyhow::Result;
use burn::tensor::{Device, IndexingUpdateOp, Int, Tensor, activation};
use burn_kindling::{PadOptions, Segments};
use kindling_catalogue::Array;
use kindling_catalogue::ragged::oracle;

use super::arrays::{incoming_gradient, random, upload, upload_indices, values_plus_indices};
use super::trial::{Comparison, Trial};

const LENGTHS: [usize; 12] = [31, 1, 17, 60, 8, 25, 44, 2, 39, 13, 52, 28];
const ROWS: usize = 320;
const LONGEST: usize = 60;
const WIDTH: usize = 32;
const PADDED: [usize; 3] = [LENGTHS.len(), LONGEST, WIDTH];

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
    rows_trial(value, |grad| oracle::sum_backward(&LENGTHS, grad)).compare(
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
    rows_trial(value, |grad| oracle::mean_backward(&LENGTHS, grad)).compare(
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
    max_trial(values_plus_indices).compare(
        device,
        |[x]| add(burn_kindling::segment_max_with_indices(x, &segments)),
        |[x]| add(stock_max(x, &padded_rows)),
    )
}

pub fn segment_min(device: &Device) -> Result<Comparison> {
    let segments = Segments::from_lengths(&LENGTHS, device)?;
    let padded_rows = padded_rows(device);
    min_trial(|(minima, _)| minima).compare(
        device,
        |[x]| burn_kindling::segment_min(x, &segments),
        |[x]| stock_min(x, &padded_rows).0,
    )
}

pub fn segment_min_with_indices(device: &Device) -> Result<Comparison> {
    let segments = Segments::from_lengths(&LENGTHS, device)?;
    let padded_rows = padded_rows(device);
    let add = |(minima, winners): (Tensor<2>, Tensor<2, Int>)| minima + winners.float();
    min_trial(values_plus_indices).compare(
        device,
        |[x]| add(burn_kindling::segment_min_with_indices(x, &segments)),
        |[x]| add(stock_min(x, &padded_rows)),
    )
}

pub fn segment_first(device: &Device) -> Result<Comparison> {
    let segments = Segments::from_lengths(&LENGTHS, device)?;
    let firsts = upload_indices(
        oracle::spans(&LENGTHS).into_iter().map(|span| span.start),
        device,
    );
    let value = oracle::first(&rows(), &LENGTHS);
    rows_trial(value, |grad| oracle::first_backward(&LENGTHS, grad)).compare(
        device,
        |[x]| burn_kindling::segment_first(x, &segments),
        |[x]| x.select(0, firsts.clone()),
    )
}

pub fn segment_last(device: &Device) -> Result<Comparison> {
    let segments = Segments::from_lengths(&LENGTHS, device)?;
    let lasts = upload_indices(
        oracle::spans(&LENGTHS).into_iter().map(|span| span.end - 1),
        device,
    );
    let value = oracle::last(&rows(), &LENGTHS);
    rows_trial(value, |grad| oracle::last_backward(&LENGTHS, grad)).compare(
        device,
        |[x]| burn_kindling::segment_last(x, &segments),
        |[x]| x.select(0, lasts.clone()),
    )
}

pub fn segment_broadcast(device: &Device) -> Result<Comparison> {
    let segments = Segments::from_lengths(&LENGTHS, device)?;
    let ids = segment_ids(device);
    let x = random(&[LENGTHS.len(), WIDTH], 0);
    let value = oracle::broadcast(&x, &LENGTHS);
    trial(x, value, |grad| oracle::sum(grad, &LENGTHS)).compare(
        device,
        |[x]| burn_kindling::segment_broadcast(x, &segments),
        |[x]| x.select(0, ids.clone()),
    )
}

pub fn segment_softmax(device: &Device) -> Result<Comparison> {
    let segments = Segments::from_lengths(&LENGTHS, device)?;
    let (pad, unpad) = (stock_pad(f64::NEG_INFINITY, device), stock_unpad(device));
    let value = oracle::softmax(&rows(), &LENGTHS);
    rows_trial(value, |grad| {
        oracle::softmax_backward(&rows(), &LENGTHS, grad)
    })
    .compare(
        device,
        |[x]| burn_kindling::segment_softmax(x, &segments),
        |[x]| unpad(activation::softmax(pad(x), 1)),
    )
}

pub fn pad(device: &Device) -> Result<Comparison> {
    let segments = Segments::from_lengths(&LENGTHS, device)?;
    let stock = stock_pad(0.0, device);
    let value = oracle::pad(&rows(), &LENGTHS, LONGEST, 0.0);
    rows_trial(value, |grad| oracle::unpad(grad, &LENGTHS)).compare(
        device,
        |[x]| burn_kindling::pad(x, &segments, PadOptions::new()),
        |[x]| stock(x),
    )
}

pub fn unpad(device: &Device) -> Result<Comparison> {
    let segments = Segments::from_lengths(&LENGTHS, device)?;
    let (x, stock) = (random(&PADDED, 0), stock_unpad(device));
    let value = oracle::unpad(&x, &LENGTHS);
    trial(x, value, |grad| oracle::pad(grad, &LENGTHS, LONGEST, 0.0)).compare(
        device,
        |[x]| burn_kindling::unpad(x, &segments),
        |[x]| stock(x),
    )
}

fn rows() -> Array {
    random(&[ROWS, WIDTH], 0)
}

fn rows_trial(value: Array, backward: impl Fn(&Array) -> Array) -> Trial<1> {
    trial(rows(), value, backward)
}

fn trial(x: Array, value: Array, backward: impl Fn(&Array) -> Array) -> Trial<1> {
    let grad = incoming_gradient(&value.shape);
    Trial {
        inputs: [x],
        input_grads: [backward(&grad)],
        value,
        grad,
    }
}

fn max_trial(value_of: fn((Array, Array)) -> Array) -> Trial<1> {
    let value = value_of(oracle::max(&rows(), &LENGTHS));
    rows_trial(value, |grad| oracle::max_backward(&rows(), &LENGTHS, grad))
}

fn min_trial(value_of: fn((Array, Array)) -> Array) -> Trial<1> {
    let value = value_of(oracle::min(&rows(), &LENGTHS));
    rows_trial(value, |grad| oracle::min_backward(&rows(), &LENGTHS, grad))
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
        .reshape(PADDED)
        .max_dim_with_indices(1);
    (maxima.squeeze_dim(1), winners.squeeze_dim(1))
}

fn stock_min(x: Tensor<2>, padded_rows: &Tensor<1, Int>) -> (Tensor<2>, Tensor<2, Int>) {
    let (negated, winners) = stock_max(-x, padded_rows);
    (-negated, winners)
}

fn stock_pad(value: f64, device: &Device) -> impl Fn(Tensor<2>) -> Tensor<3> {
    let marks = oracle::padding_mask(&LENGTHS, LONGEST).data;
    let padding = upload_indices(marks.into_iter().map(|mark| mark as usize), device).bool();
    let (sources, padding) = (
        padded_rows(device),
        padding.reshape([LENGTHS.len(), LONGEST, 1]),
    );
    move |x| {
        x.select(0, sources.clone())
            .reshape(PADDED)
            .mask_fill(padding.clone().expand(PADDED), value)
    }
}

fn stock_unpad(device: &Device) -> impl Fn(Tensor<3>) -> Tensor<2> {
    let slots = (0..LENGTHS.len()).flat_map(|id| id * LONGEST..id * LONGEST + LENGTHS[id]);
    let slots = upload_indices(slots, device);
    move |batch| batch.flatten(0, 1).select(0, slots.clone())
}
