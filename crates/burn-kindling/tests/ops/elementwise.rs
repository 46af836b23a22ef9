use burn::tensor::{DType, Tensor};
use burn_kindling::BinaryOp::*;
use burn_kindling::{BinaryOp, Condition, bias, pairwise, pairwise_scalar, scale, scale_bias};
use kindling_catalogue::Tier;
use kindling_catalogue::elementwise::oracle;

use crate::harness::*;

type Then = Option<(BinaryOp, f64)>;

fn merge<const D: usize>([x, y]: [Tensor<D>; 2], op: BinaryOp, then: Then) -> Tensor<D> {
    match then {
        Some((then, scalar)) => pairwise_scalar(x, y, op, then, scalar),
        None => pairwise(x, y, op),
    }
}

fn expected([x, y]: [&Array; 2], op: BinaryOp, then: Then) -> (Array, Array, [Array; 3]) {
    let size = |(&a, &b): (&usize, &usize)| if a == 1 { b } else { a };
    let grad = random(
        &x.shape.iter().zip(&y.shape).map(size).collect::<Vec<_>>(),
        9,
    );
    let (value, grads) = oracle::formula([x, y, &y.map(|_| 0.0)], op, then, &grad);
    (value, grad, grads)
}

fn agree<const D: usize>(setting: &Setting, inputs: [&Array; 2], op: BinaryOp, then: Then) {
    let (value, grad, [of_x, of_y, _]) = expected(inputs, op, then);
    setting.expect(
        inputs,
        |inputs| merge::<D>(inputs, op, then),
        &value,
        &grad,
        [&of_x, &of_y],
    );
}

/// Every pair from a grid that has ties, zeros and both signs, less those outside `op`'s domain.
fn pairs(op: BinaryOp) -> [Array; 2] {
    let grid = [-3.0, -2.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, 3.5];
    let defined = |&(a, b): &(f64, f64)| match op {
        Div | FloorDiv | TruncDiv | FloorMod | FMod | Remainder => b != 0.0,
        ReverseDiv | ReverseMod => a != 0.0,
        Pow | PowDerivative => a > 0.0,
        ReversePow => b > 0.0,
        _ => true,
    };
    let (a, b): (Vec<_>, Vec<_>) = grid
        .iter()
        .flat_map(|&a| grid.map(|b| (a, b)))
        .filter(defined)
        .unzip();
    [vector(&a), vector(&b)]
}

/// Checks each op in both stages, in values and gradients. The stages share one table of ops, so in
/// the second only the first of `ops` is in the quick tier.
fn both_stages(ops: &[BinaryOp]) {
    for (&op, setting) in ops
        .iter()
        .flat_map(|op| in_f32().into_iter().map(move |setting| (op, setting)))
    {
        let [a, b] = pairs(op);
        // In the second stage, `Copy` hands it its first operand unchanged.
        let second = (vector(&[-2.0, -0.5, 0.5, 1.0, 1.5, 3.5]), Some((op, 1.5)));
        let second = if matches!(op, Pow | PowDerivative) {
            (second.0.map(f64::abs), second.1)
        } else {
            second
        };
        for (inputs, first, then) in [
            ([&a, &b], op, None),
            ([&second.0, &second.0], Copy, second.1),
        ] {
            if then.is_some() && op != ops[0] && !runs(Tier::Gpu, &setting.device) {
                continue;
            }
            let (value, grad, [of_x, of_y, _]) = expected(inputs, first, then);
            let (actual, grads) = setting.differentiate(false, inputs, &grad, |inputs| {
                merge::<1>(inputs, first, then)
            });
            for (actual, expected) in [(&actual, &value), (&grads[0], &of_x), (&grads[1], &of_y)] {
                // Vulkan promises its arctangent to no better than this.
                let relative = if op == Atan2 { 5e-4 } else { 2e-6 };
                let context = format!("{first:?} then {then:?}, {setting:?}");
                assert_within(
                    actual,
                    expected,
                    relative,
                    tolerances(DType::F32, expected).1,
                    &context,
                );
            }
        }
    }
}

