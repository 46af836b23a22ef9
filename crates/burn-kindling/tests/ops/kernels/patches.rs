use kindling_catalogue::patches::oracle::Patches;
use kindling_kernels::patches::{self as kernels, Geometry, Window};

use super::rig::{Rig, in_every_variant};
use crate::harness::*;

in_every_variant!(patch_kernels);

fn patch_kernels(rig: &Rig) {
    let on = rig.launcher();
    for (shape, kernel, stride, dilation, padding) in [
        ([2, 3, 5, 16], [3, 3], [1, 1], [1, 1], [[1, 1], [1, 1]]),
        ([1, 2, 9, 16], [4, 5], [2, 2], [1, 2], [[2, 0], [4, 3]]),
        ([1, 2, 6, 7], [2, 2], [3, 3], [2, 1], [[0, 1], [0, 0]]),
        // Channels that do not fill their last group, where their loads are coalesced.
        ([2, 11, 3, 8], [2, 3], [1, 1], [1, 1], [[0, 1], [1, 1]]),
        // Too wide to unroll.
        ([3, 1, 2, 140], [1, 130], [1, 3], [1, 1], [[0, 0], [2, 0]]),
    ] {
        let patches = Patches {
            kernel,
            stride,
            dilation,
            padding,
        };
        let windows = [0, 1].map(|axis| Window {
            kernel: kernel[axis],
            stride: stride[axis],
            dilation: dilation[axis],
            padding: padding[axis],
        });
        let geometry = Geometry::new([shape[2], shape[3]], windows).unwrap();
        let (x, host) = rig.input(&with_specials(&shape, 60, 1));
        let unfolded = patches.im2col(&host, -2.5);
        rig.check(
            &kernels::im2col(&on, &x, &geometry, -2.5).unwrap(),
            &unfolded,
            "im2col",
        );

        let (columns, host) = rig.input(&with_specials(&unfolded.shape, 300, 2));
        rig.check(
            &kernels::col2im(&on, &columns, &geometry).unwrap(),
            &patches.col2im(&host, &shape),
            "col2im",
        );
    }
}
