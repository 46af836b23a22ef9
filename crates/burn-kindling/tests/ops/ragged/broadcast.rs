use burn::tensor::{Device, Tensor};
use burn_kindling::{Segments, segment_broadcast};

use super::over;
use crate::harness::*;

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
