use burn::tensor::{Device, Tensor};
use burn_kindling::{PadOptions, Segments, pad, padding_mask, segment_first, segment_last, unpad};
use kindling_catalogue::ragged::oracle;

use super::{EMPTY_BATCHES, UNEVEN, over, skewed};
use crate::harness::*;

fn ends_agree(setting: &Setting, lengths: &[usize], width: usize) {
    let x = &with_specials(&[lengths.iter().sum(), width], 50, 1);
    let backward = |grad: &Array| oracle::first_backward(lengths, grad);
    setting.agree(
        x,
        over(lengths, segment_first),
        &oracle::first(x, lengths),
        backward,
    );
    let backward = |grad: &Array| oracle::last_backward(lengths, grad);
    setting.agree(
        x,
        over(lengths, segment_last),
        &oracle::last(x, lengths),
        backward,
    );
}

fn padding_agrees(setting: &Setting, lengths: &[usize], width: usize) {
    let x = &with_specials(&[lengths.iter().sum(), width], 50, 1);
    let segments = Segments::from_lengths(lengths, &setting.device).unwrap();
    let longest = lengths.iter().copied().max().unwrap_or(0);
    assert_eq!(segments.longest(), longest);
    let roomy = PadOptions::new().with_length(longest + 3).with_value(-INF);
    for (options, length, value) in [
        (PadOptions::new(), longest, 0.0),
        (roomy, longest + 3, -INF),
    ] {
        let op = over(lengths, |x, segments| pad(x, segments, options));
        let padded = oracle::pad(x, lengths, length, value);
        setting.agree(x, op, &padded, |grad| oracle::unpad(grad, lengths));
        setting.agree(&padded, over(lengths, unpad), x, |grad| {
            oracle::pad(grad, lengths, length, 0.0)
        });

        let mask = padding_mask(&segments, length);
        let shape = mask.dims();
        let marks: Vec<_> = mask.into_data().iter::<bool>().map(f64::from).collect();
        assert_exact(
            &Array::new(&shape, marks),
            &oracle::padding_mask(lengths, length),
            "mask",
        );
    }
}

#[test]
fn agree_in_every_type() {
    for setting in in_all_floats() {
        ends_agree(&setting, UNEVEN, 24);
        padding_agrees(&setting, UNEVEN, 24);
    }
}

#[test]
fn take_more_than_65535_rows_and_segments() {
    for setting in in_f32() {
        ends_agree(&setting, &skewed(), 1);
        padding_agrees(&setting, &random_lengths(70_000, 0..=2), 1);
        padding_agrees(&setting, &[1, 70_000], 1);
    }
}

#[test]
fn take_empty_tensors() {
    for setting in in_f32() {
        for (lengths, width) in EMPTY_BATCHES {
            ends_agree(&setting, lengths, width);
            padding_agrees(&setting, lengths, width);
        }
    }
}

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
