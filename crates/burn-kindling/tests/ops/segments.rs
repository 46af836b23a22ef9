use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use burn_kindling::{Segments, SegmentsError, segment_sum};

use crate::harness::*;

fn message(result: Result<Segments, SegmentsError>) -> String {
    result.unwrap_err().to_string()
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
