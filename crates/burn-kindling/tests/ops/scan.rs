use burn::tensor::{DType, Device, Int, Tensor};
use burn_kindling::*;
use kindling_catalogue::scan::OPS;
use kindling_catalogue::scan::oracle::{self, Traversal};

use crate::harness::*;

fn scanning<const D: usize>(op: ScanOp, traversal: &Traversal) -> impl Fn(Tensor<D>) -> Tensor<D> {
    move |x| scan(x.clone(), op, traversal.options(&x.device()))
}

#[test]
fn several_dims_are_one_sequence() {
    let x = Array::from_fn(&[2, 2, 2], |i| i as f64 + 1.0);
    for setting in in_f32() {
        let sums = |options| download(scan::<3, _>(setting.tensor(&x), ScanOp::Sum, options)).data;
        assert_eq!(
            sums(ScanOptions::dims([-1, 0])),
            [1.0, 3.0, 3.0, 7.0, 8.0, 14.0, 14.0, 22.0]
        );
        assert_eq!(
            sums(ScanOptions::flat()),
            [1.0, 3.0, 6.0, 10.0, 15.0, 21.0, 28.0, 36.0]
        );
    }
}

#[test]
fn halves_keep_counting() {
    for setting in settings(&[DType::F16, DType::BF16]) {
        let sums = download(cumsum::<1, _>(
            setting.tensor(&Array::full(&[4096], 1.0)),
            0,
        ));
        assert_eq!(sums.data[4095], 4096.0);
    }
}

#[test]
fn log_sum_exp_holds_where_exponentials_overflow_or_vanish() {
    let noise = random(&[3, 40], 1);
    let levels = [
        [-150.0, -59.0, -61.0],
        [0.0, 59.5, 95.0],
        [200.0, -3.0, 201.0],
    ];
    let x = Array::from_fn(&[3, 40], |i| levels[i / 40][i % 40 / 14] + noise.data[i]);
    for setting in in_f32() {
        let (traversal, op) = (Traversal::along(&[1]), ScanOp::LogSumExp);
        let (value, _) = oracle::scan(&x, ScanOp::LogSumExp, &traversal, &x);
        let backward = |grad: &Array| oracle::scan(&x, ScanOp::LogSumExp, &traversal, grad).1;
        setting.agree::<2, 2>(&x, scanning(op, &traversal), &value, backward);
    }
}

#[test]
fn integer_sums_are_exact_around_every_tile_size() {
    let exclusive = || ScanOptions::dim(0).with_exclusive(true);
    let check = |len: usize, runs: usize| {
        let x: Tensor<1, Int> = upload(
            &Array::from_fn(&[len], |i| (i % 7) as f64),
            DType::I32,
            &device(),
        );
        let serial: Vec<i32> = (0..len as i32)
            .map(|i| i / 7 * 21 + (i % 7) * (i % 7 - 1) / 2)
            .collect();
        for _ in 0..runs {
            let sums = scan(x.clone(), ScanOp::Sum, exclusive()).into_data();
            assert!(sums.as_slice::<i32>().unwrap() == serial, "length {len}");
        }
    };
    check(1 << 20, repeats(200));
    for tile in (3..=14).map(|power| 1 << power) {
        (tile - 1..=tile + 1).for_each(|len| check(len, 1));
    }
}

#[test]
fn integers_wrap_and_have_their_own_identities() {
    for device in devices() {
        for dtype in supported(&device, &[DType::I32, DType::I8, DType::U32, DType::I64]) {
            let scanned = |values: &[f64], op, exclusive| {
                let x: Tensor<1, Int> = upload(&vector(values), dtype, &device);
                download(scan(x, op, ScanOptions::dim(0).with_exclusive(exclusive))).data
            };
            let range = 2f64.powi(8 * dtype.size() as i32);
            let (low, high) = if dtype.is_uint() {
                (0.0, range - 1.0)
            } else {
                (-range / 2.0, range / 2.0 - 1.0)
            };
            let quarter = range / 4.0;
            assert_eq!(scanned(&[quarter; 4], ScanOp::Sum, false)[3], 0.0);
            assert_eq!(scanned(&[3.0, quarter, 4.0], ScanOp::Prod, false)[2], 0.0);
            assert_eq!(
                scanned(&[3.0, 2.0, 9.0], ScanOp::Prod, true),
                [1.0, 3.0, 6.0]
            );
            assert_eq!(
                scanned(&[3.0, 5.0, 4.0], ScanOp::Max, true),
                [low, 3.0, 5.0]
            );
            assert_eq!(
                scanned(&[3.0, 2.0, 4.0], ScanOp::Min, true),
                [high, 3.0, 2.0]
            );
        }
    }
}

