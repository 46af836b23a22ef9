use cubecl::prelude::Scalar;
use kindling_catalogue::ragged::oracle;
use kindling_kernels::ragged::{self as kernels, End, Pooling};

use super::tiling::tiled;
use crate::harness::*;

/// Short and empty segments around some that are cut into chunks, and their rows.
fn skewed() -> (Vec<usize>, usize) {
    let mut lengths = random_lengths(41, 0..=30);
    lengths.splice(20..20, [1100, 0, 257]);
    let rows = lengths.iter().sum();
    (lengths, rows)
}

#[test]
fn seq2col() {
    let (lengths, rows) = skewed();
    // The odd width takes the backward pass in tiles.
    for width in [32, 33] {
        let (x, grad) = (random(&[rows, width], 1), random(&[rows, 3 * width], 2));
        tiled(3, grad.data.len(), |t| {
            let (on, segments) = (t.fixture.launcher(), t.segments(&lengths));
            let value = kernels::seq2col(&on, &t.input(&x), &segments, 1).unwrap();
            t.check(&value, &oracle::seq2col(&x, &lengths, 1), "value");
            drop(value);
            let x_grad = kernels::seq2col_backward(&on, &t.input(&grad), &segments, 1).unwrap();
            let expected = oracle::seq2col_backward(&lengths, 1, &grad);
            t.check(&x_grad, &expected, "gradient");
        });
    }
}

fn pooling(tensors: usize, lengths: &[usize], width: usize) {
    let x = random(&[lengths.iter().sum(), width], 1);
    let grad = random(&[lengths.len(), width], 2);
    tiled(tensors, x.data.len(), |t| {
        let (on, segments) = (t.fixture.launcher(), t.segments(lengths));
        let (huge_x, huge_grad) = (t.input(&x), t.input(&grad));
        let backward = |indices, pooling| {
            kernels::pool_backward(&on, &huge_grad, indices, &segments, pooling).unwrap()
        };

        let sums = kernels::pool(&on, &huge_x, &segments, Pooling::Sum).unwrap();
        t.check(&sums, &oracle::sum(&x, lengths), "sums");
        // This is `segment_broadcast` too.
        let expected = oracle::sum_backward(lengths, &grad);
        t.check(&backward(None, Pooling::Sum), &expected, "sums' gradient");

        let index = i32::elem_type_native();
        let (maxima, indices) =
            kernels::pool_with_indices(&on, &huge_x, &segments, Pooling::Max, index).unwrap();
        let (value, places) = oracle::max(&x, lengths);
        t.check(&maxima, &value, "maxima");
        t.check(&indices, &places, "indices");
        let expected = oracle::max_backward(&x, lengths, &grad);
        let found = backward(Some(&indices), Pooling::Max);
        t.check(&found, &expected, "maxima's gradient");
    });
}

#[test]
fn pooling_of_wide_rows() {
    pooling(3, &skewed().0, 72);
}

/// The rows themselves number more than 2^31.
#[test]
fn pooling_of_narrow_rows() {
    pooling(5, &random_lengths(501, 0..=256), 1);
}

#[test]
fn pooling_of_folded_rows() {
    pooling(3, &[3, 0, 20_001, 257, 9000, 40], 3);
}

#[test]
fn softmax() {
    for (tensors, lengths, width) in [
        (3, skewed().0, 40),
        (5, vec![7, 0, 60_001, 300, 93], 1),
        (5, random_lengths(501, 0..=256), 1),
    ] {
        let [x, grad] = [1, 2].map(|seed| random(&[lengths.iter().sum(), width], seed));
        tiled(tensors, x.data.len(), |t| {
            let (on, segments, huge_x) = (t.fixture.launcher(), t.segments(&lengths), t.input(&x));
            let value = kernels::softmax(&on, &huge_x, &segments).unwrap();
            t.check(&value, &oracle::softmax(&x, &lengths), "value");
            drop(value);
            let found = kernels::softmax_backward(&on, &huge_x, &t.input(&grad), &segments);
            let expected = oracle::softmax_backward(&x, &lengths, &grad);
            t.check(&found.unwrap(), &expected, "gradient");
        });
    }
}

#[test]
fn first_and_last() {
    let (lengths, rows) = skewed();
    let (x, grad) = (random(&[rows, 40], 1), random(&[lengths.len(), 40], 2));
    tiled(3, x.data.len(), |t| {
        let (on, segments) = (t.fixture.launcher(), t.segments(&lengths));
        let first = kernels::end_rows(&on, &t.input(&x), &segments, End::First).unwrap();
        t.check(&first, &oracle::first(&x, &lengths), "first rows");
        let found = kernels::end_rows_backward(&on, &t.input(&grad), &segments, End::Last);
        let expected = oracle::last_backward(&lengths, &grad);
        t.check(&found.unwrap(), &expected, "last rows' gradient");
    });
}

/// Each is the other's gradient.
#[test]
fn pad_and_unpad() {
    let mut lengths = random_lengths(101, 38..=40);
    lengths[50] = 0;
    let x = random(&[lengths.iter().sum(), 24], 1);
    let padded = oracle::pad(&x, &lengths, 40, -1.5);
    tiled(3, padded.data.len(), |t| {
        let (on, segments) = (t.fixture.launcher(), t.segments(&lengths));
        let batch = kernels::pad(&on, &t.input(&x), &segments, 40, -1.5).unwrap();
        t.check(&batch, &padded, "padded");
        let rows = kernels::unpad(&on, &batch, &segments).unwrap();
        t.check(&rows, &x, "unpadded");
    });
}

#[test]
fn padding_mask() {
    let lengths = random_lengths(101, 0..=200);
    let expected = oracle::padding_mask(&lengths, 1001);
    tiled(3, expected.data.len(), |t| {
        let (on, dtype) = (t.fixture.launcher(), u32::elem_type_native());
        let mask = kernels::padding_mask(&on, &t.segments(&lengths), 1001, dtype).unwrap();
        t.check(&mask, &expected, "mask");
    });
}
