mod attention;
mod broadcast;
mod gather;
mod ranks;
mod softmax;

use burn::tensor::{DType, Device, Int, Tensor};
use burn_kindling::{
    PadOptions, Segments, pad, segment_first, segment_last, segment_max, segment_max_with_indices,
    segment_mean, segment_min, segment_min_with_indices, segment_softmax, segment_sum, seq2col,
};

use crate::harness::*;

type Op = fn(Tensor<2>, &Segments) -> Tensor<2>;
type WithIndices = fn(Tensor<2>, &Segments) -> (Tensor<2>, Tensor<2, Int>);

/// `op` over segments of `lengths`, on its input's device.
fn over<const D: usize, const R: usize>(
    lengths: &[usize],
    op: impl Fn(Tensor<D>, &Segments) -> Tensor<R>,
) -> impl Fn(Tensor<D>) -> Tensor<R> {
    move |x| {
        let segments = Segments::from_lengths(lengths, &x.device()).unwrap();
        op(x, &segments)
    }
}

fn windows(lengths: &[usize], window: usize) -> impl Fn(Tensor<2>) -> Tensor<2> {
    over(lengths, move |x, segments| seq2col(x, segments, window))
}

fn indices(op: WithIndices, setting: &Setting, x: &Array, lengths: &[usize]) -> Array {
    let segments = Segments::from_lengths(lengths, &setting.device).unwrap();
    download(op(setting.tensor(x), &segments).1)
}

#[test]
fn gradients_reach_the_right_rows() {
    for setting in in_f32() {
        let (sum, max) = (over(&[2, 1, 3], segment_sum), over(&[2, 2], segment_max));
        let (x, value) = (column(&[1.0; 6]), column(&[2.0, 1.0, 3.0]));
        let spread = column(&[10.0, 10.0, 20.0, 30.0, 30.0, 30.0]);
        setting.expect(
            [&x],
            |[x]| sum(x),
            &value,
            &column(&[10.0, 20.0, 30.0]),
            [&spread],
        );

        let (x, value) = (column(&[1.0, 5.0, 7.0, 2.0]), column(&[5.0, 7.0]));
        let routed = column(&[0.0, 10.0, 20.0, 0.0]);
        setting.expect(
            [&x],
            |[x]| max(x),
            &value,
            &column(&[10.0, 20.0]),
            [&routed],
        );
    }
}

#[test]
fn an_empty_segment_pools_to_zero() {
    let (lengths, x) = ([2, 0, 1], column(&[2.0, 4.0, 9.0]));
    for setting in in_f32() {
        setting.gives(
            &x,
            over(&lengths, segment_sum),
            &column(&[6.0, 0.0, 9.0]),
            &column(&[1.0; 3]),
        );
        let weights = column(&[0.5, 0.5, 1.0]);
        setting.gives(
            &x,
            over(&lengths, segment_mean),
            &column(&[3.0, 0.0, 9.0]),
            &weights,
        );

        let (x, maxima) = (column(&[-3.0, -1.0, -INF]), column(&[-1.0, 0.0, -INF]));
        setting.gives(
            &x,
            over(&lengths, segment_max),
            &maxima,
            &column(&[0.0, 1.0, 1.0]),
        );
        assert_exact(
            &indices(segment_max_with_indices, &setting, &x, &lengths),
            &column(&[1.0, -1.0, 0.0]),
            "indices",
        );
    }
}

/// Each of the `ties` is a segment, with the place of its winner.
fn nan_wins_and_the_first_wins_a_tie(
    op: Op,
    with_indices: WithIndices,
    ties: [([f64; 3], usize); 3],
) {
    for setting in in_f32() {
        for (values, winner) in nan_rotations().into_iter().chain(ties) {
            let (x, best) = (column(&values), column(&[values[winner]]));
            let grad = Array::from_fn(&[3, 1], |i| f64::from(i == winner));
            setting.gives(&x, over(&[3], op), &best, &grad);
            let found = indices(with_indices, &setting, &x, &[3]);
            assert_eq!(found.data, [winner as f64]);
        }
    }
}

