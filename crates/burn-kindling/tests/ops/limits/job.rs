//! One of the catalogue's cases on the device, ready to be run many times.

use burn::tensor::{DType, Tensor};
use kindling_catalogue::{AnyTensor, Case, Entry, Function, Operand, backward};

use crate::harness::*;

/// The rows of a job on a software device.
pub const FEW_ROWS: usize = 1200;

/// The cases of `entry` that must repeat bit for bit. `rows` must be a multiple of 8.
pub fn cases_of(entry: &Entry, rows: usize) -> Vec<Case> {
    let cases = (entry.repeats)(rows);
    if cases.is_empty() {
        entry
            .examples
            .iter()
            .map(|(_, case)| case.clone())
            .collect()
    } else {
        cases
    }
}

#[derive(Clone)]
pub struct Job {
    pub name: String,
    operands: Vec<Operand>,
    function: Function,
    inputs: Vec<AnyTensor>,
    incoming: Vec<AnyTensor>,
}

impl Job {
    pub fn new(case: &Case, seed: u64) -> Self {
        let device = device().autodiff();
        // Uploaded flat, since Burn pads the rows of what it allocates on CUDA.
        let upload = |(operand, array): (&Operand, Array)| {
            let flat = AnyTensor::upload(&vector(&array.data), operand.dtype(DType::F32), &device);
            stored_as(operand, flat.reshape(&array.shape))
        };
        let (inputs, incoming) = case.data(Operand::spread, seed);
        Self {
            name: format!("{case:?}"),
            operands: case.inputs.clone(),
            function: case.op.function(&device),
            inputs: case.inputs.iter().zip(inputs).map(upload).collect(),
            incoming: case.outputs.iter().zip(incoming).map(upload).collect(),
        }
    }

    /// The float outputs, then the gradient of each input, all flat.
    pub fn run(&self) -> Vec<Tensor<1>> {
        let leaves = tracked(&self.operands, self.inputs.clone());
        let mut results = self.function.apply(leaves.clone());
        if !self.incoming.is_empty() {
            let grads = backward(&results, &self.incoming);
            let tracked = self
                .operands
                .iter()
                .zip(leaves)
                .filter(|(input, _)| input.differentiable);
            results.extend(tracked.map(|(_, leaf)| leaf.grad(&grads).unwrap()));
        }
        let flat = |result: AnyTensor| {
            let len = result.shape().iter().product();
            result.reshape(&[len]).float::<1>().inner()
        };
        results
            .into_iter()
            .filter(|result| result.dtype().is_float())
            .map(flat)
            .collect()
    }
}

/// The bits of a result, which must be finite and not all zero, so that comparing them says something.
pub fn bits(tensor: Tensor<1>, name: &str) -> Vec<u32> {
    let values = tensor.into_data().try_to_vec::<f32>().unwrap();
    assert!(values.iter().all(|value| value.is_finite()), "{name}");
    assert!(values.iter().any(|&value| value != 0.0), "{name}");
    values.into_iter().map(f32::to_bits).collect()
}
