//! What attention refuses at the call.

use burn::tensor::{DType, Device, Tensor};
use burn_kindling::{AttentionOptions, Segments, attention, cross_attention};

use crate::harness::*;

fn tensors(shapes: [[usize; 3]; 3], device: &Device) -> [Tensor<3>; 3] {
    shapes.map(|shape| Tensor::zeros(shape, device))
}

#[test]
fn shapes_that_do_not_fit() {
    let faults = [
        (
            [[10, 4, 8], [8, 2, 8], [8, 2, 8]],
            "`q` has shape [10, 4, 8]",
            "8 rows of `segments`",
        ),
        (
            [[8, 4, 8], [7, 2, 8], [8, 2, 8]],
            "`k` has shape [7, 2, 8]",
            "8 rows of `segments`",
        ),
        (
            [[8, 4, 8], [8, 2, 8], [9, 2, 8]],
            "`v` has shape [9, 2, 8]",
            "8 rows of `segments`",
        ),
        (
            [[8, 4, 8], [8, 3, 8], [8, 3, 8]],
            "`k` has shape [8, 3, 8]",
            "divides the 4 of `q`",
        ),
        (
            [[8, 4, 8], [8, 0, 8], [8, 0, 8]],
            "`k` has shape [8, 0, 8]",
            "divides the 4 of `q`",
        ),
        (
            [[8, 4, 8], [8, 2, 8], [8, 4, 8]],
            "`v` has shape [8, 4, 8]",
            "2 heads of `k`",
        ),
        (
            [[8, 4, 8], [8, 2, 6], [8, 2, 8]],
            "`k` has shape [8, 2, 6]",
            "dim of `q`, 8",
        ),
        (
            [[8, 1, 257]; 3],
            "`q` has shape [8, 1, 257]",
            "from 1 to 256",
        ),
        ([[8, 1, 0]; 3], "`q` has shape [8, 1, 0]", "from 1 to 256"),
    ];
    for device in devices() {
        let segments = Segments::from_lengths(&[3, 5], &device).unwrap();
        for (shapes, found, needed) in faults {
            let [q, k, v] = tensors(shapes, &device);
            let call = || attention(q, k, v, &segments, AttentionOptions::new());
            assert_refused(call, &["attention: ", found, needed]);
        }
    }
}

#[test]
fn segments_that_do_not_fit() {
    let faults: [(&[usize], &str); 2] = [
        (&[4], "`queries` has 2 segments, but `keys` has 1"),
        (&[4, 1], "5 rows of `keys`"),
    ];
    for device in devices() {
        let queries = Segments::from_lengths(&[3, 5], &device).unwrap();
        for (lengths, cause) in faults {
            let keys = Segments::from_lengths(lengths, &device).unwrap();
            let [q, k, v] = tensors([[8, 1, 2], [4, 1, 2], [4, 1, 2]], &device);
            let call = || cross_attention(q, k, v, &queries, &keys, AttentionOptions::new());
            assert_refused(call, &["cross_attention: ", cause]);
        }
    }
}

#[test]
fn options_and_types_that_do_not_fit() {
    let usual = AttentionOptions::new();
    let faults = [
        (usual.with_scale(NAN), "`scale` must be finite, not NaN"),
        (
            usual.with_softcap(0.0),
            "`softcap` must be finite and above 0, not 0",
        ),
        (
            usual.with_softcap(INF),
            "`softcap` must be finite and above 0, not inf",
        ),
        (
            usual.with_dropout(1.0),
            "`dropout` must be at least 0 and below 1, not 1",
        ),
        (
            usual.with_dropout(-0.5),
            "`dropout` must be at least 0 and below 1, not -0.5",
        ),
    ];
    for device in devices() {
        let segments = Segments::single(8, &device);
        for (options, cause) in faults {
            let [q, k, v] = tensors([[8, 1, 2]; 3], &device);
            assert_refused(
                || attention(q, k, v, &segments, options),
                &["attention: ", cause],
            );
        }
        let [q, k, v] = tensors([[8, 1, 2]; 3], &device);
        let call = || attention(q, k, v.cast(DType::F16), &segments, usual);
        assert_refused(call, &["attention: ", "F16"]);
    }
}
