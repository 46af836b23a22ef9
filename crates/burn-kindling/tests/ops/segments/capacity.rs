use std::cell::RefCell;

use burn::tensor::{DType, Device, Tensor, capture};
use burn_kindling::{
    BagMode, Ids, IdsError, ScanOp, ScanOptions, Segments, SegmentsError, embedding_bag, scan,
    segment_max, segment_softmax, segment_sum,
};
use kindling_catalogue::ragged::oracle;

use super::{assert_table, numbers};
use crate::harness::*;

const ROWS: usize = 5000;
const SEGMENTS: usize = 20;

/// A batch with no long segment, with as many as fit, with no spare row, and with no row.
fn batches() -> [Vec<usize>; 4] {
    [
        vec![250; SEGMENTS],
        vec![257; 18],
        vec![3, 0, 4700, 297],
        vec![],
    ]
}

fn with_spare(batch: &[usize]) -> Vec<usize> {
    let mut lengths = batch.to_vec();
    lengths.resize(SEGMENTS, 0);
    lengths.push(ROWS - batch.iter().sum::<usize>());
    lengths
}

#[test]
fn each_refill_gives_the_table_of_its_batch() {
    for device in devices() {
        let mut segments = Segments::with_capacity(ROWS, SEGMENTS, &device).unwrap();
        assert_table(&segments, &with_spare(&[]), 0);
        for batch in batches() {
            segments.refill(&batch).unwrap();
            assert_table(&segments, &with_spare(&batch), batch.len());
        }
        assert_table(&Segments::with_capacity(0, 0, &device).unwrap(), &[0], 0);
    }
}

#[test]
fn spare_rows_touch_no_result() {
    for device in devices() {
        let mut segments = Segments::with_capacity(ROWS, SEGMENTS, &device).unwrap();
        for batch in batches() {
            segments.refill(&batch).unwrap();
            let (lengths, own) = (with_spare(&batch), 4 * batch.iter().sum::<usize>());
            let mut x = random(&[ROWS, 4], 2);
            x.data[own..].fill(NAN);
            let tensor: Tensor<2> = upload(&x, DType::F32, &device);

            let weights = download(segment_softmax(tensor.clone(), &segments));
            assert_close(
                &weights,
                &oracle::softmax(&x, &lengths),
                DType::F32,
                "softmax",
            );
            let maxima = download(segment_max(tensor.clone(), &segments));
            assert_exact(&maxima, &oracle::max(&x, &lengths).0, "maxima");
            let options = ScanOptions::dim(0).with_segments(&segments);
            let sums = download(scan(tensor, ScanOp::Sum, options));
            assert!(sums.data[..own].iter().all(|sum| sum.is_finite()));
        }
    }
}

#[test]
fn an_op_that_was_called_before_a_refill_sees_the_old_batch() {
    for device in devices() {
        let mut segments = Segments::with_capacity(4, 1, &device).unwrap();
        let lengths = [1, 3].map(|len| {
            segments.refill(&[len]).unwrap();
            segments.lengths_tensor() + 10
        });
        assert_eq!(lengths.map(numbers), [[11, 13], [13, 11]]);
    }
}

/// While CUDA records, another test's allocation or sync would abort the capture.
#[test]
fn a_captured_step_follows_each_refill() {
    alone(|| {
        let device = device();
        let table = Tensor::<2>::from_floats([[1.0; 4], [10.0; 4], [100.0; 4]], &device);
        let inputs = RefCell::new((
            Ids::with_capacity(6, 3, &device).unwrap(),
            Segments::with_capacity(6, 2, &device).unwrap(),
        ));
        let mut graph = capture(&device, || {
            let (ids, segments) = &*inputs.borrow();
            let rows = embedding_bag(table.clone(), ids, 1, BagMode::Sum);
            segment_sum(rows, segments) * segments.segment_mask().float().unsqueeze_dim(1)
        });
        if !graph.is_hardware() {
            announce("refills were tested only with capture's fallback, which runs the step again");
        }
        let batches: [(&[usize], &[usize], _); 2] = [
            (&[1, 2, 2], &[1, 2], [10.0, 200.0, 0.0]),
            (&[0, 0, 1, 2, 1], &[5], [122.0, 0.0, 0.0]),
        ];
        for (ids, lengths, sums) in batches {
            inputs.borrow_mut().0.refill(ids).unwrap();
            inputs.borrow_mut().1.refill(lengths).unwrap();
            // SAFETY: the table and the inputs outlive the graph, and only this thread uses them.
            let replayed = download(unsafe { graph.replay() }.clone());
            assert_exact(&replayed, &Array::from_fn(&[3, 4], |i| sums[i / 4]), "sums");
        }
    });
}

