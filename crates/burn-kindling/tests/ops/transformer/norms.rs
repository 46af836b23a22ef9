use burn::tensor::{DType, Tensor};
use burn_kindling::{add_rms_norm, layer_norm, rms_norm};
use kindling_catalogue::norm::oracle::{self, EPSILON};

use crate::harness::*;

#[test]
fn rms_norm_reads_a_transpose_and_a_slice_of_a_projection() {
    for setting in in_f32() {
        let ones = |len| setting.tensor(&Array::full(&[len], 1.0));
        let x = setting.tensor::<2>(&Array::new(&[2, 2], [3.0, 6.0, 4.0, 8.0]));
        let expected = Array::new(&[2, 2], [0.8485, 1.1314, 0.8485, 1.1314]);
        let found = download(rms_norm(x.transpose(), ones(2), 0.0));
        assert_within(&found, &expected, 0.0, 1e-4, "a transpose");

        let projection = setting.tensor::<3>(&random(&[5, 3 * 2, 24], 1));
        let q = projection.narrow(1, 0, 2);
        let copy = setting.tensor::<3>(&download(q.clone()));
        let [of_slice, of_copy] = [q, copy].map(|x| download(rms_norm(x, ones(24), EPSILON)));
        assert_exact(&of_slice, &of_copy, "a slice");
    }
}

#[test]
fn layer_norm_loses_nothing_to_a_large_mean() {
    for setting in in_f32() {
        let x = setting.tensor::<1>(&vector(&[50_000.0, 50_001.0, 50_002.0, 50_003.0]));
        let found = download(layer_norm(
            x,
            setting.tensor(&vector(&[1.0; 4])),
            None,
            EPSILON,
        ));
        assert_within(
            &found,
            &vector(&[-1.3416, -0.4472, 0.4472, 1.3416]),
            0.0,
            1e-4,
            "the row",
        );
    }
}

#[test]
fn layer_norm_of_a_constant_half_row_is_the_bias() {
    for setting in settings(&[DType::F16]) {
        let (x, bias) = (setting.tensor::<1>(&vector(&[0.1; 24])), random(&[24], 1));
        // One parameter is f32 and the other is not.
        let weight = upload(&random(&[24], 2), DType::F32, &setting.device);
        let found = layer_norm(x, weight, Some(setting.tensor(&bias)), 1e-12);
        assert_exact(&download(found), &bias, "the row");
    }
}

#[test]
fn either_result_of_a_norm_of_a_sum_can_be_left_out_of_the_loss() {
    let [x, residual, grad] = [1, 2, 3].map(|seed| random(&[15, 24], seed));
    let weight = random(&[1, 24], 4);
    let sum = Array::from_fn(&x.shape, |i| x.data[i] + residual.data[i]);
    let zeros = Array::full(&weight.shape, 0.0);
    let (y, [of_sum, of_weight, _]) = oracle::norm([&sum, &weight, &zeros], false, &grad);
    let of_weight = Array::new(&weight.shape, of_weight.data);
    let both = |[x, residual, weight]: [Tensor<2>; 3]| {
        add_rms_norm(x, residual, weight.squeeze_dim(0), EPSILON)
    };
    for setting in in_f32() {
        let inputs = [&x, &residual, &weight];
        setting.expect(
            inputs,
            |inputs| both(inputs).0,
            &y,
            &grad,
            [&of_sum, &of_sum, &of_weight],
        );
        setting.expect(
            inputs,
            |inputs| both(inputs).1,
            &sum,
            &grad,
            [&grad, &grad, &zeros],
        );
    }
}

#[test]
fn the_norm_of_a_sum_is_that_of_the_sum_that_it_returns() {
    for setting in settings(&[DType::F16, DType::BF16]) {
        // These sums need more bits than a half has.
        let [x, residual] = [1.0, 1.0 / 256.0].map(|scale| {
            setting.tensor::<2>(&random(&[15, 24], (1.0 / scale) as u64).map(|value| value * scale))
        });
        let weight = upload(&random(&[24], 3), DType::F32, &setting.device);
        let (y, sum) = add_rms_norm(x, residual, weight.clone(), EPSILON);
        assert_exact(
            &download(y),
            &download(rms_norm(sum, weight, EPSILON)),
            "the norm",
        );
    }
}

#[test]
fn misuse_is_refused() {
    let device = device();
    let (x, row) = (
        || Tensor::<2>::ones([3, 4], &device),
        |len| Tensor::<1>::ones([len], &device),
    );
    assert_refused(
        || rms_norm(x(), row(3), 0.0),
        &["rms_norm: `weight`", "[3]", "[4]"],
    );
    assert_refused(
        || layer_norm(x(), row(4), Some(row(5)), 0.0),
        &["layer_norm: `bias`", "[5]", "[4]"],
    );
    assert_refused(|| rms_norm(x(), row(4), -1.0), &["`epsilon`", "not -1"]);
    assert_refused(
        || rms_norm(row(65_537), row(65_537), 0.0),
        &["[65537]", "at most 65536"],
    );
    assert_refused(
        || add_rms_norm(x(), x().transpose(), row(4), 0.0),
        &["add_rms_norm: `residual`", "[4, 3]", "[3, 4]"],
    );
    for setting in settings(&[DType::F16]) {
        let (single, half) = (
            Tensor::<1>::ones([4], &setting.device),
            setting.tensor(&vector(&[1.0; 4])),
        );
        assert_refused(
            || rms_norm(single, half, 0.0),
            &["`weight` has type F16, but F32 is needed"],
        );
    }
}
