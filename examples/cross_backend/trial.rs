//! Checking and timing two versions of an op on one device.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use burn::tensor::{Device, Tensor};
use burn_kindling::{is_accelerated, kernel_launches};
use kindling_catalogue::Array;

use super::arrays::{download, error, upload};

const TIMED_PASSES: usize = 7;

/// An op's `N` inputs, and what the reference makes of them.
pub struct Trial<const N: usize> {
    pub inputs: [Array; N],
    pub value: Array,
    /// The gradient of `value` that gives `input_grads`.
    pub grad: Array,
    pub input_grads: [Array; N],
}

pub struct Comparison {
    pub kindling: Measurement,
    pub stock: Measurement,
}

pub struct Measurement {
    pub value_error: f64,
    /// The worst of the inputs'.
    pub gradient_error: f64,
    /// The median pass, until the device has finished it.
    pub time: Duration,
}

impl Measurement {
    pub fn is_within(&self, tolerance: f64) -> bool {
        self.value_error <= tolerance && self.gradient_error <= tolerance
    }
}

impl<const N: usize> Trial<N> {
    pub fn compare<const D: usize, const R: usize>(
        &self,
        device: &Device,
        kindling: impl Fn([Tensor<D>; N]) -> Tensor<R>,
        stock: impl Fn([Tensor<D>; N]) -> Tensor<R>,
    ) -> Result<Comparison> {
        let launches_before = kernel_launches();
        let kindling = self.measure(device, &kindling)?;
        ensure!(
            kernel_launches() > launches_before || !is_accelerated(device),
            "no Kindling kernel ran"
        );
        let stock = self.measure(device, &stock)?;
        Ok(Comparison { kindling, stock })
    }

    fn measure<const D: usize, const R: usize>(
        &self,
        device: &Device,
        op: &dyn Fn([Tensor<D>; N]) -> Tensor<R>,
    ) -> Result<Measurement> {
        let device = device.clone().autodiff();
        let inputs = self.inputs.each_ref().map(|input| upload(input, &device));
        let grad: Tensor<R> = upload(&self.grad, &device);
        let pass = || -> Result<_> {
            let leaves = inputs.clone().map(Tensor::require_grad);
            let value = op(leaves.clone());
            // Backward starts from ones, so the product hands `grad` to the op with no reduction.
            let grads = (value.clone() * grad.clone()).backward();
            let input_grads = leaves.map(|leaf| leaf.grad(&grads));
            device.sync()?;
            Ok((value, input_grads))
        };

        // The first pass also compiles and tunes the kernels.
        let (value, input_grads) = pass()?;
        let mut gradient_error: f64 = 0.0;
        for (actual, expected) in input_grads.into_iter().zip(&self.input_grads) {
            let actual = download(actual.context("an input got no gradient")?);
            gradient_error = gradient_error.max(error(&actual, expected));
        }
        Ok(Measurement {
            value_error: error(&download(value), &self.value),
            gradient_error,
            time: median_time(pass)?,
        })
    }
}

fn median_time<T>(pass: impl Fn() -> Result<T>) -> Result<Duration> {
    let mut times = [Duration::ZERO; TIMED_PASSES];
    for time in &mut times {
        let start = Instant::now();
        pass()?;
        *time = start.elapsed();
    }
    times.sort_unstable();
    Ok(times[TIMED_PASSES / 2])
}
