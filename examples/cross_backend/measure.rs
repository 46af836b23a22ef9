//! Checking and timing two versions of an op on one device.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use burn::tensor::{DType, Device};
use burn_kindling::{is_accelerated, kernel_launches};
use kindling_catalogue::{AnyTensor, Array, Case, Function, Operand, Outcome, backward};

const TIMED_PASSES: usize = 7;

pub struct Comparison {
    pub kindling: Measurement,
    pub stock: Measurement,
}

pub struct Measurement {
    /// The worst of the outputs'.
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

/// Runs `case` in Kindling, and in the first of its stock versions.
pub fn compare(case: &Case, device: &Device) -> Result<Comparison> {
    // No two values tie, so every maximum has one right gradient. An f32 holds them exactly, so the
    // device and the reference start from the same numbers.
    let (inputs, incoming) = case.data(Operand::spread, 0);
    let expected = case.op.oracle(&inputs, &incoming);
    let device = device.clone().autodiff();
    let upload = |(operand, array): (&Operand, _)| {
        AnyTensor::upload(array, operand.dtype(DType::F32), &device)
    };
    let inputs: Vec<_> = case.inputs.iter().zip(&inputs).map(upload).collect();
    let incoming: Vec<_> = case.outputs.iter().zip(&incoming).map(upload).collect();
    let measure = |function, inputs| measure(case, function, inputs, &incoming, &expected, &device);

    // A stock version may give its results in another shape, so the errors compare only sizes.
    let outputs = case.op.function(&device).apply(inputs.clone());
    for (output, expected) in outputs.into_iter().zip(&expected.outputs) {
        let (found, needed) = (output.download().shape, &expected.shape);
        ensure!(
            found == *needed,
            "a result has shape {found:?}, not {needed:?}"
        );
    }

    let launches_before = kernel_launches();
    let kindling = measure(case.op.function(&device), inputs.clone())?;
    ensure!(
        kernel_launches() > launches_before || !is_accelerated(&device),
        "no Kindling kernel ran"
    );
    let baseline = case.op.baselines(&device, DType::F32).remove(0);
    let stock = measure(baseline.function.clone(), baseline.arrange(inputs))?;
    Ok(Comparison { kindling, stock })
}

fn measure(
    case: &Case,
    function: Function,
    inputs: Vec<AnyTensor>,
    incoming: &[AnyTensor],
    expected: &Outcome,
    device: &Device,
) -> Result<Measurement> {
    let tracked = case
        .inputs
        .iter()
        .filter(|input| input.differentiable)
        .count();
    let pass = || -> Result<_> {
        let mut leaves = inputs.clone();
        for leaf in &mut leaves[..tracked] {
            *leaf = leaf.clone().tracked();
        }
        let outputs = function.apply(leaves.clone());
        let mut input_grads = Vec::new();
        if tracked > 0 {
            let grads = backward(&outputs, incoming);
            for leaf in &leaves[..tracked] {
                input_grads.push(leaf.grad(&grads).context("an input got no gradient")?);
            }
        }
        device.sync()?;
        Ok((outputs, input_grads))
    };

    // The first pass also compiles and tunes the kernels.
    let (outputs, input_grads) = pass()?;
    Ok(Measurement {
        value_error: worst_error(outputs, &expected.outputs),
        gradient_error: worst_error(input_grads, &expected.grads),
        time: median_time(pass)?,
    })
}

/// The largest difference, as a share of the largest expected magnitude in the same tensor. A NaN
/// or a wrong size gives infinity.
fn worst_error(actual: Vec<AnyTensor>, expected: &[Array]) -> f64 {
    let error = |(actual, expected): (Array, &Array)| {
        if actual.data.len() != expected.data.len()
            || actual.data.iter().any(|value| value.is_nan())
        {
            return f64::INFINITY;
        }
        let differences = actual
            .data
            .iter()
            .zip(&expected.data)
            .map(|(a, e)| (a - e).abs());
        differences.fold(0.0, f64::max) / expected.largest_magnitude()
    };
    actual
        .into_iter()
        .map(AnyTensor::download)
        .zip(expected)
        .map(error)
        .fold(0.0, f64::max)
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
