use burn::tensor::{Bool, DType, Device, Int, Tensor, TensorData};
use burn_kindling::{Ids, Segments};
use cubecl::future::block_on;

use super::{assert_table, ints, message, numbers};
use crate::harness::*;

fn flags(marks: &[bool], device: &Device) -> Tensor<1, Bool> {
    Tensor::from_data(TensorData::new(marks.to_vec(), [marks.len()]), device)
}

#[track_caller]
fn assert_fault(segments: &Segments, fault: &str) {
    assert_eq!(segments.check().unwrap_err().to_string(), fault);
    assert_eq!(block_on(segments.check_async()), segments.check());
}

#[test]
fn every_constructor_builds_the_table_that_the_host_would() {
    // Enough segments for several tiles of the prefix sums, a run of empty ones, and long ones.
    let mut many = random_lengths(2500, 0..=3);
    many.splice(70..70, [0; 100].into_iter().chain([257, 256, 4200]));
    for device in devices() {
        for lengths in [
            many.clone(),
            vec![0, 32, 0, 31, 1, 0],
            vec![1],
            vec![0, 0],
            vec![],
        ] {
            let (count, rows) = (lengths.len(), lengths.iter().sum());
            let given = Vec::from_iter(lengths.iter().map(|&len| len as i64));
            let ids = Vec::from_iter((0..count).flat_map(|id| vec![id as i64; lengths[id]]));
            for segments in [
                Segments::from_lengths_on_device(ints(&given, &device), rows).unwrap(),
                Segments::from_sorted_ids_on_device(ints(&ids, &device), count).unwrap(),
            ] {
                assert_table(&segments, &lengths, count);
                assert_eq!(segments.check(), Ok(()));
            }

            // The first row is not flagged.
            let starts = Vec::from_iter((0..rows).map(|row| row > 0 && ids[row] != ids[row - 1]));
            let segments = Segments::from_start_flags(flags(&starts, &device), count).unwrap();
            let mut started = Vec::from_iter(lengths.into_iter().filter(|&len| len > 0));
            let used = started.len();
            started.resize(count, 0);
            assert_table(&segments, &started, used);
            assert_eq!(block_on(segments.check_async()), Ok(()));
        }
    }
}

#[test]
fn wrong_lengths_are_repaired_and_named() {
    let huge = i32::MAX.into();
    let cases: [(&[i64], &[usize], &str); 4] = [
        (&[3, -1, 2], &[3, 0, 2], "length -1 at index 1 is negative"),
        (
            &[1, 1, 1],
            &[1, 1, 3],
            "the lengths add up to 3, but there are 5 rows",
        ),
        (
            &[4, 4, 4],
            &[4, 1, 0],
            "the lengths add up to 12, but there are 5 rows",
        ),
        (
            &[huge, huge, 7],
            &[5, 0, 0],
            "the lengths add up to 4294967301, but there are 5 rows",
        ),
    ];
    for device in devices() {
        for (given, repaired, fault) in cases {
            let segments = Segments::from_lengths_on_device(ints(given, &device), 5).unwrap();
            assert_table(&segments, repaired, 3);
            assert_fault(&segments, fault);
        }
        assert_eq!(
            message(Segments::from_lengths_on_device(ints(&[], &device), 5)),
            "5 rows need at least one segment"
        );
        if supported(&device, &[DType::I64]).is_empty() {
            continue;
        }
        let wide = Tensor::from_data([1, (1i64 << 32) + 1, 1], (&device, DType::I64));
        assert_table(
            &Segments::from_lengths_on_device(wide, 5).unwrap(),
            &[1, 4, 0],
            3,
        );
    }
}

#[test]
fn wrong_ids_and_flags_are_repaired_and_named() {
    let mut rng = fastrand::Rng::with_seed(0);
    let noise = Vec::from_iter((0..700).map(|_| rng.i64(-5..45)));
    for device in devices() {
        for (ids, fault) in [
            (&[0, 2, 1][..], "ids are not sorted: 1 follows 2 at index 2"),
            (&[0, 3], "id 3 at index 1 is out of range for 3 segments"),
            (&[-4, 1], "id -4 at index 0 is negative"),
        ] {
            let segments = Segments::from_sorted_ids_on_device(ints(ids, &device), 3).unwrap();
            assert_fault(&segments, fault);
        }
        let segments = Segments::from_sorted_ids_on_device(ints(&noise, &device), 40).unwrap();
        assert_eq!(segments.lengths().iter().sum::<usize>(), noise.len());
        assert_table(&segments, segments.lengths(), 40);

        let segments = Segments::from_start_flags(flags(&[true; 5], &device), 2).unwrap();
        assert_table(&segments, &[1, 4], 2);
        assert_fault(&segments, "the batch has 5 segments, but the capacity is 2");
    }
}

#[test]
fn ids_are_held_in_range_and_named() {
    for device in devices() {
        let given = Tensor::<2, Int>::from_ints([[3, 9], [-1, 4]], &device.clone().autodiff());
        let ids = Ids::from_tensor_on_device(given.clone().transpose(), 5).unwrap();
        assert_eq!(numbers(ids.to_tensor()), [3, 0, 4, 4]);
        let fault = ids.check().unwrap_err().to_string();
        assert_eq!(fault, "id -1 at index 1 is out of range for 5 rows");
        assert_eq!(block_on(ids.check_async()), ids.check());
        let error = Ids::from_tensor_on_device(given, 0).unwrap_err();
        assert_eq!(error.to_string(), "4 ids need a limit of at least 1");
        assert!(
            Ids::from_tensor_on_device(ints(&[], &device), 0)
                .unwrap()
                .is_empty()
        );
    }
}

#[test]
fn they_follow_their_tensor_and_keep_its_fault_when_moved() {
    for (from, to) in [(Device::flex(), device()), (device(), Device::flex())] {
        let lengths = ints(&[2, 2], &from.clone().autodiff());
        let segments = Segments::from_lengths_on_device(lengths.clone(), 3).unwrap();
        let ids = Ids::from_tensor_on_device(lengths, 2).unwrap();
        assert_eq!([segments.device(), ids.device()], [from.clone(), from]);

        let (segments, ids) = (segments.to_device(&to), ids.to_device(&to));
        assert_eq!([segments.device(), ids.device()], [to.clone(), to]);
        assert_table(&segments, &[2, 1], 2);
        assert_fault(&segments, "the lengths add up to 4, but there are 3 rows");
        assert!(ids.check().is_err());
    }
}