#[test]
fn a_lone_element_scans_to_the_identity() {
    let (x, traversal) = (
        column(&[7.0, 9.0]),
        Traversal::along(&[1]).exclusive().reversed(),
    );
    for setting in in_f32() {
        for (op, identity) in OPS.into_iter().zip([0.0, 1.0, -INF, INF, -INF]) {
            setting.gives::<2, 2>(
                &x,
                scanning(op, &traversal),
                &column(&[identity; 2]),
                &column(&[0.0; 2]),
            );
        }
    }
}

#[test]
fn nan_wins_from_there_on_and_the_first_wins_a_tie() {
    for setting in in_f32() {
        for (x, nan) in nan_rotations() {
            for op in [ScanOp::Max, ScanOp::Min] {
                let (value, x_grad) =
                    oracle::scan(&vector(&x), op, &Traversal::along(&[0]), &vector(&[1.0; 3]));
                assert!(value.data[nan..].iter().all(|value| value.is_nan()));
                assert_eq!(x_grad.data[nan], (3 - nan) as f64);
                setting.gives::<1, 1>(
                    &vector(&x),
                    scanning(op, &Traversal::along(&[0])),
                    &value,
                    &x_grad,
                );
            }
        }
        for tied in [vector(&[7.0; 3]), vector(&[-INF; 3])] {
            setting.gives::<1, 1>(&tied, |x| cummax(x, 0), &tied, &vector(&[3.0, 0.0, 0.0]));
        }
    }
}

#[test]
fn regrouping_a_product_makes_no_infinity() {
    for setting in in_f32() {
        let products = |x: &Array| download(cumprod::<1, _>(setting.tensor(x), 0));
        for len in [64, 100_001] {
            let zero_first = Array::from_fn(&[len], |i| if i == 0 { 0.0 } else { 1e30 });
            assert_exact(
                &products(&zero_first),
                &Array::full(&[len], 0.0),
                "after a zero",
            );
            let underflow_first = Array::from_fn(&[len], |i| if i < 2 { 1e-30 } else { 1e30 });
            assert!(
                products(&underflow_first).data[1..]
                    .iter()
                    .all(|&product| product == 0.0)
            );
        }
        // Each run of two factors overflows, though no prefix does.
        let (tiny, huge) = (2f64.powi(-100), 2f64.powi(100));
        let swings = Array::from_fn(
            &[9000],
            |i| if i % 4 == 1 || i % 4 == 2 { huge } else { tiny },
        );
        let expected = Array::from_fn(&[9000], |i| [tiny, 1.0, huge, 1.0][i % 4]);
        assert_exact(&products(&swings), &expected, "swings");
    }
}

#[test]
fn a_products_gradient_survives_zeros_and_underflow() {
    let exclusive = Traversal::along(&[0]).exclusive();
    for setting in in_f32() {
        let inclusive = |x| cumprod::<1, _>(x, 0);
        setting.gives(
            &vector(&[3.0, 0.0, 5.0]),
            inclusive,
            &vector(&[3.0, 0.0, 0.0]),
            &vector(&[1.0, 18.0, 0.0]),
        );
        let op = scanning::<1>(ScanOp::Prod, &exclusive);
        setting.gives(
            &vector(&[2.0, 0.0, 4.0]),
            op,
            &vector(&[1.0, 2.0, 0.0]),
            &vector(&[1.0, 2.0, 0.0]),
        );
        let (x, value) = (vector(&[1e-25, 1e-25, 1e30]), vector(&[1e-25, 0.0, 0.0]));
        setting.gives(&x, inclusive, &value, &vector(&[100_001.0, 1e5, 0.0]));
        let (x, value) = (
            vector(&[2.0, 0.0, 1e30, 1e30, 1e30]),
            vector(&[2.0, 0.0, 0.0, 0.0, 0.0]),
        );
        setting.gives(&x, inclusive, &value, &vector(&[1.0, INF, 0.0, 0.0, 0.0]));
    }
}

