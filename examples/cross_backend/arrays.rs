//! Host arrays: making them, moving them to a device and back, and comparing them.

use burn::tensor::{Device, Int, Tensor, TensorData};
use kindling_catalogue::Array;

/// Evenly spaced values in -2..2, shuffled. No two tie, so every maximum has one right gradient;
/// and f32 holds them exactly, so a device and the reference start from the same numbers.
pub fn random(shape: &[usize], seed: u64) -> Array {
    let count: usize = shape.iter().product();
    let value = |step: usize| f64::from(4.0 * step as f32 / count as f32 - 2.0);
    let mut values: Vec<f64> = (0..count).map(value).collect();
    fastrand::Rng::with_seed(seed).shuffle(&mut values);
    Array::new(shape, values)
}

/// The gradient that arrives at an op's result. Its seed is no input's.
pub fn incoming_gradient(shape: &[usize]) -> Array {
    random(shape, u64::MAX)
}

pub fn upload<const D: usize>(array: &Array, device: &Device) -> Tensor<D> {
    let values: Vec<f32> = array.data.iter().map(|&value| value as f32).collect();
    Tensor::from_data(TensorData::new(values, array.shape.clone()), device)
}

pub fn upload_indices(indices: impl Iterator<Item = usize>, device: &Device) -> Tensor<1, Int> {
    let indices: Vec<i32> = indices.map(|index| index as i32).collect();
    Tensor::from_data(indices.as_slice(), device)
}

pub fn download<const D: usize>(tensor: Tensor<D>) -> Array {
    let shape = tensor.dims();
    Array::new(&shape, Vec::from_iter(tensor.into_data().iter::<f64>()))
}

/// The largest difference, as a share of the largest expected magnitude. A NaN or a wrong shape
/// gives infinity.
pub fn error(actual: &Array, expected: &Array) -> f64 {
    if actual.shape != expected.shape || actual.data.iter().any(|value| value.is_nan()) {
        return f64::INFINITY;
    }
    let differences = actual.data.iter().zip(&expected.data).map(|(a, e)| a - e);
    largest_magnitude(differences) / largest_magnitude(expected.data.iter().copied())
}

fn largest_magnitude(values: impl Iterator<Item = f64>) -> f64 {
    values.map(f64::abs).fold(0.0, f64::max)
}

/// Lets one comparison cover maxima or minima and their indices: an index that is off by one
/// moves the sum far beyond the tolerance.
pub fn values_plus_indices((values, indices): (Array, Array)) -> Array {
    Array::from_fn(&values.shape, |i| values.data[i] + indices.data[i])
}
