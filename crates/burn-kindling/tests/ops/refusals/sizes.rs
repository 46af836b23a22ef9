//! Sizes that no machine can hold. Those that depend on the process's memory are in `memory`.

use burn::tensor::{DType, Int, Tensor};
use burn_kindling::*;

use super::view;
use crate::harness::*;

/// A runtime refuses either the buffer or, before that, the indices.
#[track_caller]
pub fn assert_too_large<T>(name: &str, call: impl FnOnce() -> T) {
    let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(call));
    let panic = panic.err().unwrap_or_else(|| panic!("{name} should panic"));
    let message = panic.downcast_ref::<String>().expect(name);
    let causes = ["too large", "64-bit indices", "limit of"];
    let named = message.starts_with(&format!("{name}: "));
    assert!(
        named && causes.iter().any(|cause| message.contains(cause)),
        "{name}: {message:?}"
    );
    device().sync().unwrap();
}

#[test]
fn small_inputs_cannot_ask_for_a_huge_result() {
    for device in devices() {
        let segments = Segments::from_lengths(&[2, 1], &device).unwrap();
        let x = || Tensor::<2>::ones([3, 1], &device);
        for size in [1 << 40, 1 << 59, usize::MAX / 2, usize::MAX] {
            let length = PadOptions::new().with_length(size);
            assert_too_large("pad", || pad(x(), &segments, length));
            assert_too_large("padding_mask", || padding_mask(&segments, size));
            assert_too_large("seq2col", || seq2col(x(), &segments, size));
            let keys = Tensor::<2, Int>::ones([1, 1], &device);
            assert_too_large("Ids::hashed", || Ids::hashed(keys, 5, size, 0));
        }
        for size in [1 << 20, 1 << 28, usize::MAX] {
            let padded = PatchOptions::new([1, 1]).with_padding([size; 2]);
            assert_too_large("im2col", || im2col(Tensor::ones([1; 4], &device), padded));
            let one_patch = PatchOptions::new([1, 1]).with_stride([1 << 30; 2]);
            assert_too_large("col2im", || {
                col2im(Tensor::ones([1; 3], &device), [size; 2], one_patch)
            });
        }
    }
}

#[test]
fn empty_inputs_cannot_ask_for_a_huge_result() {
    for device in devices() {
        let empty = |shape: [usize; 2]| Tensor::<2>::zeros(shape, &device);
        let no_rows = Segments::from_lengths(&[0, 0], &device).unwrap();
        assert_too_large("segment_sum", || segment_sum(empty([0, 1 << 40]), &no_rows));
        let length = PadOptions::new().with_length(1 << 40);
        assert_too_large("pad", || pad(empty([0, 1]), &no_rows, length));
        for size in [1 << 20, 1 << 40] {
            assert_too_large("tall_linear", || {
                tall_linear(empty([size, 0]), empty([0, size]))
            });
        }
        let no_ids = Ids::from_slice(&[], 0, &device).unwrap();
        assert_too_large("embedding_bag", || {
            embedding_bag(empty([0, 1 << 40]), &no_ids, &no_rows, BagMode::Sum)
        });
    }
}

#[test]
fn huge_views_are_refused_before_they_are_widened() {
    for device in devices() {
        let segments = Segments::from_lengths(&[2, 1], &device).unwrap();
        for dtype in supported(&device, &[DType::F16]) {
            let [x, weight] = [[3, 1 << 38], [1 << 38, 5]].map(|shape| view(shape, dtype, &device));
            assert_too_large("window_maxout", || {
                window_maxout(x, weight, None, &segments, 0, 5)
            });
        }
    }
}

#[test]
fn a_huge_size_is_fine_beside_a_size_of_zero() {
    for device in devices() {
        let segments = Segments::from_lengths(&[2, 1], &device).unwrap();
        let x = || Tensor::<2>::zeros([3, 0], &device);
        let padded = pad(x(), &segments, PadOptions::new().with_length(1 << 40));
        assert_eq!(download(padded).shape, [2, 1 << 40, 0]);
        assert_eq!(download(seq2col(x(), &segments, 1 << 40)).shape, [3, 0]);
        assert_eq!(download(maxout(x(), usize::MAX)).shape, [3, 0]);
        let no_ids = Ids::from_slice(&[], 3, &device).unwrap();
        let bags = embedding_bag(
            Tensor::ones([3, 1], &device),
            &no_ids,
            usize::MAX,
            BagMode::Max,
        );
        assert_eq!(download(bags).shape, [0, 1]);
    }
}

#[test]
fn a_view_whose_elements_cannot_be_counted_is_refused() {
    let x = || {
        view(
            [1 << 31, 1 << 31],
            DType::F32,
            &burn::tensor::Device::flex(),
        )
    };
    assert_too_large("mish", || mish(x()));
    assert_too_large("cumsum", || cumsum(x(), 0));
    assert_too_large("maxout", || maxout(x(), 1 << 31));
}

#[test]
fn a_result_past_the_largest_buffer_is_refused() {
    let Some(cube) = cube_device_for("the limit on one buffer") else {
        return;
    };
    let (device, limit) = (device(), cube.client().properties().memory.max_page_size);
    let length = limit as usize / size_of::<f32>() + 1;
    let (x, segments) = (Tensor::ones([1, 1], &device), Segments::single(1, &device));
    assert_refused(
        || pad(x, &segments, PadOptions::new().with_length(length)),
        &[
            &format!("pad: a result of shape [1, {length}, 1] is too large"),
            &format!("limit of {limit} for one buffer on {device:?}"),
        ],
    );
    let batch = super::Batch::new(2 * length / super::Batch::WIDTH + 2, DType::F32, &device);
    for (name, op) in super::GROWING {
        assert_too_large(name, || op(&batch));
    }
}
