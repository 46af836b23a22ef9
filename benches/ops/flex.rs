//! One case on Flex, where no kernel runs and each call has finished when it returns.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use burn::tensor::Device;
use kindling_catalogue::{AnyTensor, Cost, Function, Operand, backward};

use super::report::{Figures, Pass};
use super::{Job, data, heap};

/// Times `forward`, and `train` if the op has gradients. Each figure takes about `budget`.
pub fn run(job: &Job, device: &Device, budget: Duration) -> Vec<Pass> {
    let case = &job.benchmark.case;
    let random = |operand: &Operand| data::random(operand, operand.storage, job.dtype, device);
    let inputs = Vec::from_iter(case.inputs.iter().map(random));
    let incoming = Vec::from_iter(case.differentiable_outputs().map(random));
    let bytes = |operand: &Operand| {
        operand.shape.iter().product::<usize>() * operand.dtype(job.dtype).size()
    };
    // Peak memory is judged against this, in either pass.
    let cost = Cost {
        bytes: case.inputs.iter().chain(&case.outputs).map(bytes).sum(),
        flops: 0,
    };
    let (ours, mut baselines) = (
        case.op.function(device),
        case.op.baselines(device, job.dtype),
    );

    let mut time = |name, trains: bool| {
        let call = |function: &Function, inputs: &[AnyTensor]| {
            if trains {
                let leaves = data::leaves(inputs, &case.inputs);
                backward(&function.apply(leaves.clone()), &incoming);
            } else {
                function.apply(inputs.to_vec());
            }
        };
        let mut pass = Pass::new(name, cost, measure(budget, || call(&ours, &inputs)));
        baselines.retain(|baseline| baseline.trains || !trains);
        for baseline in &baselines {
            let inputs = baseline.arrange(inputs.clone());
            let attempt = || measure(budget, || call(&baseline.function, &inputs));
            let Ok(figures) = catch_unwind(AssertUnwindSafe(attempt)) else {
                pass.failed.push(baseline.name.clone());
                continue;
            };
            if pass
                .stock
                .values()
                .all(|&other| figures.microseconds < other)
            {
                pass.fastest_stock = Some(figures);
            }
            pass.stock
                .insert(baseline.name.clone(), figures.microseconds);
        }
        pass
    };
    let mut passes = vec![time("forward", false)];
    if !incoming.is_empty() {
        passes.push(time("train", true));
    }
    passes
}

/// The peak of a first call, and the median time of those after it.
fn measure(budget: Duration, call: impl Fn()) -> Figures {
    let peak_bytes = heap::peak_bytes(&call);
    let (began, mut times) = (Instant::now(), Vec::new());
    while times.is_empty() || began.elapsed() < budget {
        let start = Instant::now();
        call();
        times.push(start.elapsed());
    }
    times.sort_unstable();
    Figures {
        microseconds: times[times.len() / 2].as_secs_f64() * 1e6,
        peak_bytes,
        clock_mhz: None,
    }
}
