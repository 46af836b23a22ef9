//! The examples of the scans and recurrences.

use burn::tensor::{Device, Tensor};
use burn_kindling::{ScanOp, ScanOptions, Segments, gated_recurrence, linear_recurrence, scan};

use crate::Outcome;

#[test]
fn scan_example() {
    let device = Device::flex();
    let x = Tensor::<1>::from_floats([1.0, 2.0, 3.0, 4.0, 5.0], &device);
    let segments = Segments::from_lengths(&[3, 2], &device).unwrap();
    let options = ScanOptions::dim(0)
        .with_exclusive(true)
        .with_segments(&segments);
    let sums = scan(x, ScanOp::Sum, options)
        .into_data()
        .to_vec::<f32>()
        .unwrap();
    assert_eq!(sums, [0.0, 1.0, 3.0, 0.0, 4.0]);
}

#[test]
fn cumsum_example() {
    let device = burn::tensor::Device::flex();
    let x = burn::tensor::Tensor::<1>::from_floats([1.0, 2.0, 3.0], &device);
    assert_eq!(
        burn_kindling::cumsum(x, 0)
            .into_data()
            .to_vec::<f32>()
            .unwrap(),
        [1.0, 3.0, 6.0]
    );
}

#[test]
fn cumprod_example() {
    let device = burn::tensor::Device::flex();
    let x = burn::tensor::Tensor::<1>::from_floats([3.0, 2.0, 0.0], &device);
    assert_eq!(
        burn_kindling::cumprod(x, 0)
            .into_data()
            .to_vec::<f32>()
            .unwrap(),
        [3.0, 6.0, 0.0]
    );
}

#[test]
fn cummax_example() {
    let device = burn::tensor::Device::flex();
    let x = burn::tensor::Tensor::<1>::from_floats([1.0, 3.0, 2.0], &device);
    assert_eq!(
        burn_kindling::cummax(x, 0)
            .into_data()
            .to_vec::<f32>()
            .unwrap(),
        [1.0, 3.0, 3.0]
    );
}

#[test]
fn cummin_example() {
    let device = burn::tensor::Device::flex();
    let x = burn::tensor::Tensor::<1>::from_floats([2.0, 3.0, 1.0], &device);
    assert_eq!(
        burn_kindling::cummin(x, 0)
            .into_data()
            .to_vec::<f32>()
            .unwrap(),
        [2.0, 2.0, 1.0]
    );
}

#[test]
fn logcumsumexp_example() {
    let device = burn::tensor::Device::flex();
    let x = burn::tensor::Tensor::<1>::from_floats([1000.0, 1000.0], &device);
    let logs = burn_kindling::logcumsumexp(x, 0)
        .into_data()
        .to_vec::<f32>()
        .unwrap();
    assert!((logs[1] - 1000.6931).abs() < 1e-3);
}

#[test]
fn scan_options_dim_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let options = ScanOptions::dim(-1);
    let sums = scan(Tensor::<2>::ones([2, 2], &device), ScanOp::Sum, options);
    assert_eq!(sums.into_data().to_vec::<f32>()?, [1.0, 2.0, 1.0, 2.0]);
    Ok(())
}

#[test]
fn scan_options_dims_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let options = ScanOptions::dims([0, 2]);
    let sums = scan(Tensor::<3>::ones([2, 2, 2], &device), ScanOp::Sum, options);
    assert_eq!(
        sums.into_data().to_vec::<f32>()?,
        [1.0, 2.0, 1.0, 2.0, 3.0, 4.0, 3.0, 4.0]
    );
    Ok(())
}

#[test]
fn scan_options_flat_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let options = ScanOptions::flat();
    let sums = scan(Tensor::<2>::ones([2, 2], &device), ScanOp::Sum, options);
    assert_eq!(sums.into_data().to_vec::<f32>()?, [1.0, 2.0, 3.0, 4.0]);
    Ok(())
}

#[test]
fn scan_options_with_exclusive_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let options = ScanOptions::dim(0).with_exclusive(true);
    let sums = scan(Tensor::<1>::ones([3], &device), ScanOp::Sum, options);
    assert_eq!(sums.into_data().to_vec::<f32>()?, [0.0, 1.0, 2.0]);
    Ok(())
}

#[test]
fn scan_options_with_reverse_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let options = ScanOptions::dim(0).with_reverse(true);
    let sums = scan(Tensor::<1>::ones([3], &device), ScanOp::Sum, options);
    assert_eq!(sums.into_data().to_vec::<f32>()?, [3.0, 2.0, 1.0]);
    Ok(())
}

#[test]
fn scan_options_with_segments_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let segments = Segments::from_lengths(&[2, 1], &device)?;
    let options = ScanOptions::dim(0).with_segments(&segments);
    let sums = scan(Tensor::<1>::ones([3], &device), ScanOp::Sum, options);
    assert_eq!(sums.into_data().to_vec::<f32>()?, [1.0, 2.0, 1.0]);
    Ok(())
}

#[test]
fn linear_recurrence_example() {
    let device = Device::flex();
    let gates = Tensor::<1>::from_floats([0.5, 0.5, 0.0], &device);
    let inputs = Tensor::<1>::from_floats([1.0, 1.0, 1.0], &device);
    let initial = Tensor::<1>::from_floats([4.0], &device);
    let states = linear_recurrence(gates, inputs, Some(initial), ScanOptions::dim(0));
    assert_eq!(states.into_data().to_vec::<f32>().unwrap(), [3.0, 2.5, 1.0]);
}

#[test]
fn gated_recurrence_example() {
    let device = burn::tensor::Device::flex();
    let inputs = Tensor::<1>::from_floats([4.0, 4.0], &device);
    let states = gated_recurrence(inputs.zeros_like(), inputs, None, ScanOptions::dim(0));
    assert_eq!(states.into_data().to_vec::<f32>().unwrap(), [2.0, 3.0]);
}
