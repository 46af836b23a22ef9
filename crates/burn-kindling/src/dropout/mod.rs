//! Dropout whose seed is on the device.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::Tensor;

use crate::check::runs_kernels_for;
use backend::DropoutOps;

/// Sets each element of `x` to 0 with this `probability`, and divides the others by
/// `1 - probability`.
///
/// It always applies; [`nn::FusedDropout`](crate::nn::FusedDropout) applies it only in training.
/// The kernel stores no mask, and works it out again in the backward pass. Unlike Burn's dropout,
/// it draws a new mask at each replay of a [`TrainingStep`](crate::TrainingStep).
///
/// # Panics
///
/// Panics unless `probability` is at least 0 and below 1.
///
/// # Examples
///
/// ```
/// # let device = burn::tensor::Device::flex();
/// let x = burn::tensor::Tensor::<1>::full([100], 3.0, &device);
/// let dropped = burn_kindling::dropout(x, 0.25).into_data();
/// assert!(dropped.iter::<f32>().all(|value| value == 0.0 || value == 4.0));
/// ```
#[track_caller]
pub fn dropout<const D: usize>(x: Tensor<D>, probability: f64) -> Tensor<D> {
    named_dropout("dropout", x, probability)
}

#[track_caller]
pub(crate) fn named_dropout<const D: usize>(op: &str, x: Tensor<D>, probability: f64) -> Tensor<D> {
    check_probability(op, "probability", probability);
    let accelerated = runs_kernels_for(op, &x, &x.dims());
    if probability == 0.0 || x.shape().num_elements() == 0 {
        x
    } else if accelerated {
        let seed = crate::random::seed(&x.device()).into_dispatch();
        Tensor::from_dispatch(Dispatch::kindling_dropout(
            x.into_dispatch(),
            seed,
            probability,
        ))
    } else {
        stock::dropout(op, x, probability)
    }
}

#[track_caller]
pub(crate) fn check_probability(op: &str, setting: &str, probability: f64) {
    assert!(
        (0.0..1.0).contains(&probability),
        "{op}: `{setting}` must be at least 0 and below 1, not {probability}"
    );
}