#[test]
fn a_batch_over_capacity_is_named_and_changes_nothing() {
    for device in devices() {
        let mut segments = Segments::with_capacity(8, 2, &device).unwrap();
        segments.refill(&[1, 2]).unwrap();
        for (batch, message) in [
            (&[5, 4][..], "the batch has 9 rows, but the capacity is 8"),
            (
                &[1, 0, 1],
                "the batch has 3 segments, but the capacity is 2",
            ),
        ] {
            assert_eq!(segments.refill(batch).unwrap_err().to_string(), message);
        }
        assert!(segments.refill(&[usize::MAX, 2]).is_err());
        assert_eq!(numbers(segments.lengths_tensor()), [1, 2, 5]);
        assert_eq!(
            Segments::single(3, &device).refill(&[1]),
            Err(SegmentsError::NoCapacity)
        );
        for [rows, count] in [[usize::MAX, 1], [1, usize::MAX]] {
            let error = Segments::with_capacity(rows, count, &device).unwrap_err();
            assert!(matches!(error, SegmentsError::TooLarge { .. }), "{error}");
        }

        let mut ids = Ids::with_capacity(3, 5, &device).unwrap();
        ids.refill(&[4, 2, 1]).unwrap();
        ids.refill(&[3]).unwrap();
        for (batch, message) in [
            (&[0; 4][..], "the batch has 4 ids, but the capacity is 3"),
            (&[1, 5], "id 5 at index 1 is out of range for 5 rows"),
        ] {
            assert_eq!(ids.refill(batch).unwrap_err().to_string(), message);
        }
        assert_eq!(numbers(ids.to_tensor()), [3, 0, 0]);
        let mut fixed = Ids::from_slice(&[1], 5, &device).unwrap();
        assert_eq!(fixed.refill(&[1]), Err(IdsError::NoCapacity));
        let error = Ids::with_capacity(3, 0, &device).unwrap_err();
        assert_eq!(error.to_string(), "3 ids need a limit of at least 1");
    }
}

#[test]
fn a_clone_from_before_a_refill_is_refused() {
    for device in devices() {
        let mut segments = Segments::with_capacity(4, 1, &device).unwrap();
        let mut ids = Ids::with_capacity(4, 1, &device).unwrap();
        let (old_segments, old_ids) = (segments.clone(), ids.clone());
        segments.refill(&[1]).unwrap();
        ids.refill(&[0]).unwrap();
        let x = || Tensor::ones([4, 1], &device);
        assert_refused(
            || segment_sum(x(), &old_segments),
            &["Segments", "outdated"],
        );
        assert_refused(
            || embedding_bag(x(), &old_ids, 1, BagMode::Sum),
            &["Ids", "outdated"],
        );
    }
}

#[test]
fn a_capacity_moves_between_devices() {
    for (from, to) in [(Device::flex(), device()), (device(), Device::flex())] {
        let mut segments = Segments::with_capacity(4, 2, &from).unwrap();
        segments.refill(&[3]).unwrap();
        let mut moved = segments.to_device(&to);
        assert_table(&moved, &[3, 0, 1], 1);
        moved.refill(&[1, 1]).unwrap();
        assert_table(&moved, &[1, 1, 2], 2);

        let mut ids = Ids::with_capacity(2, 9, &from).unwrap().to_device(&to);
        ids.refill(&[8]).unwrap();
        assert_eq!((ids.device(), numbers(ids.to_tensor())), (to, vec![8, 0]));
    }
}