#[test]
fn arithmetic_ops() {
    both_stages(&[
        Add,
        Sub,
        Mul,
        Div,
        ReverseSub,
        ReverseDiv,
        SquaredDiff,
        SafeDiv,
        Axpy { alpha: -1.5 },
    ]);
}

#[test]
fn transcendental_ops() {
    both_stages(&[
        Pow,
        ReversePow,
        PowDerivative,
        Atan2,
        LogPoisson { full: false },
        LogPoisson { full: true },
        Elu,
    ]);
}

#[test]
fn selecting_ops() {
    both_stages(&[Max, Min, AbsMax, AbsMin, Copy, LeakyRelu, Clip]);
}

#[test]
fn rounding_ops() {
    both_stages(&[FloorDiv, TruncDiv, FloorMod, ReverseMod, FMod, Remainder]);
}

#[test]
fn comparing_ops() {
    both_stages(&[Eq, Ne, Lt, Le, Gt, Ge, And, Or, Xor]);
}

#[test]
fn error_ops() {
    both_stages(&[
        Close { epsilon: 0.5 },
        RelativeError,
        RelativeErrorAbove {
            threshold: 0.3,
            min_abs: 1.0,
        },
    ]);
}

#[test]
fn conditional_ops() {
    both_stages(&[SetIf(Condition::Gt(1.0)), ReplaceIf(Condition::AbsLt(1.0))]);
}

fn on_wgpu() -> bool {
    matches!(cube_device(), Some(cubecl::Device::Wgpu(_)))
}

/// Checks values alone, at points where slopes are not defined.
fn values_agree(op: BinaryOp, a: &[f64], b: &[f64]) {
    let (a, b) = (column(a), Array::new(&[1, b.len()], b));
    for setting in in_f32() {
        let actual = download(pairwise::<2>(setting.tensor(&a), setting.tensor(&b), op));
        assert_close(
            &actual,
            &expected([&a, &b], op, None).0,
            DType::F32,
            &format!("{op:?}, {setting:?}"),
        );
    }
}

#[test]
fn every_condition() {
    use Condition as C;
    let compared = [
        C::Eq,
        C::Ne,
        C::Lt,
        C::Le,
        C::Gt,
        C::Ge,
        C::AbsEq,
        C::AbsNe,
        C::AbsLt,
        C::AbsLe,
        C::AbsGt,
        C::AbsGe,
    ];
    let (value, epsilon) = (1.0, 0.5);
    let others = [
        C::Within { value, epsilon },
        C::Outside { value, epsilon },
        C::Nan,
        C::Infinite,
    ];
    for condition in compared
        .map(|compare| compare(1.0))
        .into_iter()
        .chain(others)
    {
        values_agree(
            ReplaceIf(condition),
            &[-INF, -2.0, -1.0, 0.0, 0.5, 1.0, 1.5, 2.0, INF, NAN],
            &[7.0],
        );
    }
}

#[test]
fn special_values() {
    let specials = [NAN, -INF, -2.0, 0.0, 3.0, INF];
    for op in [Max, Min, AbsMax, AbsMin, Eq, Ne, Le, And, Xor] {
        values_agree(op, &specials, &specials);
    }
    values_agree(Pow, &[-2.0, 0.0, 1.0, NAN], &[-1.0, 0.0, 0.5, 2.0, 3.0]);
    values_agree(FMod, &[1000.25, -5.0], &[0.375, INF]);
    if on_wgpu() {
        announce(
            "wgpu need not fuse multiply-adds, so a remainder whose quotient rounds up is not tested",
        );
    } else {
        values_agree(FMod, &[1000.3f32.into()], &[0.1f32.into()]);
    }
    for setting in in_f32() {
        let [seven, two] = [7.0, 2.0].map(|value| setting.tensor::<1>(&vector(&[value])));
        assert_eq!(download(pairwise(seven, two, Remainder)).data, [-1.0]);
    }
}

