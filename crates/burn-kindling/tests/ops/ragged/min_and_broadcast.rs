use burn::tensor::{Device, Tensor};
use burn_kindling::{Segments, segment_broadcast, segment_min, segment_min_with_indices};
use kindling_catalogue::ragged::oracle;

use super::{EMPTY_BATCHES, UNEVEN, over, skewed};
use crate::harness::*;

fn agree(setting: &Setting, lengths: &[usize], width: usize) {
    let x = &random(&[lengths.iter().sum(), width], 1);
    let (minima, places) = oracle::min(x, lengths);
    let backward = |grad: &Array| oracle::min_backward(x, lengths, grad);
    setting.agree(x, over(lengths, segment_min), &minima, backward);
    let op = over(lengths, |x, segments| {
        segment_min_with_indices(x, segments).0
    });
    setting.agree(x, op, &minima, backward);
    assert_exact(&min_indices(setting, x, lengths), &places, "indices");

    let x = &random(&[lengths.len(), width], 2);
    let backward = |grad: &Array| oracle::sum(grad, lengths);
    setting.agree(
        x,
        over(lengths, segment_broadcast),
        &oracle::broadcast(x, lengths),
        backward,
    );
}

fn min_indices(setting: &Setting, x: &Array, lengths: &[usize]) -> Array {
    let segments = Segments::from_lengths(lengths, &setting.device).unwrap();
    download(segment_min_with_indices(setting.tensor(x), &segments).1)
}

#[test]
fn agree_in_every_type() {
    for setting in in_all_floats() {
        agree(&setting, UNEVEN, 24);
    }
}

#[test]
fn take_skewed_and_empty_batches() {
    for setting in in_f32() {
        agree(&setting, &skewed(), 2);
        for (lengths, width) in EMPTY_BATCHES {
            agree(&setting, lengths, width);
        }
    }
}

#[test]
fn nan_wins_and_the_first_wins_a_tie() {
    let ties = [([2.0, 2.0, 7.0], 0), ([INF; 3], 0), ([-INF, NAN, NAN], 1)];
    for setting in in_f32() {
        for (x, winner) in nan_rotations().into_iter().chain(ties) {
            let grad = Array::from_fn(&[3, 1], |i| f64::from(i == winner));
            setting.gives(
                &column(&x),
                over(&[3], segment_min),
                &column(&[x[winner]]),
                &grad,
            );
            assert_eq!(
                min_indices(&setting, &column(&x), &[3]).data,
                [winner as f64]
            );
        }
    }
}

#[test]
fn broadcasting_needs_a_row_for_each_segment() {
    for device in devices() {
        let x = Tensor::<2>::ones([4, 2], &device);
        assert_refused(
            || over(&[3, 1], segment_broadcast)(x.clone()),
            &["segment_broadcast", "`x`", "[4, 2]", "the 2 `segments`"],
        );
        if device != Device::flex() {
            let elsewhere = Segments::from_lengths(&[1; 4], &Device::flex()).unwrap();
            assert_refused(
                || segment_broadcast(x, &elsewhere),
                &["segment_broadcast", "`segments` is on"],
            );
        }
    }
}
