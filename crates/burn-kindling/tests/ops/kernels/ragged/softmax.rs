use kindling_catalogue::ragged::oracle;
use kindling_kernels::ragged as kernels;

use super::upload_segments;
use crate::harness::*;
use crate::kernels::rig::{Layout, Rig, in_every_variant};

in_every_variant!(softmax_kernels);
in_every_variant!(one_column);
in_every_variant!(collectives: other(F32, Dense, OtherCollectives),);

/// Between them: rows past the tiles, groups within and across planes, a part-filled block of
/// columns, and cut segments beside listed ones that are not cut.
fn softmax_kernels(rig: &Rig) {
    agree(rig, &random_lengths(101, 0..=80), 2);
    let mut skewed = random_lengths(200, 0..=3);
    skewed.splice(90..90, [1500, 0, 257, 5, 700]);
    agree(rig, &skewed, 40);
    agree(rig, &[2, 300, 4200], 8);
    agree(rig, &[2, 300, 4200], 40);
}

/// Several windows, with the widest margins and with none, and segments at every place in a run.
fn one_column(rig: &Rig) {
    agree(rig, &random_lengths(201, 0..=80), 1);
    agree(rig, &[[256, 255, 1, 256]; 9].concat(), 1);
    agree(rig, &[1; 4099], 1);
    agree(rig, &[3], 1);
}

fn collectives(rig: &Rig) {
    one_column(rig);
    softmax_kernels(rig);
    agree(rig, &[5, 40_002, 0, 1], 3);
}

fn agree(rig: &Rig, lengths: &[usize], width: usize) {
    let (on, segments) = (rig.launcher(), upload_segments(rig, lengths));
    let shape = [lengths.iter().sum(), width];
    // Some of the rows are masked out. NaN and +inf are rare, so that most long columns have none.
    let masked =
        with_specials(&shape, 4000, 1).map(|value| if value < -3.0 { -INF } else { value });
    let (x, host) = rig.input(&masked);
    let value = oracle::softmax(&host, lengths);
    rig.check(
        &kernels::softmax(&on, &x, &segments).unwrap(),
        &value,
        "value",
    );

    // A gradient that is the same down each column would cancel to nothing, and test nothing.
    let varied = Rig {
        layout: if rig.layout == Layout::RepeatedRows {
            Layout::Dense
        } else {
            rig.layout
        },
        ..rig.clone()
    };
    let (grad, host_grad) = varied.input(&random(&shape, 2));
    let x_grad = oracle::softmax_backward(&host, lengths, &host_grad);
    rig.check(
        &kernels::softmax_backward(&on, &x, &grad, &segments).unwrap(),
        &x_grad,
        "gradient",
    );
}
