mod offset_rows;

use burn::module::Module;
use burn::nn::LayerNormConfig;
use burn::tensor::{DType, Device, Tensor};
use burn_kindling::nn::{WindowEncoder, WindowEncoderConfig};
use burn_kindling::{Activation, NormOptions, Segments, activation_norm, maxout};
use kindling_catalogue::Tier;
use kindling_catalogue::norm::oracle;

use crate::harness::*;

const MAXOUT: Activation = Activation::Maxout { pieces: 3 };

/// `x`, then the three parameters as single rows, then the residual.
fn arrays(rows: usize, width: usize, activation: Activation) -> [Array; 5] {
    let wide = width * activation.pieces();
    let shapes = [
        [rows, wide],
        [1, wide],
        [1, width],
        [1, width],
        [rows, width],
    ];
    std::array::from_fn(|i| random(&shapes[i], i as u64))
}

fn apply(tensors: [Tensor<2>; 4], residual: Option<Tensor<2>>, options: NormOptions) -> Tensor<2> {
    let [x, bias, gamma, beta] = tensors;
    let [bias, gamma, beta] = [bias, gamma, beta].map(|row| row.squeeze_dim(0));
    activation_norm(x, bias, gamma, beta, residual, options)
}

fn expected(arrays: &[Array; 5], activation: Activation, grad: &Array) -> (Array, [Array; 4]) {
    let pieces = (activation != Activation::Mish).then(|| activation.pieces());
    let (value, grads) = oracle::activation_norm(std::array::from_fn(|i| &arrays[i]), pieces, grad);
    (
        value,
        std::array::from_fn(|i| Array::new(&arrays[i].shape, grads[i].data.clone())),
    )
}

#[test]
fn the_oracle_is_burns_layer_norm_of_maxout() {
    let (arrays, grad) = (arrays(5, 12, MAXOUT), random(&[5, 12], 9));
    let (value, grads) = expected(&arrays, MAXOUT, &grad);
    let setting = Setting {
        device: Device::flex(),
        dtype: DType::F32,
    };
    let op = |[x, bias, gamma, beta]: [Tensor<2>; 4]| {
        LayerNormConfig::new(12)
            .init(&x.device())
            .forward(maxout(x + bias, 3))
            * gamma
            + beta
    };
    setting.expect(
        std::array::from_fn(|i| &arrays[i]),
        op,
        &value,
        &grad,
        grads.each_ref(),
    );
}

#[test]
fn dropout_uses_one_fair_mask_both_ways_and_a_new_one_each_call() {
    let (rows, width) = (400, 12);
    let (arrays, grad) = (arrays(rows, width, MAXOUT), random(&[rows, width], 9));
    let inputs = std::array::from_fn(|i| &arrays[i]);
    let op = |tensors| apply(tensors, None, NormOptions::new(MAXOUT).with_dropout(0.25));
    for setting in in_f32() {
        let masks = [false, true].map(|checkpointing| {
            let (found, found_grads) = setting.differentiate(checkpointing, inputs, &grad, op);
            let factors = found.map(|value| if value == 0.0 { 0.0 } else { 4.0 / 3.0 });
            let masked =
                |array: &Array| Array::from_fn(&array.shape, |i| array.data[i] * factors.data[i]);
            let (value, grads) = expected(&arrays, MAXOUT, &masked(&grad));
            assert_close(&found, &masked(&value), DType::F32, "value");
            for (found, expected) in found_grads.iter().zip(&grads) {
                assert_close(found, expected, DType::F32, "gradient");
            }
            factors.data
        });
        // Independent masks differ at 3 places in 8: those of two calls, two rows and two columns.
        for (other, offset) in [(1, 0), (0, width), (0, 1)] {
            let pairs = masks[0].iter().zip(&masks[other][offset..]);
            let differing = pairs.filter(|(a, b)| a != b).count();
            assert!(
                (1550..2050).contains(&differing),
                "{differing} differ on {setting:?}"
            );
        }
    }
}

#[test]
fn a_nan_spoils_its_own_row_only() {
    let mut arrays = arrays(3, 12, MAXOUT);
    arrays[0].data[40] = NAN;
    let (value, _) = expected(&arrays, MAXOUT, &random(&[3, 12], 9));
    assert_eq!(value.data.iter().filter(|value| value.is_nan()).count(), 12);
    for setting in in_f32() {
        let tensors = std::array::from_fn(|i| setting.tensor(&arrays[i]));
        let found = download(apply(tensors, None, NormOptions::new(MAXOUT)));
        assert_close(&found, &value, DType::F32, "value");
    }
}

#[test]
fn misuse_is_refused() {
    let (device, options) = (device(), NormOptions::new(MAXOUT));
    let call = |[wide, bias, gamma, rows]: [usize; 4], options| {
        let row = |len| Tensor::<1>::ones([len], &device);
        let residual = Some(Tensor::ones([rows, 2], &device));
        activation_norm(
            Tensor::ones([5, wide], &device),
            row(bias),
            row(gamma),
            row(2),
            residual,
            options,
        )
    };
    assert_refused(
        || call([7, 7, 2, 5], options),
        &["activation_norm", "[5, 7]", "`pieces` (3)"],
    );
    assert_refused(
        || call([65_538, 6, 2, 5], options),
        &["[5, 65538]", "65536 columns"],
    );
    assert_refused(|| call([6, 2, 2, 5], options), &["`bias`", "[2]", "[6]"]);
    assert_refused(|| call([6, 6, 6, 5], options), &["`gamma`", "[6]", "[2]"]);
    assert_refused(
        || call([6, 6, 2, 4], options),
        &["`residual`", "[4, 2]", "[5, 2]"],
    );
    assert_refused(
        || call([6, 6, 2, 5], options.with_dropout(1.0)),
        &["`dropout`", "not 1"],
    );
    assert_refused(
        || call([6, 6, 2, 5], options.with_epsilon(NAN)),
        &["`epsilon`", "not NaN"],
    );
}

#[test]
fn an_encoder_in_training_drops_even_when_its_input_is_untracked() {
    let plain = Device::flex();
    let config = WindowEncoderConfig::new(12).with_depth(1).with_dropout(0.5);
    let (encoder, segments) = (
        config.init(&plain.clone().autodiff()),
        Segments::single(40, &plain),
    );
    let x = random(&[40, 12], 1);
    let unchanged = |encoder: &WindowEncoder| {
        let found = download(encoder.forward(upload(&x, DType::F32, &plain), &segments));
        found
            .data
            .iter()
            .zip(&x.data)
            .filter(|(after, before)| after == before)
            .count()
    };
    assert!((180..300).contains(&unchanged(&encoder)));
    assert_eq!(unchanged(&encoder.valid()), 0);
}

/// With a cube for each row, the sums would pass the 128 MiB that WebGPU promises a buffer.
#[test]
fn the_parameters_of_very_wide_rows_get_their_gradients() {
    let (device, [rows, width]) = (device().autodiff(), [180, 1 << 16]);
    if !runs(Tier::Gpu, &device) {
        return;
    }
    let x = Tensor::<2>::ones([1, width], &device).expand([rows, width]);
    let [bias, gamma, beta] = [(); 3].map(|()| Tensor::<1>::ones([width], &device).require_grad());
    let options = NormOptions::new(Activation::Maxout { pieces: 1 });
    let y = activation_norm(x, bias, gamma, beta.clone(), None, options);
    let found = download(beta.grad(&y.backward()).unwrap());
    assert_exact(
        &found,
        &Array::full(&[width], rows as f64),
        "beta's gradient",
    );
}
