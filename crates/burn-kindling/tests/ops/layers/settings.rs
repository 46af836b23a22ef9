//! The JSON of settings, which every later version must read.

use std::fmt::Debug;

use burn::grad_clipping::GradientClippingConfig;
use burn::nn::Initializer;
use burn_kindling::nn::{
    EmbeddingBagConfig, FusedDropoutConfig, MishConfig, MlpActivation, PairwiseMergeConfig,
};
use burn_kindling::optim::FusedAdamWConfig;
use burn_kindling::*;
use serde::de::DeserializeOwned;

use crate::harness::{INF, NAN};

#[track_caller]
fn assert_reads<T: DeserializeOwned + Debug>(json: &str, expected: T) {
    let read: T = serde_json::from_str(json).unwrap();
    assert_eq!(format!("{read:?}"), format!("{expected:?}"));
}

#[track_caller]
fn assert_unreadable<T: DeserializeOwned + Debug>(json: &str, cause: &str) {
    let error = serde_json::from_str::<T>(json).unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

/// Each of these variants of `$choice` is written as its name.
macro_rules! assert_named {
    ($choice:ident: $($name:ident)+) => {
        $(assert_reads(concat!('"', stringify!($name), '"'), $choice::$name);)+
    };
}

#[test]
fn choices_keep_their_names() {
    assert_named!(Pooling: Sum Mean Max Min);
    assert_named!(BagMode: Sum Mean Max);
    assert_named!(ScanOp: Sum Prod Max Min LogSumExp);
    assert_named!(Activation: Mish Gelu GeluTanh Swish Dish HardSwish HardSwishMobilenet);
    assert_named!(MlpActivation: Silu Gelu GeluTanh);
    assert_named!(LossReduction: Mean Sum None);
    assert_named!(Condition: Nan Infinite);
    assert_named!(BinaryOp:
        Add Sub Mul Div Pow Atan2 ReverseSub ReverseDiv ReversePow ReverseMod Max Min AbsMax AbsMin
        Copy SquaredDiff SafeDiv FloorDiv TruncDiv FloorMod FMod Remainder Eq Ne Lt Le Gt Ge And Or
        Xor RelativeError PowDerivative LeakyRelu Elu Clip
    );
}

#[test]
fn choices_with_numbers_keep_their_form() {
    use BinaryOp::{Axpy, Close, LogPoisson, RelativeErrorAbove, ReplaceIf, SetIf};
    use Condition::*;

    assert_reads(
        r#"[{"Eq": 0}, {"Ne": 1}, {"Lt": 2}, {"Le": 3}, {"Gt": "-inf"}, {"Ge": "inf"}]"#,
        [Eq(0.0), Ne(1.0), Lt(2.0), Le(3.0), Gt(-INF), Ge(INF)],
    );
    assert_reads(
        r#"[{"AbsEq": 0}, {"AbsNe": 1}, {"AbsLt": 2}, {"AbsLe": 3}, {"AbsGt": 4}, {"AbsGe": "NaN"}]"#,
        [
            AbsEq(0.0),
            AbsNe(1.0),
            AbsLt(2.0),
            AbsLe(3.0),
            AbsGt(4.0),
            AbsGe(NAN),
        ],
    );
    let (value, epsilon, threshold, min_abs) = (1.0, 0.5, 2.0, 3.0);
    assert_reads(
        r#"[{"SetIf": {"Within": {"value": 1, "epsilon": 0.5}}},
            {"ReplaceIf": {"Outside": {"value": 1, "epsilon": 0.5}}},
            {"Axpy": {"alpha": 2}}, {"Close": {"epsilon": 0.5}}, {"LogPoisson": {"full": true}},
            {"RelativeErrorAbove": {"threshold": 2, "min_abs": 3}}]"#,
        [
            SetIf(Within { value, epsilon }),
            ReplaceIf(Outside { value, epsilon }),
            Axpy { alpha: 2.0 },
            Close { epsilon },
            LogPoisson { full: true },
            RelativeErrorAbove { threshold, min_abs },
        ],
    );
}

