//! A user's own operator. The one here composes the maps `h -> gate * h + x`, so its two parts are
//! a running product and a linear recurrence.

use burn_kindling::{CustomScanOp, ScanOp};
use kindling_kernels::scan::custom as kernels;

use super::oracle::{self, Traversal};
use super::{Sequences, baselines};
use crate::prelude::*;

pub fn scan_with() -> Entry {
    let call = |sequences| Case::from(Composition { sequences });
    let whole = move |shape: &[usize]| call(Sequences::along(shape, 1));
    let packed =
        move |shape: &[usize], way| call(Sequences::forced(shape, 1, None, way).segmented(40));
    Entry {
        typical: vec![packed(&[2, 14, 3], 0)],
        edges: vec![
            call(Sequences::new(
                &[4, 3, 4],
                Traversal::along(&[0, 2]).exclusive(),
            )),
            packed(&[2, 5000, 3], 3).on_gpu(),
        ],
        kernels: vec![
            packed(&[2, 600, 3], 1).mostly_on_gpu(),
            whole(&[1, 5000, 1]).on_gpu(),
            // Its runs are whole vectors, which are filled from either end.
            packed(&[2, 72, 1], 3).only_in(&[Variant::DENSE]),
        ],
        examples: vec![("scan_with", whole(&[80, 64, 1]))],
        conformance: vec![whole(&[2, 70, 5])],
        repeats: Box::new(move |rows| vec![packed(&[1, rows / 4, 3], 0)]),
        benchmarks: Box::new(move |scale| {
            let folded = |shape| call(Sequences::folded(scale, shape));
            vec![
                Extra.of("8x2048x4096, dim 2, two parts", folded([8 * 2048, 4096, 1])),
                Extra.of("8x4096x2048, dim 1, two parts", folded([8, 4096, 2048])),
            ]
        }),
        ..Entry::new(Sequences::drawn().prop_map(|sequences| Composition { sequences }))
    }
}

fn composition() -> CustomScanOp<2> {
    CustomScanOp::new([1.0, 0.0], |[a, b], [gate, x]| [gate * a, gate * b + x])
}

/// The kernels take the parts as one tensor, so the case does too. Its first dim is the parts.
#[derive(Debug, Serialize, Deserialize)]
struct Composition {
    #[serde(flatten)]
    sequences: Sequences,
}

impl Composition {
    fn stacked(&self, name: &'static str) -> Operand {
        Operand::new(name, &[&[2][..], &self.sequences.shape].concat())
    }

    /// The same scan of the stacked tensor.
    fn along_stack(&self) -> Sequences {
        let mut sequences = self.sequences.clone();
        sequences
            .traversal
            .dims
            .iter_mut()
            .for_each(|dim| *dim += 1);
        sequences
    }
}

/// Applies `function` to the parts of the one input, and stacks its results.
fn on_parts(
    function: impl Fn([Tensor<3>; 2]) -> [Tensor<3>; 2] + Send + Sync + 'static,
) -> Function {
    Function::unary(move |x: Tensor<4>| {
        // Burn cannot cut or join tensors with no elements, which a scan leaves as they are.
        if x.dims().contains(&0) {
            return x;
        }
        let parts = [0, 1].map(|part| x.clone().narrow(0, part, 1).squeeze_dim(0));
        Tensor::stack::<4>(function(parts).into(), 0)
    })
}

impl Op for Composition {
    fn inputs(&self) -> Vec<Operand> {
        vec![
            self.stacked("x")
                .sampled(|sample| sample / 4.0)
                .ranging([-1.0, 1.0]),
        ]
    }

    fn outputs(&self) -> Vec<Operand> {
        vec![self.stacked("y")]
    }

    fn function(&self, device: &Device) -> Function {
        let (op, options) = (composition(), self.sequences.traversal.options(device));
        on_parts(move |parts| burn_kindling::scan_with(parts, &op, options.clone()))
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let Sequences {
            shape, traversal, ..
        } = &self.sequences;
        let len = inputs[0].data.len() / 2;
        let [[gates, x], [of_products, of_states]] = [&inputs[0], &incoming[0]]
            .map(|both| [0, len].map(|first| Array::new(shape, &both.data[first..first + len])));
        let (products, through_products) =
            oracle::scan(&gates, ScanOp::Prod, traversal, &of_products);
        let zeros = Array::full(&traversal.initial_shape(shape), 0.0);
        let (states, [through_states, of_x, _]) =
            oracle::recurrence([&gates, &x, &zeros], traversal, &of_states);
        let of_gates = Array::from_fn(shape, |i| through_products.data[i] + through_states.data[i]);
        let stack =
            |parts: [Array; 2]| Array::new(&inputs[0].shape, parts.map(|part| part.data).concat());
        Outcome::new([stack([products, states])], [stack([of_gates, of_x])])
    }

    fn baselines(&self, _: &Device, _: DType) -> Vec<Baseline> {
        let both = on_parts(|[gates, x]| {
            [
                baselines::blocked(ScanOp::Prod, gates.clone()),
                baselines::recurrence(gates, x),
            ]
        });
        vec![Baseline::new(
            "blocked product and odd-even recursion",
            both,
        )]
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        let (sequences, segments) = (self.along_stack(), self.sequences.segments(on));
        let spec = &sequences.spec(&segments);
        Ok(vec![kernels::scan(
            on,
            &inputs[0],
            composition().formulas(),
            spec,
        )?])
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let (op, sequences, segments) = (
            composition(),
            self.along_stack(),
            self.sequences.segments(on),
        );
        Backward::found(vec![], move |[grad]| {
            let spec = &sequences.spec(&segments);
            Ok(vec![kernels::scan_backward(
                on,
                &inputs[0],
                &grad,
                op.formulas(),
                spec,
            )?])
        })
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        [4, 6].map(|tensors| self.sequences.moving(tensors, dtype))
    }
}