#[test]
fn log_sums_pass_over_negative_infinity() {
    let (x, value) = (
        vector(&[-INF, -INF, 0.0, -INF, 1.0]),
        vector(&[-INF, -INF, 0.0, 0.0, 1.313_261_7]),
    );
    let x_grad = vector(&[0.0, 0.0, 2.268_941_4, 0.0, 0.731_058_6]);
    for setting in in_f32() {
        setting.gives::<1, 1>(&x, |x| logcumsumexp(x, 0), &value, &x_grad);
        let specials = download(logcumsumexp::<1>(
            setting.tensor(&vector(&[1.0, INF, INF, NAN, 0.0])),
            0,
        ));
        assert_exact(&specials, &vector(&[1.0, INF, INF, NAN, NAN]), "specials");
    }
}

#[test]
fn bad_dims_and_shapes_are_refused() {
    for device in devices() {
        let x = || Tensor::<2>::ones([4, 3], &device);
        let sum = |options| scan(x(), ScanOp::Sum, options);
        let segments = Segments::from_lengths(&[1, 2], &device).unwrap();
        assert_refused(|| cumsum(x(), 2), &["cumsum", "dim 2", "[4, 3]"]);
        assert_refused(|| cummax(x(), -3), &["cummax", "dim -3", "[4, 3]"]);
        assert_refused(
            || sum(ScanOptions::dims([1, -1])),
            &["scan", "dim 1 is repeated"],
        );
        assert_refused(|| sum(ScanOptions::dims([0; 0])), &["no dims"]);
        assert_refused(
            || sum(ScanOptions::dim(0).with_segments(&segments)),
            &["size 4", "3 rows"],
        );
        assert_refused(
            || sum(ScanOptions::flat().with_segments(&segments)),
            &["one dim", "[0, 1]"],
        );
        assert_refused(
            || scan(x().int(), ScanOp::LogSumExp, ScanOptions::flat()),
            &["needs floats"],
        );

        let recur = |gates, initial| linear_recurrence(gates, x(), initial, ScanOptions::dim(1));
        assert_refused(
            || recur(x().transpose(), None),
            &["linear_recurrence", "`gates`", "[3, 4]", "[4, 3]"],
        );
        assert_refused(|| recur(x(), Some(x())), &["`initial`", "[4, 3]", "[4, 1]"]);
        assert_refused(
            || recur(x().cast(DType::F16), None),
            &["`gates`", "F16", "F32"],
        );
    }
}