#[test]
fn nothing_shared_is_overwritten() {
    let (x, row) = (random(&[6, 8], 1), random(&[1, 8], 2));
    for setting in in_f32() {
        let same = |x: Tensor<2>| pairwise_scalar(x.clone(), x, Mul, Add, 1.0);
        setting.gives(&x, same, &x.map(|v| v * v + 1.0), &x.map(|v| 2.0 * v));

        // Both are uniquely owned, but a row has no room for the result, expanded or not.
        let (sums, ..) = expected([&row, &x], Add, None);
        for row in [
            setting.tensor::<2>(&row),
            setting.tensor::<2>(&row).expand([6, 8]),
        ] {
            let kept = setting.tensor(&x);
            assert_exact(&download(pairwise(row, kept.clone(), Add)), &sums, "sums");
            assert_exact(&download(kept), &x, "the other operand");
        }
    }
}

#[test]
fn mismatches_are_refused() {
    for device in devices() {
        let (x, ones) = (
            || Tensor::<2>::ones([4, 3], &device),
            |len| Tensor::<1>::ones([len], &device),
        );
        assert_refused(
            || scale_bias(x(), ones(3), ones(4), 1),
            &["scale_bias", "`bias`", "[4]", "[3]"],
        );
        assert_refused(
            || scale(x(), ones(3), 0),
            &["scale", "`scale`", "[3]", "[4]"],
        );
        assert_refused(|| bias(x(), ones(3), 2), &["bias", "[4, 3]", "dim 2"]);
        assert_refused(|| scale(x(), x(), -1), &["2 dims", "dim -1"]);
        assert_refused(
            || pairwise(x(), x().transpose(), Add),
            &["pairwise", "[3, 4]", "[4, 3]"],
        );
        assert_refused(
            || pairwise_scalar(x(), x().cast(DType::F16), Add, Mul, 2.0),
            &["pairwise_scalar", "F16"],
        );
    }
}

#[test]
fn f64_powers_are_right_or_refused() {
    for setting in settings(&[DType::F64]) {
        let [a, b] = pairs(Pow);
        if on_wgpu() && burn_kindling::is_accelerated(&setting.device) {
            assert_refused(
                || pairwise::<1>(setting.tensor(&a), setting.tensor(&b), Pow),
                &["Pow", "f64", "wgpu"],
            );
        } else {
            agree::<1>(&setting, [&a, &b], Pow, None);
        }
    }
}

#[test]
fn ops_are_their_names_in_serde() {
    assert_eq!(serde_json::to_string(&Add).unwrap(), r#""Add""#);
    let op: BinaryOp = serde_json::from_str(r#"{"SetIf": {"AbsGt": 2.0}}"#).unwrap();
    assert_eq!(op, SetIf(Condition::AbsGt(2.0)));
}

#[test]
fn a_large_linear_formula_trains_through_fusion_with_the_kernels_results() {
    // The count of launches is of the whole process.
    alone(|| {
        let [x, y] = [1, 2].map(|seed| random(&[1024, 1024], seed));
        for (op, then, checkpointing) in [
            (Axpy { alpha: 0.3 }, Some((ReverseSub, 0.7)), false),
            (Add, Some((Mul, 0.7)), false),
            (Add, Some((Div, 0.7)), true),
            (Sub, None, false),
        ] {
            let (value, grad, [of_x, of_y, _]) = expected([&x, &y], op, then);
            for setting in on_kernels(settings(&[DType::F16]), "training through Fusion") {
                let before = burn_kindling::kernel_launches();
                let formula = |both| merge::<2>(both, op, then);
                let (found, grads) = setting.differentiate(checkpointing, [&x, &y], &grad, formula);
                assert_eq!(burn_kindling::kernel_launches(), before);
                for (found, expected) in [(&found, &value), (&grads[0], &of_x), (&grads[1], &of_y)]
                {
                    assert_close(found, expected, setting.dtype, "the formula");
                }
            }
        }
    });
}
