use burn::tensor::{DType, Tensor};
use burn_kindling::{Segments, linear, segment_linear, tall_linear, window_linear, window_maxout};

use crate::harness::*;

#[test]
fn partial_sums_of_halves_may_overflow_where_their_sum_does_not() {
    let x = Array::full(&[512, 8], 32.0);
    let grad = Array::from_fn(&[512, 8], |i| if i < 256 * 8 { 16.0 } else { -15.0 });
    for setting in on_kernels(settings(&[DType::F16]), "a split weight gradient") {
        let op = |[weight]: [Tensor<2>; 1]| {
            tall_linear(upload::<2, _>(&x, DType::F16, &weight.device()), weight)
        };
        let (_, [found]) = setting.differentiate(false, [&Array::full(&[8, 8], 0.0)], &grad, op);
        assert_exact(&found, &Array::full(&[8, 8], 8192.0), "weight's gradient");
    }
}

#[test]
fn a_long_sum_of_halves_is_exact() {
    // A sum that was kept in a half type would stall at 256 or 2,048.
    let terms = |i: usize| match i / 16 {
        ..4096 => 1.0,
        8191 => 0.0,
        _ => -1.0,
    };
    let (ones, long) = (
        Array::full(&[16, 8192], 1.0),
        Array::from_fn(&[8192, 16], terms),
    );
    let expected = Array::full(&[16, 16], 1.0);
    for setting in settings(&[DType::F16, DType::BF16]) {
        let y = linear(setting.tensor::<2>(&ones), setting.tensor(&long), None);
        assert_exact(&download(y), &expected, "the product");
        let op = |[weight]: [Tensor<2>; 1]| {
            let x = upload::<2, _>(&ones, setting.dtype, &weight.device());
            linear(x.transpose(), weight, None)
        };
        let (_, [of_weight]) = setting.differentiate(false, [&expected], &long, op);
        assert_exact(&of_weight, &expected, "the weight's gradient");
    }
}

/// lavapipe silently ends a unit's loops after 65,535 turns in all.
#[test]
fn every_term_of_a_long_sum_counts() {
    let (terms, side) = (70_000, 32);
    let expected = Array::full(&[side, side], terms as f64);
    for device in devices() {
        let device = device.autodiff();
        let long = Tensor::<2>::ones([terms, side], &device);
        let y = linear(long.clone().transpose(), long.clone(), None);
        assert_exact(&download(y), &expected, "the product");

        let weights = Tensor::<3>::ones([1, side, side], &device).require_grad();
        let y = segment_linear(long, weights.clone(), &Segments::single(terms, &device));
        let found = weights.grad(&y.backward()).unwrap().reshape([side, side]);
        assert_exact(&download(found), &expected, "the weights' gradient");
    }
}

#[test]
fn every_dim_but_the_last_counts_as_rows() {
    let (weight, bias) = (random(&[4, 3], 2), random(&[3], 3));
    for setting in in_f32() {
        let of_rank_2 =
            |x: Tensor<2>| linear(x, setting.tensor(&weight), Some(setting.tensor(&bias)));
        let permuted = setting.tensor::<3>(&random(&[5, 2, 4], 1)).swap_dims(0, 1);
        let expected = download(of_rank_2(permuted.clone().reshape([10, 4])).reshape([2, 5, 3]));
        let y = linear(
            permuted,
            setting.tensor(&weight),
            Some(setting.tensor(&bias)),
        );
        assert_exact(&download(y), &expected, "rank 3");

        let row = setting.tensor::<1>(&random(&[4], 1));
        let expected = download(of_rank_2(row.clone().unsqueeze()).reshape([3]));
        let y = linear(row, setting.tensor(&weight), Some(setting.tensor(&bias)));
        assert_exact(&download(y), &expected, "rank 1");

        let none = setting.tensor::<3>(&random(&[2, 0, 4], 1));
        assert_eq!(
            download(linear(none, setting.tensor(&weight), None)).shape,
            [2, 0, 3]
        );
    }
}

#[test]
fn the_matrix_of_an_empty_segment_gets_a_gradient_of_zeros() {
    for (device, lengths) in devices().into_iter().flat_map(|device| {
        [vec![5, 0, 3, 0], vec![0, 0]].map(|lengths| (device.clone().autodiff(), lengths))
    }) {
        let segments = Segments::from_lengths(&lengths, &device).unwrap();
        let shape = [lengths.len(), 8, 8];
        let weights = Tensor::<3>::ones(shape, &device).require_grad();
        let y = segment_linear(
            Tensor::ones([segments.rows(), 8], &device),
            weights.clone(),
            &segments,
        );
        assert_eq!(y.dims(), [segments.rows(), 8]);
        // The gradient's buffer is likely to be this one.
        download(Tensor::<3>::full(shape, f32::NAN, &device));
        let found = download(weights.grad(&y.backward()).expect("a gradient"));
        let expected = Array::from_fn(&shape, |i| lengths[i / 64] as f64);
        assert_exact(&found, &expected, "the weights' gradient");
    }
}

#[test]
fn a_weight_that_does_not_fit_is_refused() {
    let device = device();
    let ones = |shape: [usize; 2]| Tensor::<2>::ones(shape, &device);
    let segments = Segments::single(2, &device);
    assert_refused(
        || tall_linear(ones([2, 3]), ones([4, 5])),
        &["tall_linear", "[4, 5]", "[3, 5]"],
    );
    assert_refused(
        || window_linear(ones([2, 3]), ones([3, 5]), &segments, 1),
        &["window_linear", "[3, 5]", "[9, 5]"],
    );
    assert_refused(
        || linear(ones([2, 3]), ones([3, 5]), Some(Tensor::ones([4], &device))),
        &["linear", "`bias`", "[4]", "[5]"],
    );
    assert_refused(
        || segment_linear(ones([2, 3]), Tensor::ones([2, 3, 5], &device), &segments),
        &["segment_linear", "`weights`", "[2, 3, 5]", "[1, 3, 5]"],
    );
    assert_refused(
        || segment_linear(ones([3, 3]), Tensor::ones([1, 3, 5], &device), &segments),
        &["segment_linear", "[3, 3]", "2 rows"],
    );
    for (pieces, cause) in [(0, "at least 1"), (2, "5 columns")] {
        assert_refused(
            || window_maxout(ones([2, 3]), ones([9, 5]), None, &segments, 1, pieces),
            &["window_maxout", "`pieces`", cause],
        );
    }
}