#[test]
fn options_serialize_unless_they_hold_segments() {
    let options = ScanOptions::dims([0, -1]).with_reverse(true);
    let json = serde_json::to_string(&options).unwrap();
    assert_eq!(json, r#"{"dims":[0,-1],"exclusive":false,"reverse":true}"#);
    assert_eq!(serde_json::from_str::<ScanOptions>(&json).unwrap(), options);
    assert_eq!(
        serde_json::to_string(&ScanOp::LogSumExp).unwrap(),
        r#""LogSumExp""#
    );
    let packed = options.with_segments(&Segments::single(3, &Device::flex()));
    assert!(
        serde_json::to_string(&packed)
            .unwrap_err()
            .to_string()
            .contains("segments")
    );
}

#[test]
fn gates_near_one_carry_far() {
    // Exact in f32, and close enough to 1 that the first step still counts at the last.
    let gates = random(&[10_000], 3).map(|value| 1.0 - value.abs() / 8192.0);
    let (inputs, grad) = (random(&[10_000], 1), random(&[10_000], 2));
    let (value, [of_gates, of_inputs, _]) = oracle::recurrence(
        [&gates, &inputs, &vector(&[0.0])],
        &Traversal::along(&[0]),
        &grad,
    );
    for setting in in_f32() {
        let op = |[gates, inputs]: [Tensor<1>; 2]| {
            linear_recurrence(gates, inputs, None, ScanOptions::dim(0))
        };
        let (states, grads) = setting.differentiate(false, [&gates, &inputs], &grad, op);
        for (actual, expected) in [
            (&states, &value),
            (&grads[0], &of_gates),
            (&grads[1], &of_inputs),
        ] {
            // Each of 10,000 gates adds a rounding error, and those grow as their square root.
            let (relative, absolute) = tolerances(DType::F32, expected);
            assert_within(
                actual,
                expected,
                relative,
                10.0 * absolute,
                "a long recurrence",
            );
        }
    }
}

#[test]
fn a_stream_with_no_rows_hands_its_state_on() {
    let (one, initial) = (vector(&[1.0]), vector(&[5.0, 7.0]));
    for setting in in_f32() {
        // The loss ignores the first result.
        let finals = |[gates, inputs, initial]: [Tensor<1>; 3]| {
            let options = Traversal::along(&[0])
                .in_segments(&[1, 0])
                .options(&gates.device());
            linear_recurrence_with_state(gates, inputs, Some(initial), options).1
        };
        let (value, grad) = (vector(&[6.0, 7.0]), vector(&[2.0, 3.0]));
        let grads = [&vector(&[10.0]), &vector(&[2.0]), &grad];
        setting.expect([&one, &one, &initial], finals, &value, &grad, grads);
    }
}

/// Between them, the parts of this operator take every step that a [`Term`] has.
#[test]
fn a_users_operator_has_its_values_and_gradients() {
    let op = CustomScanOp::new([-INF, INF, 0.0, 0.0], |[a, b, c, d], [e, f, g, h]| {
        let log_sum = a.max(e) + (1.0 + (-(a - e).abs()).exp()).ln();
        let last_positive = h.greater(h.constant(0.0)).select(h, d);
        let unless_zero = g
            .equal(g.constant(0.0))
            .select(c, (c * c + g * g / 1.0).sqrt());
        [log_sum, b.min(f), unless_zero, last_positive]
    });
    let (whole, grad) = (Traversal::along(&[0]), random(&[12], 2));
    let x = random(&[12], 1).map(|x| x.abs() + 0.5);
    let (log_sums, of_log_sums) = oracle::scan(&x, ScanOp::LogSumExp, &whole, &grad);
    let (minima, of_minima) = oracle::scan(&x, ScanOp::Min, &whole, &grad);
    let norms = oracle::scan(&x.map(|x| x * x), ScanOp::Sum, &whole, &grad)
        .0
        .map(f64::sqrt);
    let of_squares = Array::from_fn(&[12], |i| grad.data[i] / norms.data[i]);
    let of_squares = oracle::scan(&x, ScanOp::Sum, &whole, &of_squares).1;
    let of_norms = Array::from_fn(&[12], |i| of_squares.data[i] * x.data[i]);
    let total =
        |parts: [&Array; 4]| Array::from_fn(&[12], |i| parts.map(|part| part.data[i]).iter().sum());
    let value = total([&log_sums, &minima, &norms, &x]);
    let of_x = total([&of_log_sums, &of_minima, &of_norms, &grad]);
    for setting in settings(&[DType::F32, DType::F64]) {
        let summed = |[x]: [Tensor<1>; 1]| {
            let [a, b, c, d] = scan_with([(); 4].map(|()| x.clone()), &op, ScanOptions::dim(0));
            a + b + c + d
        };
        setting.expect([&x], summed, &value, &grad, [&of_x]);
    }
}

#[test]
fn a_users_identity_and_derivative_are_used() {
    let latest = CustomScanOp::new([-INF], |[a], [b]| [a.max(b)])
        .with_derivative(|[a], [b], [grad]| ([grad * a.greater(b)], [grad * (1.0 - a.greater(b))]));
    for setting in in_f32() {
        let before = |x: Tensor<1>| {
            let [maxima] = scan_with([x], &latest, ScanOptions::dim(0).with_exclusive(true));
            maxima
        };
        let (x, value) = (
            vector(&[7.0, 7.0, 1.0, 9.0]),
            vector(&[-INF, 7.0, 7.0, 7.0]),
        );
        setting.gives(&x, before, &value, &vector(&[1.0, 2.0, 0.0, 0.0]));
    }
}

#[test]
fn a_users_scan_refuses_what_does_not_fit() {
    let sums = CustomScanOp::new([0.0; 2], |[a, b], [c, d]| [a + c, b + d]);
    for device in devices() {
        let ones = |len| Tensor::<1>::ones([len], &device);
        let scan = |inputs| scan_with(inputs, &sums, ScanOptions::dim(0));
        assert_refused(
            || scan([ones(3), ones(4)]),
            &["scan_with", "`inputs[1]`", "[4]", "[3]"],
        );
        assert_eq!(scan([ones(0), ones(0)])[1].dims(), [0]);
    }
    assert_refused(
        || CustomScanOp::new([0.0; 17], |a, _| a),
        &["17 numbers", "1 to 16"],
    );
    let endless = || {
        CustomScanOp::new(
            [0.0],
            |[a], [b]| [(0..usize::MAX).fold(a, |sum, _| sum + b)],
        )
    };
    assert_refused(endless, &["CustomScanOp", "2048"]);
}
