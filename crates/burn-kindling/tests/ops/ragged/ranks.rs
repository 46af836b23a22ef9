use burn::tensor::{Bool, DType, Int, Tensor};
use burn_kindling::{PadOptions, RaggedExt, RaggedFloatExt, Segments};
use kindling_catalogue::ragged::oracle;

use super::over;
use crate::harness::*;

const LENGTHS: [usize; 3] = [2, 0, 3];

fn shaped(array: &Array, shape: &[usize]) -> Array {
    Array::new(shape, array.data.clone())
}

#[test]
fn other_ranks_agree_with_matrices() {
    let (x, grad) = (random(&[5, 4], 1), random(&[3, 4], 2));
    let (means, x_grad) = (
        oracle::mean(&x, &LENGTHS),
        oracle::mean_backward(&LENGTHS, &grad),
    );
    let cube = |array: &Array| shaped(array, &[array.shape[0], 2, 2]);
    for setting in in_f32() {
        let mean = over(&LENGTHS, |x: Tensor<3>, segments| x.segment_mean(segments));
        setting.expect(
            [&cube(&x)],
            |[x]| mean(x),
            &cube(&means),
            &cube(&grad),
            [&cube(&x_grad)],
        );

        let segments = &Segments::from_lengths(&LENGTHS, &setting.device).unwrap();
        let view = || transposed_in_memory(setting.tensor::<3>(&cube(&x)));
        let (maxima, places) = view().segment_max_with_indices(segments);
        let (minima, low_places) = view().segment_min_with_indices(segments);
        let (max, min) = (oracle::max(&x, &LENGTHS), oracle::min(&x, &LENGTHS));
        for (actual, expected) in [
            (maxima, max.0.clone()),
            (places.float(), max.1),
            (minima, min.0.clone()),
            (low_places.float(), min.1),
            (view().segment_max(segments), max.0),
            (view().segment_min(segments), min.0),
            (view().segment_sum(segments), oracle::sum(&x, &LENGTHS)),
            (view().segment_first(segments), oracle::first(&x, &LENGTHS)),
            (
                view().segment_softmax(segments),
                oracle::softmax(&x, &LENGTHS),
            ),
            (
                view().segment_log_softmax(segments),
                oracle::log_softmax(&x, &LENGTHS),
            ),
            (
                view().segment_logsumexp(segments),
                oracle::logsumexp(&x, &LENGTHS),
            ),
            (
                view().segment_last(segments).segment_broadcast(segments),
                oracle::broadcast(&oracle::last(&x, &LENGTHS), &LENGTHS),
            ),
            (
                view()
                    .pad_segments::<4>(segments, PadOptions::new())
                    .unpad_segments(segments),
                x.clone(),
            ),
        ] {
            assert_close(&download(actual), &cube(&expected), DType::F32, "rank 3");
        }

        let row = setting.tensor::<1>(&vector(&[1.0, 2.0, 3.0, 4.0, 5.0]));
        let causal = [0.0, 1.0, 1.0, 2.0, 0.0, 3.0, 3.0, 4.0, 4.0, 5.0];
        let windows = download(row.segment_windows::<2>(segments, 1, 0));
        assert_exact(&windows, &Array::new(&[5, 2], causal), "rank 1");
    }
}

#[test]
fn a_size_of_zero_is_kept() {
    for setting in in_f32() {
        for (lengths, shape) in [
            (&[0, 0][..], [0, 2, 3]),
            (&[2, 1], [3, 2, 0]),
            (&[], [0, 2, 3]),
        ] {
            let (x, pooled) = (
                Array::full(&shape, 0.0),
                [lengths.len(), shape[1], shape[2]],
            );
            let sum = over(lengths, |x: Tensor<3>, segments| x.segment_sum(segments));
            setting.gives(&x, sum, &Array::full(&pooled, 0.0), &x);
        }
    }
}

#[test]
fn integers_and_booleans_are_copied_exactly() {
    let list = |x: Tensor<1, Int>| Vec::from_iter(x.into_data().iter::<i64>());
    for device in devices() {
        let segments = &Segments::from_lengths(&LENGTHS, &device).unwrap();
        for (dtype, large) in [(DType::I32, i64::from(i32::MAX)), (DType::I64, i64::MAX)] {
            if supported(&device, &[dtype]).is_empty() {
                continue;
            }
            let x = || Tensor::<1, Int>::from_data([large, 2, 3, 4, -large], (&device, dtype));
            assert_eq!(list(x().segment_first(segments)), [large, 0, 3]);
            let last = x().segment_last(segments);
            assert_eq!(
                list(last.segment_broadcast(segments)),
                [2, 2, -large, -large, -large]
            );
            let options = PadOptions::new().with_length(2).with_truncation(true);
            let padded = x().pad_segments::<2>(segments, options.with_value(-100.0));
            assert_eq!((padded.dims(), padded.dtype()), ([3, 2], dtype));
            assert_eq!(
                list(padded.clone().flatten(0, 1)),
                [large, 2, -100, -100, 3, 4]
            );
            assert_eq!(list(padded.unpad_truncated(segments)), [large, 2, 3, 4, 0]);
        }

        let marks = [true, false, false, true, false];
        let x = Tensor::<1, Bool>::from_data(marks, &device);
        let padded = x.pad_segments::<2>(segments, PadOptions::new().with_value(1.0));
        let expected = [true, false, true, true, true, true, false, true, false];
        assert_eq!(Vec::from_iter(padded.to_data().iter::<bool>()), expected);
        let packed = padded.unpad_segments::<1>(segments).into_data();
        assert_eq!(Vec::from_iter(packed.iter::<bool>()), marks);
    }
}

#[test]
fn misuse_is_named_in_the_callers_shape() {
    for device in devices() {
        let segments = &Segments::from_lengths(&LENGTHS, &device).unwrap();
        let x = || Tensor::<3>::ones([4, 2, 3], &device);
        assert_refused(
            || x().segment_sum(segments),
            &["segment_sum", "[4, 2, 3]", "5 rows"],
        );
        assert_refused(
            || x().segment_broadcast(segments),
            &["[4, 2, 3]", "3 `segments`"],
        );
        let huge = || Tensor::<1>::ones([5], &device).segment_windows::<2>(segments, usize::MAX, 0);
        assert_refused(huge, &["segment_windows", "`before`", "too large"]);
        let short = Tensor::<2, Int>::ones([3, 2], &device);
        assert_refused(
            || short.unpad_segments::<1>(segments),
            &["[3, 2]", "at least 3"],
        );

        let tokens = || Tensor::<1, Int>::ones([5], (&device, DType::I32));
        for value in [0.5, 3e9, NAN] {
            let options = PadOptions::new().with_value(value);
            assert_refused(
                || tokens().pad_segments::<2>(segments, options),
                &["pad_segments", "I32"],
            );
        }
        let options = PadOptions::new().with_value(2.0);
        assert_refused(
            || tokens().bool().pad_segments::<2>(segments, options),
            &["value 2", "Bool"],
        );
    }
}
