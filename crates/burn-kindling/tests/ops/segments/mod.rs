mod capacity;
mod on_device;
mod selection;

use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use burn_kindling::{Segments, SegmentsError, segment_sum};

use crate::harness::*;
use kindling_catalogue::ragged::oracle;

fn message(result: Result<Segments, SegmentsError>) -> String {
    result.unwrap_err().to_string()
}

fn ints(values: &[i64], device: &Device) -> Tensor<1, Int> {
    let data = TensorData::new(values.to_vec(), [values.len()]);
    Tensor::from_data(data, (device, DType::I32))
}

fn numbers(tensor: Tensor<1, Int>) -> Vec<usize> {
    let data = tensor.into_data();
    data.iter::<i64>().map(|value| value as usize).collect()
}

/// Asserts that the table on the device is that of `lengths`, of which `used` are not spare.
#[track_caller]
fn assert_table(segments: &Segments, lengths: &[usize], used: usize) {
    let spans = oracle::spans(lengths);
    let rows = lengths.iter().sum();
    let offsets = spans.iter().map(|span| span.start).chain([rows]);
    assert_eq!(numbers(segments.offsets_tensor()), Vec::from_iter(offsets));
    assert_eq!(numbers(segments.lengths_tensor()), lengths);
    let ids = (0..lengths.len()).flat_map(|id| vec![id; lengths[id]]);
    assert_eq!(numbers(segments.row_segments()), Vec::from_iter(ids));
    let positions = lengths.iter().flat_map(|&len| 0..len);
    assert_eq!(numbers(segments.row_positions()), Vec::from_iter(positions));

    let masks = [
        (segments.segment_mask(), lengths.len(), used),
        (segments.row_mask(), rows, lengths[..used].iter().sum()),
    ];
    for (mask, len, marked) in masks {
        let marks = Vec::from_iter(mask.into_data().iter::<bool>());
        assert_eq!(marks, Vec::from_iter((0..len).map(|at| at < marked)));
    }
    // Pooling reads the list of long segments.
    let x = random(&[rows, 4], 1);
    let sums = segment_sum(upload(&x, DType::F32, &segments.device()), segments);
    assert_close(
        &download(sums),
        &oracle::sum(&x, lengths),
        DType::F32,
        "sums",
    );
    assert_eq!(segments.lengths(), lengths);
}

#[test]
fn tensors_describe_each_row_and_segment() {
    for device in devices() {
        for lengths in [&[0, 2, 0, 300, 31, 0][..], &[1, 32], &[0, 0], &[]] {
            let segments = Segments::from_lengths(lengths, &device).unwrap();
            assert_table(&segments, lengths, lengths.len());
        }
    }
}

#[test]
fn every_constructor_gives_the_same_segments() {
    let device = device();
    let expected = Segments::from_lengths(&[0, 2, 0, 1, 0], &device).unwrap();
    let lengths = Tensor::<1, Int>::from_ints([0, 2, 0, 1, 0], &device);
    assert_eq!(Segments::from_lengths_tensor(lengths).unwrap(), expected);
    assert_eq!(
        Segments::from_offsets(&[0, 0, 2, 2, 3, 3], &device).unwrap(),
        expected
    );
    assert_eq!(
        Segments::from_sorted_ids(&[1, 1, 3], 5, &device).unwrap(),
        expected
    );
    assert_eq!(Segments::single(7, &device).lengths(), [7]);
    assert!(Segments::from_offsets(&[0], &device).unwrap().is_empty());
}

#[test]
fn bad_numbers_are_named() {
    let device = device();
    let lengths = Tensor::<1, Int>::from_ints([3, -1, 2], &device);
    assert_eq!(
        message(Segments::from_lengths_tensor(lengths)),
        "length -1 at index 1 is negative"
    );
    assert_eq!(
        message(Segments::from_offsets(&[0, 4, 2], &device)),
        "offsets fall from 4 to 2 at index 2"
    );
    assert_eq!(
        message(Segments::from_offsets(&[1, 2], &device)),
        "offsets must start at 0, not 1"
    );
    assert_eq!(
        Segments::from_offsets(&[], &device),
        Err(SegmentsError::NoOffsets)
    );
    assert_eq!(
        message(Segments::from_sorted_ids(&[0, 2, 1], 3, &device)),
        "ids are not sorted: 1 follows 2 at index 2"
    );
    assert_eq!(
        message(Segments::from_sorted_ids(&[0, 3], 3, &device)),
        "id 3 at index 1 is out of range for 3 segments"
    );
    assert!(
        message(Segments::from_lengths(&[usize::MAX, 2], &device))
            .starts_with("18446744073709551617 rows")
    );
    assert!(message(Segments::from_sorted_ids(&[], usize::MAX, &device)).contains("limit"));
}

#[test]
fn an_unsigned_length_past_i64_is_an_error() {
    let data = TensorData::from([u64::MAX]);
    let lengths = Tensor::<1, Int>::from_data(data, (&Device::flex(), DType::U64));
    let message = message(Segments::from_lengths_tensor(lengths));
    assert!(
        message.starts_with("18446744073709551615 rows"),
        "{message}"
    );
}

#[test]
fn segments_move_between_devices() {
    for (from, to) in [(Device::flex(), device()), (device(), Device::flex())] {
        let segments = Segments::from_lengths(&[2, 1], &from)
            .unwrap()
            .to_device(&to);
        assert_eq!(
            download(segment_sum(Tensor::ones([3, 1], &to), &segments)).data,
            [2.0, 1.0]
        );
    }
}
