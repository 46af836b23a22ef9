mod gather;
mod softmax;

use cubecl::prelude::Scalar;
use kindling_catalogue::ragged::oracle;
use kindling_kernels::ragged::{self as kernels, DeviceSegments, Pooling, SegmentTable};

use super::rig::{Rig, in_every_variant};
use crate::harness::*;

in_every_variant!(seq2col_kernels);
in_every_variant!(sum_and_mean_kernels);
in_every_variant!(max_kernels);
in_every_variant!(min_kernels);

fn upload_segments(rig: &Rig, lengths: &[usize]) -> DeviceSegments {
    SegmentTable::new(lengths).unwrap().upload(&rig.client)
}

fn seq2col_kernels(rig: &Rig) {
    let (on, lengths) = (rig.launcher(), random_lengths(40, 0..=9));
    let segments = upload_segments(rig, &lengths);
    for (width, window) in [(16, 1), (13, 1), (33, 2), (1, 2), (6, 5)] {
        let (x, host) = rig.input(&with_specials(&[lengths.iter().sum(), width], 50, 1));
        let value = oracle::seq2col(&host, &lengths, window);
        rig.check(
            &kernels::seq2col(&on, &x, &segments, window).unwrap(),
            &value,
            "value",
        );

        let (grad, host_grad) = rig.input(&with_specials(&value.shape, 50, 2));
        let x_grad = oracle::seq2col_backward(&lengths, window, &host_grad);
        rig.check(
            &kernels::seq2col_backward(&on, &grad, &segments, window).unwrap(),
            &x_grad,
            "gradient",
        );
    }
}

/// Lengths and widths that between them reach every part of the plan: shallow and deep groups,
/// folded rows with and without a tail, several blocks of columns, and segments cut into chunks.
fn batches() -> Vec<(Vec<usize>, usize)> {
    vec![
        (random_lengths(301, 0..=80), 1),
        (random_lengths(60, 1..=9), 3),
        (vec![0, 3, 2500, 0, 257, 256, 1100, 1], 24),
        (vec![2, 700, 5], 536),
        (vec![1, 300, 2], 97),
        (vec![5, 140_002, 0, 1], 1),
    ]
}

fn sum_and_mean_kernels(rig: &Rig) {
    let on = rig.launcher();
    for (lengths, width) in batches() {
        let segments = upload_segments(rig, &lengths);
        // Small enough that a long sum of one repeated value still fits an f16.
        let (x, host) =
            rig.input(&random(&[lengths.iter().sum(), width], 1).map(|value| value / 16.0));
        let (grad, host_grad) = rig.input(&random(&[lengths.len(), width], 2));
        for (pooling, value, x_grad) in [
            (
                Pooling::Sum,
                oracle::sum(&host, &lengths),
                oracle::sum_backward(&lengths, &host_grad),
            ),
            (
                Pooling::Mean,
                oracle::mean(&host, &lengths),
                oracle::mean_backward(&lengths, &host_grad),
            ),
        ] {
            rig.check(
                &kernels::pool(&on, &x, &segments, pooling).unwrap(),
                &value,
                "value",
            );
            let spread = kernels::pool_backward(&on, &grad, None, &segments, pooling).unwrap();
            rig.check(&spread, &x_grad, "gradient");
        }
    }
}

fn max_kernels(rig: &Rig) {
    winner_kernels(rig, Pooling::Max, &batches());
}

/// The minimum differs only in its comparison, so narrow, cut and folded rows cover it.
fn min_kernels(rig: &Rig) {
    winner_kernels(
        rig,
        Pooling::Min,
        &[
            (random_lengths(60, 0..=9), 3),
            (vec![0, 3, 2500, 257], 24),
            (vec![1, 300, 2], 97),
        ],
    );
}

fn winner_kernels(rig: &Rig, pooling: Pooling, batches: &[(Vec<usize>, usize)]) {
    let (on, index) = (rig.launcher(), i32::elem_type_native());
    for (lengths, width) in batches {
        let segments = upload_segments(rig, lengths);
        let (x, host) = rig.input(&with_specials(&[lengths.iter().sum(), *width], 400, 1));
        let (grad, host_grad) = rig.input(&random(&[lengths.len(), *width], 2));
        let ((value, places), x_grad) = if pooling == Pooling::Max {
            (
                oracle::max(&host, lengths),
                oracle::max_backward(&host, lengths, &host_grad),
            )
        } else {
            (
                oracle::min(&host, lengths),
                oracle::min_backward(&host, lengths, &host_grad),
            )
        };
        rig.check(
            &kernels::pool(&on, &x, &segments, pooling).unwrap(),
            &value,
            "value",
        );

        let (winners, indices) =
            kernels::pool_with_indices(&on, &x, &segments, pooling, index).unwrap();
        rig.check(&winners, &value, "value beside indices");
        rig.check(&indices, &places, "indices");
        let routed =
            kernels::pool_backward(&on, &grad, Some(&indices), &segments, pooling).unwrap();
        rig.check(&routed, &x_grad, "gradient");
    }
}
