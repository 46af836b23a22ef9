use burn::tensor::{Device, Tensor};
use burn_kindling::{PadOptions, Segments, pad, padding_mask, unpad};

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
fn options_serialize() {
    let options = PadOptions::new().with_length(7).with_value(-1.0);
    let json = serde_json::to_string(&options).unwrap();
    assert_eq!(json, r#"{"length":7,"value":-1.0}"#);
    assert_eq!(serde_json::from_str::<PadOptions>(&json).unwrap(), options);
    assert_eq!(
        serde_json::from_str::<PadOptions>("{}").unwrap(),
        PadOptions::new()
    );
}
