use burn::tensor::{Device, Tensor};
use burn_kindling::Segments;

use super::{assert_table, ints, numbers};
use crate::harness::*;

/// The lengths `[2, 0, 1]`, from the host and from the device.
fn both_ways(device: &Device) -> [Segments; 2] {
    [
        Segments::from_lengths(&[2, 0, 1], device).unwrap(),
        Segments::from_lengths_on_device(ints(&[2, 0, 1], device), 3).unwrap(),
    ]
}

#[test]
fn a_selection_takes_its_segments_rows() {
    for device in devices() {
        for segments in both_ways(&device) {
            let cases: [(_, &[usize], &[usize]); 7] = [
                (segments.select(&[2, 0, 1, 2]), &[1, 2, 0, 1], &[9, 7, 8, 9]),
                (segments.select(&[1]), &[0], &[]),
                (segments.slice(1..), &[0, 1], &[9]),
                (segments.slice(..=1), &[2, 0], &[7, 8]),
                (segments.slice(3..), &[], &[]),
                (segments.repeat(2), &[2, 2, 0, 0, 1, 1], &[7, 8, 7, 8, 9, 9]),
                (segments.repeat(0), &[], &[]),
            ];
            for (selection, lengths, rows) in cases {
                assert_table(selection.segments(), lengths, lengths.len());
                let tokens = ints(&[7, 8, 9], &device);
                assert_eq!(numbers(selection.gather(tokens.clone())), rows);
                assert_eq!(numbers(selection.gather(tokens.float()).int()), rows);
            }
        }
    }
}

#[test]
fn a_row_that_is_taken_twice_gets_both_gradients() {
    let of_rank_3 = |values: &[f64]| Array::new(&[values.len(), 1, 1], values);
    for setting in in_f32() {
        let [segments, _] = both_ways(&setting.device);
        let selection = segments.select(&[2, 1, 2]);
        setting.expect(
            [&of_rank_3(&[1.0, 2.0, 3.0])],
            |[x]: [Tensor<3>; 1]| selection.gather(x),
            &of_rank_3(&[3.0, 3.0]),
            &of_rank_3(&[10.0, 5.0]),
            [&of_rank_3(&[0.0, 0.0, 15.0])],
        );
    }
}

#[test]
fn batches_join_end_to_end() {
    for device in devices() {
        let [host, built] = both_ways(&device);
        let none = Segments::from_lengths(&[], &device).unwrap();
        for second in [&host, &built] {
            assert_table(
                &Segments::cat(&[&host, &none, second]),
                &[2, 0, 1, 2, 0, 1],
                6,
            );
        }
    }
}

#[test]
fn misuse_is_named() {
    for device in devices() {
        let [segments, _] = both_ways(&device);
        assert_refused(
            || segments.select(&[0, 3]),
            &["Segments::select", "id 3 at index 1", "3 segments"],
        );
        assert_refused(
            || segments.slice(1..4),
            &["Segments::slice", "1..4", "3 segments"],
        );
        assert_refused(
            || segments.repeat(usize::MAX),
            &["Segments::repeat", "limit"],
        );
        assert_refused(|| Segments::cat(&[]), &["Segments::cat", "no `parts`"]);
        let x = Tensor::<2>::ones([4, 2], &device);
        assert_refused(
            || segments.slice(..).gather(x),
            &["Selection::gather", "[4, 2]", "3 rows"],
        );
    }
}
