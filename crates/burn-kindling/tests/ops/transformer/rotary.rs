use burn::tensor::{DType, Int, Tensor};
use burn_kindling::{RotaryOptions, Segments, rotary, rotary_at};

use crate::harness::*;

fn options() -> RotaryOptions {
    RotaryOptions::new(10_000.0)
}

fn positions(values: &[f64], setting: &Setting) -> Tensor<1, Int> {
    upload(&vector(values), DType::I32, &setting.device)
}

#[test]
fn positions_and_angles_never_pass_through_a_half() {
    let x = Array::new(&[2, 1, 2], [1.0, 0.0, 1.0, 0.0]);
    let exact = [257.0, 1857.0f64].map(|angle| [angle.cos(), angle.sin()]);
    let exact = Array::new(&x.shape, exact.as_flattened());
    let by_hand = Array::new(&x.shape, [0.8193, -0.5734, -0.9496, -0.3134]);
    assert_within(&exact, &by_hand, 0.0, 1e-4, "the angles");
    for setting in settings(&[DType::F16, DType::BF16]) {
        let found = rotary_at(
            setting.tensor(&x),
            positions(&[257.0, 1857.0], &setting),
            options(),
        );
        assert_exact(
            &download(found),
            &download(setting.tensor::<3>(&exact)),
            "the turns",
        );
    }
}

#[test]
fn partners_and_frequencies_come_from_the_dims_that_turn() {
    let x = Array::new(&[1, 1, 8], [0.0, 1.0, 0.0, 0.0, 5.0, 6.0, INF, NAN]);
    let expected = Array::new(&x.shape, [0.0, 0.5403, 0.0, 0.8415, 5.0, 6.0, INF, NAN]);
    for setting in in_f32() {
        let found = rotary_at(
            setting.tensor(&x),
            positions(&[100.0], &setting),
            options().with_dims(4),
        );
        assert_within(&download(found), &expected, 0.0, 1e-4, "the head");
    }
}

#[test]
fn a_position_or_a_frequency_out_of_range_gives_nan() {
    let x = Array::full(&[2, 1, 2], 1.0);
    for setting in in_f32() {
        for dtype in supported(&setting.device, &[DType::I64]) {
            let wide = upload(&vector(&[0.0, 2f64.powi(32)]), dtype, &setting.device);
            let found = download(rotary_at(setting.tensor(&x), wide, options()));
            assert_exact(
                &found,
                &Array::new(&x.shape, [1.0, 1.0, NAN, NAN]),
                "a position",
            );
        }
        let options = RotaryOptions::from_frequencies(setting.tensor(&vector(&[INF])));
        let found = rotary_at(
            setting.tensor(&x),
            positions(&[1.0, 2.0], &setting),
            options,
        );
        assert_exact(&download(found), &x.map(|_| NAN), "a frequency");
    }
}

#[test]
fn misuse_is_refused() {
    let device = device();
    let x = |dim| Tensor::<3>::ones([3, 2, dim], &device);
    let call = |dim, rows, options| rotary(x(dim), &Segments::single(rows, &device), options);
    assert_refused(
        || call(8, 4, options()),
        &["rotary: ", "[3, 2, 8]", "4 rows"],
    );
    assert_refused(|| call(7, 3, options()), &["must be even, not 7"]);
    assert_refused(
        || call(8, 3, options().with_dims(10)),
        &["`dims` is 10", "only 8"],
    );
    for base in [0.5, NAN, INF] {
        assert_refused(
            || call(8, 3, RotaryOptions::new(base)),
            &["`base`", &format!("not {base}")],
        );
    }
    let table = |len, dtype| {
        RotaryOptions::from_frequencies(upload(&Array::full(&[len], 1.0), dtype, &device))
    };
    assert_refused(
        || call(8, 3, table(8, DType::F32)),
        &["`frequencies`", "[8]", "[4]"],
    );
    assert_refused(
        || call(8, 3, table(4, DType::F16)),
        &["`frequencies` has type F16"],
    );
    assert_refused(
        || rotary_at(x(8), Tensor::zeros([2], &device), options()),
        &["rotary_at: `positions` has 2 elements", "3 rows"],
    );
}
