use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use burn_kindling::*;

use super::{Batch, GROWING, POOLING};
use crate::harness::*;

const INTEGERS: [DType; 6] = [
    DType::I8,
    DType::U8,
    DType::I16,
    DType::U16,
    DType::I64,
    DType::U64,
];

/// Those of `dtypes` that the device under test lacks, with a note if it has them all.
pub fn lacking(dtypes: &[DType]) -> Vec<DType> {
    let mut lacking = dtypes.to_vec();
    lacking.retain(|&dtype| !device().supports_dtype(dtype));
    if lacking.is_empty() {
        announce_once(format!(
            "the device has all of {dtypes:?}, so their refusal is not tested"
        ));
    }
    lacking
}

fn integers<const D: usize>(shape: [usize; D], dtype: DType) -> Tensor<D, Int> {
    upload(&Array::full(&shape, 1.0), dtype, &device())
}

#[test]
fn every_op_refuses_a_float_type_that_the_device_lacks() {
    let device = device();
    for dtype in lacking(&FLOATS) {
        let batch = Batch::new(2, dtype, &device);
        for (name, op) in GROWING.iter().chain(POOLING) {
            let cause =
                format!("{name}: tensors of type {dtype:?} are not supported on {device:?}");
            assert_refused(|| op(&batch), &[&cause]);
        }
        // The cause is the type, and not that the other operand differs from it.
        let single = || Tensor::<2>::ones([2, Batch::WIDTH], &device);
        for (x, y) in [(batch.x(), single()), (single(), batch.x())] {
            assert_refused(
                || pairwise(x, y, BinaryOp::Add),
                &["pairwise: ", "not supported"],
            );
        }
    }
}

#[test]
fn integer_ops_refuse_a_type_that_the_device_lacks() {
    for dtype in lacking(&INTEGERS) {
        let cause = format!(
            "tensors of type {dtype:?} are not supported on {:?}",
            device()
        );
        assert_refused(|| cumsum(integers([4], dtype), 0), &["cumsum: ", &cause]);
        assert_refused(
            || Ids::hashed(integers([2, 2], dtype), 5, 1, 0),
            &["Ids::hashed: ", &cause],
        );
    }
}

#[test]
fn constructors_read_any_integer_type_that_was_only_uploaded() {
    for dtype in INTEGERS {
        let ids = Ids::from_tensor(integers([4], dtype), 2).unwrap();
        assert_eq!(download(ids.to_tensor()).data, [1.0; 4]);
        let segments = Segments::from_lengths_tensor(integers([4], dtype)).unwrap();
        assert_eq!(segments.lengths(), [1; 4]);
    }
}

#[test]
fn constructors_name_the_type_that_a_tensor_could_not_be_computed_in() {
    // A kernel that fails to compile leaves its error on the device.
    alone(|| {
        for dtype in lacking(&INTEGERS) {
            let computed = || integers([4], dtype) + 1;
            let errors = [
                Ids::from_tensor(computed(), 5).unwrap_err().to_string(),
                Segments::from_lengths_tensor(computed())
                    .unwrap_err()
                    .to_string(),
            ];
            for error in errors {
                assert!(
                    error.contains(&format!("type {dtype:?} are not supported")),
                    "{error}"
                );
            }
        }
    });
}

#[test]
fn a_narrow_integer_type_limits_only_the_indices_that_an_op_returns() {
    // A device is configured once in a process.
    alone(|| {
        let mut device = Device::flex();
        device.configure(burn::tensor::IntDType::I8).unwrap();
        let segments = Segments::from_lengths(&[100, 100, 100], &device).unwrap();
        let counting = TensorData::new((0..300).map(|row| row as f32).collect(), [300, 1]);
        let x = Tensor::<2>::from_data(counting, &device);

        let (maxima, rows) = segment_max_with_indices(x.clone(), &segments);
        assert_eq!(rows.dtype(), DType::I8);
        assert_eq!(download(rows).data, [99.0; 3]);
        assert_eq!(download(maxima).data, [99.0, 199.0, 299.0]);
        assert_eq!(download(cumsum(x.clone(), 0)).data[299], 44850.0);
        assert_eq!(download(maxout(x.clone().transpose(), 300)).data, [299.0]);
        assert_refused(
            || maxout_with_indices(x.transpose(), 300),
            &["maxout_with_indices: ", "I8", "Flex", "300 elements"],
        );
    });
}
