use burn::tensor::{Device, Tensor};
use burn_kindling::{Segments, segment_broadcast, segment_min, segment_min_with_indices};

use super::over;
use crate::harness::*;

fn min_indices(setting: &Setting, x: &Array, lengths: &[usize]) -> Array {
    let segments = Segments::from_lengths(lengths, &setting.device).unwrap();
    download(segment_min_with_indices(setting.tensor(x), &segments).1)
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