#[test]
fn a_maximum_takes_nan_or_the_first_of_a_tie() {
    let ties = [([7.0, 7.0, 2.0], 0), ([-INF; 3], 0), ([INF, NAN, NAN], 1)];
    nan_wins_and_the_first_wins_a_tie(segment_max, segment_max_with_indices, ties);
}

#[test]
fn a_minimum_takes_nan_or_the_first_of_a_tie() {
    let ties = [([2.0, 2.0, 7.0], 0), ([INF; 3], 0), ([-INF, NAN, NAN], 1)];
    nan_wins_and_the_first_wins_a_tie(segment_min, segment_min_with_indices, ties);
}

#[test]
fn halves_accumulate_in_f32() {
    let x = Array::from_fn(&[1200, 1], |i| if i < 600 { 2.0 } else { 0.0 });
    for setting in settings(&[DType::BF16, DType::F16]) {
        assert_eq!(
            download(over(&[1200], segment_mean)(setting.tensor(&x))).data,
            [1.0]
        );
    }
}

#[test]
fn windows_stop_at_the_ends_of_segments() {
    for setting in in_f32() {
        let x = column(&[1.0, 2.0, 3.0]);
        let wide = Array::new(&[3, 3], [0.0, 1.0, 2.0, 1.0, 2.0, 0.0, 0.0, 3.0, 0.0]);
        setting.gives(&x, windows(&[2, 1], 1), &wide, &column(&[2.0, 2.0, 1.0]));
        let identity = windows(&[2, 1], 0);
        setting.expect([&x], |[x]| identity(x), &x, &x, [&x]);

        let wide = Array::new(&[2, 5], [0.0, 0.0, 1.0, 2.0, 0.0, 0.0, 1.0, 2.0, 0.0, 0.0]);
        setting.gives(
            &column(&[1.0, 2.0]),
            windows(&[2], 2),
            &wide,
            &column(&[2.0, 2.0]),
        );

        let wide = Array::new(&[2, 3], [0.0, INF, 0.0, 0.0, NAN, 0.0]);
        setting.gives(
            &column(&[INF, NAN]),
            windows(&[1, 1], 1),
            &wide,
            &column(&[1.0, 1.0]),
        );
    }
}

#[test]
fn sums_repeat_bit_for_bit() {
    let x = random(&[50_000, 12], 5).map(|value| value / 3.0);
    let x: Tensor<2> = upload(&x, DType::F32, &device());
    let sum = over(&[7, 49_000, 993], segment_sum);
    let first = download(sum(x.clone()));
    for _ in 0..10 {
        assert_exact(&download(sum(x.clone())), &first, "a repeat");
    }
}

#[test]
fn segments_must_cover_the_rows() {
    let ops: [(&str, Op); 11] = [
        ("segment_softmax", segment_softmax),
        ("segment_first", segment_first),
        ("segment_last", segment_last),
        ("segment_min", segment_min),
        ("segment_min_with_indices", |x, segments| {
            segment_min_with_indices(x, segments).0
        }),
        ("pad", |x, segments| {
            pad(x, segments, PadOptions::new()).flatten(0, 1)
        }),
        ("seq2col", |x, segments| seq2col(x, segments, 1)),
        ("segment_sum", segment_sum),
        ("segment_mean", segment_mean),
        ("segment_max", segment_max),
        ("segment_max_with_indices", |x, segments| {
            segment_max_with_indices(x, segments).0
        }),
    ];
    for device in devices() {
        let x = Tensor::<2>::ones([4, 2], &device);
        for (name, op) in ops {
            assert_refused(|| over(&[3, 3], op)(x.clone()), &[name, "[4, 2]", "6 rows"]);
            assert_refused(|| over(&[1, 2], op)(x.clone()), &[name, "[4, 2]", "3 rows"]);
            if device != Device::flex() {
                let elsewhere = Segments::single(4, &Device::flex());
                assert_refused(
                    || op(x.clone(), &elsewhere),
                    &[name, "`segments` is on", "Flex"],
                );
            }
        }
        for window in [usize::MAX / 2, usize::MAX] {
            assert_refused(
                || windows(&[4], window)(x.clone()),
                &["seq2col", "too large"],
            );
        }
    }
}
