//! The activations beside mish, alone and as gates.

use burn::tensor::Tensor;
use burn_kindling::*;

use crate::harness::*;

type Function = fn(Tensor<1>) -> Tensor<1>;
type Gated = fn(Tensor<1>, Tensor<1>) -> Tensor<1>;

#[test]
fn infinities_give_the_limits_and_nan_stays() {
    let relu = |x| clipped_linear(x, ClippedLinear::new(0.0, INF));
    let functions: [Function; 7] = [
        gelu,
        gelu_tanh,
        swish,
        dish,
        hard_swish,
        hard_swish_mobilenet,
        relu,
    ];
    let far = 2f64.powi(100);
    let x = vector(&[-INF, -far, far, NAN]);
    let (value, slope) = (vector(&[0.0, 0.0, far, NAN]), vector(&[0.0, 0.0, 1.0, NAN]));
    for setting in in_f32() {
        for function in functions {
            setting.gives(&x, function, &value, &slope);
            let found = download(function(setting.tensor(&vector(&[INF, -INF, INF, -INF]))));
            assert_exact(&found, &vector(&[INF, 0.0, INF, 0.0]), "the limits");
        }
    }
}

#[test]
fn the_negative_tails_keep_their_precision() {
    let tails: [(Function, f64, f64); 4] = [
        (gelu, -8.0, -4.976_768_459e-15),
        (gelu_tanh, -6.0, -8.439_646_700e-11),
        (swish, -40.0, -1.699_341_702e-16),
        (dish, -4096.0, -6.103_515_352e-5),
    ];
    for setting in in_f32() {
        for (function, x, value) in tails {
            let found = download(function(setting.tensor(&vector(&[x; 4]))));
            assert_within(&found, &vector(&[value; 4]), 1e-5, 0.0, &format!("at {x}"));
        }
    }
}

#[test]
fn gates_far_from_zero_have_finite_gradients() {
    let (gates, ones) = (vector(&[-100.0, -14.0, 14.0, 100.0]), vector(&[1.0; 4]));
    let (open, slopes) = (
        vector(&[0.0, 0.0, 14.0, 100.0]),
        vector(&[0.0, 0.0, 1.0, 1.0]),
    );
    let functions: [(Gated, f64); 3] = [(geglu, 1e-6), (geglu_tanh, 1e-6), (swiglu, 2e-5)];
    for setting in in_f32() {
        for (function, error) in functions {
            let (value, [of_gate, of_up]) =
                setting.differentiate(false, [&gates, &ones], &ones, |[gate, up]| {
                    function(gate, up)
                });
            assert_within(&value, &open, 0.0, error, "the values");
            assert_within(&of_gate, &slopes, 0.0, error, "the gate's gradient");
            assert_within(&of_up, &open, 0.0, error, "the gradient of `up`");
        }
    }
}

#[test]
fn an_activation_with_infinite_bounds_saves_as_json() {
    let relu = Activation::ClippedLinear(ClippedLinear::new(0.0, INF));
    let saved = serde_json::to_string(&relu).unwrap();
    assert_eq!(serde_json::from_str::<Activation>(&saved).unwrap(), relu);
}

#[test]
fn misuse_is_refused() {
    let ones = |len| Tensor::<1>::ones([len], &device());
    assert_refused(|| swiglu(ones(4), ones(1)), &["swiglu: `up`", "[1]", "[4]"]);
    let clip = |line| clipped_linear(ones(4), line);
    assert_refused(
        || clip(ClippedLinear::new(2.0, 1.0)),
        &["clipped_linear: `min` (2)", "`max` (1)"],
    );
    assert_refused(|| clip(ClippedLinear::new(NAN, 1.0)), &["`min` (NaN)"]);
    assert_refused(
        || clip(ClippedLinear::new(0.0, 1.0).with_slope(INF)),
        &["must be finite, not inf"],
    );
}
