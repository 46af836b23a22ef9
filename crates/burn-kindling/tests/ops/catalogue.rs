//! Each op of the catalogue through its public function, and its stock baselines.

use burn::tensor::{DType, Device};
use kindling_catalogue::{
    AnyTensor, Case, Operand, Outcome, Scale, backward, each_rank, entry, for_each_op,
};

use crate::harness::*;

macro_rules! tests {
    ($family:ident::$op:ident) => {
        mod $op {
            #[test]
            fn agrees_in_every_type() {
                super::agrees_in_every_type(stringify!($op));
            }

            #[test]
            fn agrees_in_edge_cases() {
                super::agrees_in_edge_cases(stringify!($op));
            }

            #[test]
            fn has_baselines_that_agree() {
                super::has_baselines_that_agree(stringify!($op));
            }
        }
    };
}

for_each_op!(tests);

fn agrees_in_every_type(op: &str) {
    let entry = entry(op).unwrap();
    assert!(!entry.typical.is_empty(), "{op} has no typical case");
    entry
        .typical
        .iter()
        .for_each(|case| agree(case, entry.dtypes));
}

fn agrees_in_edge_cases(op: &str) {
    let edges = entry(op).unwrap().edges;
    assert!(!edges.is_empty(), "{op} has no edge case");
    edges.iter().for_each(|case| agree(case, &case.dtypes));
}

/// Checks `case` in inference, and under autodiff with and without checkpointing.
fn agree(case: &Case, dtypes: &[DType]) {
    let settings = in_tier(case.tier, settings(dtypes));
    if settings.is_empty() {
        return;
    }
    let (inputs, incoming) = case.data(Operand::sample, 0);
    let expected = case.op.oracle(&inputs, &incoming);
    for setting @ Setting { device, dtype } in &settings {
        let context = format!("{case:?}, {setting:?}");
        let outputs = apply(
            case,
            upload_all(&case.inputs, &inputs, *dtype, device),
            device,
        );
        assert_outputs(&case.outputs, outputs, &expected.outputs, *dtype, &context);
        if !incoming.is_empty() {
            let training = device.clone().autodiff();
            for device in [training.clone(), training.gradient_checkpointing()] {
                differentiate(
                    case,
                    [&inputs, &incoming],
                    &expected,
                    &Setting {
                        device,
                        dtype: *dtype,
                    },
                );
            }
        }
    }
}

fn differentiate(
    case: &Case,
    [inputs, incoming]: [&[Array]; 2],
    expected: &Outcome,
    setting: &Setting,
) {
    let (Setting { device, dtype }, context) = (setting, format!("{case:?}, {setting:?}"));
    let leaves = tracked(
        &case.inputs,
        upload_all(&case.inputs, inputs, *dtype, device),
    );
    // Checkpointing has to rebuild the op's inputs. The product with a tracked weight makes it
    // rebuild the op's outputs too, which are then that weight's gradient.
    let rebuilt = |(input, leaf): (&Operand, &AnyTensor)| match input.differentiable {
        true => each_rank!(leaf.clone(), |x| recomputable(x)),
        false => leaf.clone(),
    };
    let mut outputs = apply(
        case,
        case.inputs.iter().zip(&leaves).map(rebuilt).collect(),
        device,
    );
    let weights = tracked(
        &case.outputs,
        upload_all(&case.outputs, incoming, *dtype, device),
    );
    let grads = backward(&outputs, &weights);
    for (output, weight) in outputs.iter_mut().zip(&weights) {
        assert_eq!(output.dtype(), weight.dtype(), "{context}");
        *output = weight.grad(&grads).unwrap();
    }
    assert_outputs(&case.outputs, outputs, &expected.outputs, *dtype, &context);

    let context = format!("the gradients of {context}");
    for (number, input) in case
        .inputs
        .iter()
        .enumerate()
        .filter(|(_, input)| input.differentiable)
    {
        let found = leaves[number].grad(&grads).expect("a gradient");
        // Under Fusion this is the type that the op declared, which reading back does not check.
        assert_eq!(
            found.dtype(),
            input.dtype(*dtype),
            "`{}` in {context}",
            input.name
        );
        assert_agrees(
            input,
            &found.download(),
            &expected.grads[number],
            input.precision(*dtype),
            &context,
        );
    }
}

/// The public function, with its inputs and the gradients of its outputs stored as `case` says.
fn apply(case: &Case, inputs: Vec<AnyTensor>, device: &Device) -> Vec<AnyTensor> {
    let stored = |operands: &[Operand], tensors: Vec<AnyTensor>| {
        assert_eq!(operands.len(), tensors.len(), "{case:?}");
        operands
            .iter()
            .zip(tensors)
            .map(|(operand, tensor)| stored_as(operand, tensor))
            .collect()
    };
    stored(
        &case.outputs,
        case.op.function(device).apply(stored(&case.inputs, inputs)),
    )
}

fn upload_all(
    operands: &[Operand],
    arrays: &[Array],
    dtype: DType,
    device: &Device,
) -> Vec<AnyTensor> {
    let upload =
        |(operand, array): (&Operand, _)| AnyTensor::upload(array, operand.dtype(dtype), device);
    operands.iter().zip(arrays).map(upload).collect()
}

/// The benchmark compares only the baselines' values with ours, and needs a GPU for halves. This
/// checks their gradients too, on Flex, where nothing is tuned. They are given f32 throughout, so
/// that a version meant for halves is held to the same tolerance.
fn has_baselines_that_agree(op: &str) {
    let (entry, device) = (entry(op).unwrap(), Device::flex().autodiff());
    assert!(!entry.examples.is_empty(), "{op} has no example");
    let benchmarks = (entry.benchmarks)(Scale::Tiny)
        .into_iter()
        .map(|benchmark| benchmark.case);
    for case in entry
        .examples
        .into_iter()
        .map(|(_, case)| case)
        .chain(benchmarks)
    {
        let (inputs, incoming) = case.data(Operand::spread, 0);
        let expected = case.op.oracle(&inputs, &incoming);
        let mut baselines = case.op.baselines(&device, DType::F32);
        let mut for_halves = case.op.baselines(&device, DType::BF16);
        assert!(
            for_halves.iter().any(|baseline| baseline.trains),
            "{case:?}"
        );
        for_halves.retain(|half| baselines.iter().all(|full| full.name != half.name));
        baselines.extend(for_halves);

        for baseline in baselines {
            let tensors = baseline.arrange(upload_all(&case.inputs, &inputs, DType::F32, &device));
            let leaves = tracked(&case.inputs, tensors);
            let outputs = baseline.function.apply(leaves.clone());
            let check = |found: AnyTensor, expected: &Array| {
                let found = Array::new(&expected.shape, found.download().data);
                let context = format!("{} of {case:?}", baseline.name);
                assert_within(
                    &found,
                    expected,
                    0.0,
                    1e-5 * expected.largest_magnitude(),
                    &context,
                );
            };
            if !incoming.is_empty() {
                let grads = backward(
                    &outputs,
                    &upload_all(&case.outputs, &incoming, DType::F32, &device),
                );
                for (leaf, expected) in leaves.iter().zip(&expected.grads) {
                    check(leaf.grad(&grads).expect("a gradient"), expected);
                }
            }
            outputs
                .into_iter()
                .zip(&expected.outputs)
                .for_each(|(found, expected)| check(found, expected));
        }
    }
}
