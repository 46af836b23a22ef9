//! The kernels of each op in the catalogue.

use burn::backend::cubecl::elem_type_to_dtype;
use burn::tensor::DType;
use kindling_catalogue::{Case, KernelContext, Operand, Variant, entry, for_each_op};
use kindling_kernels::TensorHandle;

use super::fixture::{Fixture, Force, Layout, in_every_variant};
use crate::harness::*;

macro_rules! tests {
    ($family:ident::$op:ident) => {
        in_every_variant!($op);

        fn $op(fixture: &Fixture) {
            agree_in(fixture, stringify!($op));
        }
    };
}

for_each_op!(tests);

/// Checks the op's cases in this standard variant. A case that names variants of its own goes with
/// the first standard variant of each one's type.
fn agree_in(fixture: &Fixture, op: &str) {
    let cases = entry(op).unwrap().kernels;
    assert!(
        cases.iter().any(|case| case.variants.is_none()),
        "{op} has no case for every variant"
    );
    let Fixture {
        dtype,
        layout,
        force,
        ..
    } = *fixture;
    let is_first = dtype != DType::F32 || (layout, force) == (Layout::Dense, Force::Nothing);
    for case in &cases {
        let variants = match &case.variants {
            None => vec![Variant(dtype, layout, force)],
            Some(own) => own
                .iter()
                .copied()
                .filter(|own| is_first && own.0 == dtype)
                .collect(),
        };
        for variant @ Variant(dtype, layout, force) in variants {
            if runs(case.tier_in(variant), &device())
                && let Some(fixture) = Fixture::new(dtype, layout, force)
            {
                agree(&fixture, case);
            }
        }
    }
}

fn agree(fixture: &Fixture, case: &Case) {
    let on = KernelContext {
        launcher: fixture.launcher(),
        client: &fixture.client,
        device: device(),
    };
    let upload = |operands: &[Operand], arrays: Vec<Array>| -> (Vec<_>, Vec<_>) {
        let upload = |(operand, array): (&Operand, Array)| {
            let (dtype, layout) = (
                operand.dtype(fixture.dtype),
                (operand.layout)(fixture.layout),
            );
            Fixture {
                dtype,
                layout,
                ..fixture.clone()
            }
            .input(&array)
        };
        operands.iter().zip(arrays).map(upload).unzip()
    };
    let check = |what: &str, operands: &[Operand], found: &[TensorHandle], expected: &[Array]| {
        assert!(found.len() <= operands.len(), "{what} of {case:?}");
        for (number, (operand, found)) in operands.iter().zip(found).enumerate() {
            let dtype = match operand.has_precision_of_case {
                true => fixture.dtype,
                false => elem_type_to_dtype(found.dtype),
            };
            let context = format!("{what} of {case:?}, {fixture:?}");
            assert_agrees(
                operand,
                &fixture.read(found),
                &expected[number],
                dtype,
                &context,
            );
        }
    };

    let (inputs, incoming) = case.data(Operand::sample, 0);
    let ((inputs, held), (incoming, held_incoming)) = (
        upload(&case.inputs, inputs),
        upload(&case.outputs, incoming),
    );
    let expected = case.op.oracle(&held, &held_incoming);
    // Unless they are shared, the tensors are given away and overwritten wherever the kernels can.
    let _shared = case
        .shares_inputs
        .then(|| (inputs.clone(), incoming.clone()));

    let backward = case.op.backward_kernels(&on, inputs.clone()).unwrap();
    assert_eq!(backward.is_none(), incoming.is_empty(), "{case:?}");
    if let Some(backward) = backward {
        check(
            "training",
            &case.outputs,
            &backward.outputs,
            &expected.outputs,
        );
        let grads = backward.launch(incoming).unwrap();
        let wanted = case.inputs.iter().filter(|input| input.differentiable);
        assert_eq!(grads.len(), wanted.count(), "gradients of {case:?}");
        check("the gradients", &case.inputs, &grads, &expected.grads);
    }
    let outputs = case.op.forward_kernels(&on, inputs).unwrap();
    assert!(!outputs.is_empty(), "{case:?}");
    check("inference", &case.outputs, &outputs, &expected.outputs);
}
