use cubecl::prelude::Scalar;
use kindling_catalogue::ragged::oracle;
use kindling_kernels::ragged::{self as kernels, End};

use super::upload_segments;
use crate::harness::*;
use crate::kernels::rig::{Rig, in_every_variant};

in_every_variant!(end_kernels);
in_every_variant!(padding_kernels);

/// Rows of whole vectors and rows that vectors straddle, with and without empty segments.
fn batches() -> [(Vec<usize>, usize); 4] {
    [
        (random_lengths(70, 0..=9), 16),
        (vec![1, 300, 2], 16),
        (random_lengths(70, 1..=9), 1),
        (vec![0, 31, 0, 1, 33, 0], 13),
    ]
}

fn end_kernels(rig: &Rig) {
    let on = rig.launcher();
    for (lengths, width) in batches() {
        let segments = upload_segments(rig, &lengths);
        let (x, host) = rig.input(&with_specials(&[lengths.iter().sum(), width], 50, 1));
        let (grad, host_grad) = rig.input(&with_specials(&[lengths.len(), width], 50, 2));
        for (end, value, x_grad) in [
            (
                End::First,
                oracle::first(&host, &lengths),
                oracle::first_backward(&lengths, &host_grad),
            ),
            (
                End::Last,
                oracle::last(&host, &lengths),
                oracle::last_backward(&lengths, &host_grad),
            ),
        ] {
            rig.check(
                &kernels::end_rows(&on, &x, &segments, end).unwrap(),
                &value,
                "value",
            );
            let placed = kernels::end_rows_backward(&on, &grad, &segments, end).unwrap();
            rig.check(&placed, &x_grad, "gradient");
        }
    }
}

fn padding_kernels(rig: &Rig) {
    let on = rig.launcher();
    for (spare, (lengths, width)) in batches().into_iter().enumerate() {
        let segments = upload_segments(rig, &lengths);
        let length = lengths.iter().max().unwrap() + spare;
        let (x, host) = rig.input(&with_specials(&[lengths.iter().sum(), width], 50, 1));
        let padded = oracle::pad(&host, &lengths, length, -1.5);
        rig.check(
            &kernels::pad(&on, &x, &segments, length, -1.5).unwrap(),
            &padded,
            "padded",
        );

        let (batch, host) = rig.input(&with_specials(&padded.shape, 50, 2));
        let rows = oracle::unpad(&host, &lengths);
        rig.check(
            &kernels::unpad(&on, &batch, &segments).unwrap(),
            &rows,
            "unpadded",
        );

        let mask = kernels::padding_mask(&on, &segments, length, u32::elem_type_native()).unwrap();
        rig.check(&mask, &oracle::padding_mask(&lengths, length), "mask");
    }
}