#[test]
fn options_keep_their_form() {
    assert_reads(
        r#"{"kernel": [2, 3], "stride": [1, 1], "dilation": [1, 1], "padding": "Same", "pad_value": "-inf"}"#,
        PatchOptions::new([2, 3])
            .with_same_padding()
            .with_pad_value(-INF),
    );
    assert_reads(
        r#"{"activation": {"Maxout": {"pieces": 2}}, "epsilon": 0.5, "dropout": 0.25}"#,
        NormOptions::new(Activation::Maxout { pieces: 2 })
            .with_epsilon(0.5)
            .with_dropout(0.25),
    );
    assert_reads(
        r#"{"dims": [0, -1], "exclusive": true, "reverse": true}"#,
        ScanOptions::dims([0, -1])
            .with_exclusive(true)
            .with_reverse(true),
    );
    assert_reads(r#"{"dims": null}"#, ScanOptions::flat());
    assert_reads(
        r#"{"length": 4, "value": 1.5}"#,
        PadOptions::new().with_length(4).with_value(1.5),
    );
    assert_reads(
        r#"{"beta_1": 0.5, "beta_2": 0.999, "epsilon": 1e-5, "weight_decay": 1e-4}"#,
        FusedAdamWConfig::new().with_beta_1(0.5),
    );
}

#[test]
fn options_newer_than_the_first_release_keep_their_form() {
    assert_reads(
        r#"{"causal": true, "window": [3, 1], "scale": 0.5, "softcap": 30, "dropout": 0.25}"#,
        AttentionOptions::new()
            .with_causal(true)
            .with_window(3, 1)
            .with_scale(0.5)
            .with_softcap(30.0)
            .with_dropout(0.25),
    );
    assert_reads(
        r#"{"smoothing": 0.25, "reduction": "Sum"}"#,
        LossOptions::new()
            .with_smoothing(0.25)
            .with_reduction(LossReduction::Sum),
    );
    let line = ClippedLinear::new(0.0, INF).with_slope(2.0);
    assert_reads(
        r#"{"ClippedLinear": {"slope": 2, "offset": 0.5, "min": 0, "max": "inf"}}"#,
        Activation::ClippedLinear(line.with_offset(0.5)),
    );
    assert_reads(
        r#"{"length": 4, "value": 0, "truncate": true}"#,
        PadOptions::new().with_length(4).with_truncation(true),
    );
    assert_reads(
        r#"{"kernel": [3], "stride": [1], "dilation": [1], "padding": {"Sides": [[2, 0]]}, "pad_value": 0}"#,
        PatchOptions::new([3]).with_padding_sides([[2, 0]]),
    );
}

#[test]
fn settings_that_no_saved_model_holds_keep_their_form() {
    assert_reads(r#"{"probability": 0.25}"#, FusedDropoutConfig::new(0.25));
    assert_reads(
        r#"{"rows": 6, "width": 2, "mode": "Mean", "initializer": "Zeros", "padding_id": 5}"#,
        EmbeddingBagConfig::new(6, 2)
            .with_initializer(Initializer::Zeros)
            .with_padding_id(Some(5)),
    );
    let scaling = LossScaling::new().with_initial_scale(8.0);
    assert_reads(
        r#"{"beta_1": 0.9, "beta_2": 0.999, "epsilon": 1e-5, "weight_decay": 1e-4,
            "cautious_weight_decay": true, "amsgrad": true, "grad_clipping": {"Norm": 2},
            "max_grad_norm": 3, "skip_non_finite": true,
            "loss_scaling": {"initial_scale": 8, "growth_interval": 5}}"#,
        FusedAdamWConfig::new()
            .with_cautious_weight_decay(Some(true))
            .with_amsgrad(Some(true))
            .with_grad_clipping(Some(GradientClippingConfig::Norm(2.0)))
            .with_max_grad_norm(Some(3.0))
            .with_skip_non_finite(Some(true))
            .with_loss_scaling(Some(scaling.with_growth_interval(5))),
    );
}

#[test]
fn a_missing_or_misspelt_setting_is_refused() {
    assert_unreadable::<ScanOptions>(r#"{"reverse": true}"#, "missing field `dims`");
    assert_unreadable::<PairwiseMergeConfig>(
        r#"{"pairwise": "Sub", "than": "Max", "scalar": 0}"#,
        "`than`",
    );
    assert_unreadable::<MishConfig>(
        r#"{"d_input": 1, "d_output": 1, "threshold": 1, "bias": false}"#,
        "`bias`",
    );
}
