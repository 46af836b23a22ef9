use burn::tensor::ops::ConvOptions;
use burn::tensor::{DType, Device, Tensor, module::conv2d};
use burn_kindling::{PatchOptions, col2im, col2im1d, col2im3d, im2col, im2col1d, im2col3d};
use kindling_catalogue::Tier;
use kindling_catalogue::patches::oracle::Patches;

use crate::harness::*;

fn plain() -> Patches {
    Patches::square(3, 1, 1, 1)
}

#[test]
fn same_padding_keeps_a_patch_for_each_stride() {
    let same = PatchOptions::new([4, 1])
        .with_stride([2, 3])
        .with_same_padding();
    assert_eq!(same.positions([5, 8]), [3, 3]);
}

#[test]
fn an_infinite_pixel_stays_in_its_own_entries() {
    let x = Array::from_fn(&[1, 1, 3, 3], |i| if i == 4 { INF } else { 1.0 });
    for setting in in_f32() {
        let columns = download(im2col(setting.tensor(&x), plain().options()));
        assert_eq!(
            columns
                .data
                .iter()
                .filter(|entry| !entry.is_finite())
                .count(),
            9
        );
        assert_exact(&columns, &plain().im2col(&x, 0.0), "columns");
    }
}

#[test]
fn im2col_and_matmul_are_a_convolution() {
    let (x, weight, grad) = (
        random(&[2, 3, 7, 6], 1),
        random(&[4, 3, 3, 2], 2),
        random(&[2, 4, 4, 4], 3),
    );
    let by_columns = |[x, weight]: [Tensor<4>; 2]| {
        let options = PatchOptions::new([3, 2])
            .with_stride([2, 1])
            .with_dilation([1, 2])
            .with_padding([1, 0]);
        weight
            .reshape([1, 4, 18])
            .matmul(im2col(x, options))
            .reshape([2, 4, 4, 4])
    };
    // The reference runs on Flex, where a convolution needs no tuning. Eight-bit data is exact in TF32.
    let reference = Setting {
        device: Device::flex(),
        dtype: DType::F32,
    };
    let stock = |[x, weight]: [Tensor<4>; 2]| {
        conv2d(x, weight, None, ConvOptions::new([2, 1], [1, 0], [1, 2], 1))
    };
    let (value, grads) = reference.differentiate(false, [&x, &weight], &grad, stock);
    // Burn tunes the three matmuls for many seconds on a software device.
    for setting in in_tier(Tier::Gpu, in_f32()) {
        setting.expect([&x, &weight], by_columns, &value, &grad, grads.each_ref());
    }
}

#[test]
fn bad_geometry_is_refused() {
    for device in devices() {
        let unfold = |options| im2col(Tensor::ones([1, 1, 3, 3], &device), options);
        let fold = |options| col2im(Tensor::ones([1, 4, 3], &device), [3, 3], options);
        let two = || PatchOptions::new([2, 2]);
        for (options, parts) in [
            (
                two().with_padding([usize::MAX / 2 + 1, 0]),
                ["9223372036854775808", "limit"],
            ),
            (
                two().with_stride([1, 0]),
                ["stride along the width", "not 0"],
            ),
            (
                two().with_stride([0, 1]).with_same_padding(),
                ["stride along the height", "not 0"],
            ),
            (
                two().with_dilation([usize::MAX, 1]).with_same_padding(),
                ["dilation", "18446744073709551615"],
            ),
            (PatchOptions::new([0, 1]), ["kernel size", "not 0"]),
            (
                PatchOptions::new([6, 2]).with_padding([1, 1]),
                ["kernel of 6", "padded height of 5"],
            ),
        ] {
            assert_refused(
                || unfold(options.clone()),
                &[&["im2col"], &parts[..]].concat(),
            );
            assert_refused(|| fold(options), &[&["col2im"], &parts[..]].concat());
        }
        assert_refused(|| fold(two()), &["col2im", "[1, 4, 3]", "4 columns"]);
    }
}

#[test]
fn signals_and_volumes_are_refused_by_their_own_axes() {
    for device in devices() {
        let ones = |shape| Tensor::<3>::ones(shape, &device);
        assert_refused(
            || im2col1d(ones([1, 1, 3]), PatchOptions::new([4])),
            &["im2col1d", "kernel of 4", "length of 3"],
        );
        assert_refused(
            || col2im1d(ones([1, 2, 3]), [3], PatchOptions::new([2])),
            &["col2im1d", "[1, 2, 3]", "2 columns"],
        );
        assert_refused(
            || {
                im2col3d(
                    Tensor::ones([1, 1, 2, 3, 3], &device),
                    PatchOptions::new([3; 3]),
                )
            },
            &["im2col3d", "kernel of 3", "depth of 2"],
        );
        // The number of its patches does not fit a word.
        assert_refused(
            || col2im3d(ones([1; 3]), [1 << 30; 3], PatchOptions::new([1; 3])),
            &["col2im3d", "too large"],
        );
    }
}

#[test]
fn options_of_another_number_of_axes_do_not_load() {
    let options = PatchOptions::new([2, 3, 4]).with_padding_sides([[1, 0], [0, 0], [2, 3]]);
    let json = serde_json::to_string(&options).unwrap();
    assert_eq!(
        serde_json::from_str::<PatchOptions<3>>(&json).unwrap(),
        options
    );
    assert!(serde_json::from_str::<PatchOptions>(&json).is_err());
}

#[test]
fn options_survive_json_even_with_an_infinite_pad_value() {
    for options in [
        plain().options(),
        PatchOptions::new([2, 3])
            .with_same_padding()
            .with_pad_value(-INF),
    ] {
        let json = serde_json::to_string(&options).unwrap();
        assert_eq!(
            serde_json::from_str::<PatchOptions>(&json).unwrap(),
            options
        );
    }
}
