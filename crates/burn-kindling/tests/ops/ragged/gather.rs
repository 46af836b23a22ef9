use burn::tensor::{Device, Int, Tensor};
use burn_kindling::{
    PadOptions, Segments, pad, padding_mask, padding_mask_truncated, unpad, unpad_truncated,
};

use crate::harness::*;

#[test]
fn nothing_is_cut_to_fit() {
    for device in devices() {
        let segments = Segments::from_lengths(&[3, 1], &device).unwrap();
        let pad_to = |length| {
            pad(
                Tensor::ones([4, 2], &device),
                &segments,
                PadOptions::new().with_length(length),
            )
        };
        assert_refused(|| pad_to(2), &["pad:", "`length` is 2", "3 rows"]);
        assert_refused(|| pad_to(usize::MAX), &["pad:", "too large"]);
        assert_refused(
            || padding_mask(&segments, 2),
            &["padding_mask", "`length` is 2", "3 rows"],
        );
        assert_refused(
            || padding_mask(&segments, usize::MAX),
            &["padding_mask", "too large"],
        );
        for shape in [[2, 2, 5], [3, 3, 5]] {
            assert_refused(
                || unpad(Tensor::ones(shape, &device), &segments),
                &[
                    "unpad",
                    &format!("{shape:?}"),
                    "the 2 `segments`",
                    "at least 3",
                ],
            );
        }
        if device != Device::flex() {
            let elsewhere = Tensor::ones([2, 3, 5], &Device::flex());
            assert_refused(
                || unpad(elsewhere, &segments),
                &["unpad", "`segments` is on"],
            );
        }
    }
}

#[test]
fn segments_with_a_capacity_are_padded_only_with_truncation() {
    for device in devices() {
        let mut segments = Segments::with_capacity(6, 2, &device).unwrap();
        segments.refill(&[2, 1]).unwrap();
        let x = || Tensor::ones([6, 1], &device);
        let (options, advice) = (PadOptions::new().with_length(2), ["6 rows", "truncation"]);
        assert_refused(|| pad(x(), &segments, PadOptions::new()), &advice);
        assert_refused(|| pad(x(), &segments, options.with_length(3)), &advice);
        assert_refused(|| padding_mask(&segments, 3), &advice);

        let batch = pad(x(), &segments, options.with_truncation(true));
        assert_eq!(download(batch.clone()).data, [1.0, 1.0, 1.0, 0.0, 1.0, 1.0]);
        let mask = padding_mask_truncated(&segments, 2).float();
        assert_eq!(download(mask).data, [0.0, 0.0, 0.0, 1.0, 0.0, 0.0]);
        assert_refused(|| unpad(batch.clone(), &segments), &advice);
        assert_eq!(
            download(unpad_truncated(batch, &segments)).data,
            [1.0, 1.0, 1.0, 1.0, 1.0, 0.0]
        );
    }
}

#[test]
fn segments_from_the_device_are_padded_to_their_longest() {
    for device in devices() {
        let lengths = Tensor::<1, Int>::from_ints([2, 1], &device);
        let segments = Segments::from_lengths_on_device(lengths, 3).unwrap();
        let batch = pad(Tensor::ones([3, 1], &device), &segments, PadOptions::new());
        assert_eq!(download(batch.clone()).data, [1.0, 1.0, 1.0, 0.0]);
        assert_eq!(download(unpad(batch, &segments)).data, [1.0; 3]);
        assert_refused(|| padding_mask(&segments, 1), &["`length` is 1", "2 rows"]);
    }
}

#[test]
fn options_serialize() {
    let options = PadOptions::new().with_length(7).with_value(-1.0);
    let json = serde_json::to_string(&options).unwrap();
    assert_eq!(json, r#"{"length":7,"value":-1.0}"#);
    assert_eq!(serde_json::from_str::<PadOptions>(&json).unwrap(), options);
    let json = serde_json::to_string(&options.with_truncation(true)).unwrap();
    assert_eq!(json, r#"{"length":7,"value":-1.0,"truncate":true}"#);
    assert_eq!(
        serde_json::from_str::<PadOptions>("{}").unwrap(),
        PadOptions::new()
    );
}
