use burn_kindling::BinaryOp::{self, *};
use burn_kindling::Condition;
use kindling_kernels::elementwise::Formula;

use super::oracle;
use crate::prelude::*;

pub fn pairwise() -> Entry {
    let call = |shapes, op| Pairwise::case(shapes, op, None);
    // Large enough for the largest cubes, the last of which are part empty both ways.
    let large = call([&[520, 536]; 2], Sub).with("other", |y| y.laid_out(|_| Layout::Transposed));
    let small = call([&[37, 1], &[1, 19]], Mul).with("other", |y| y.laid_out(|_| Layout::Dense));
    Entry {
        typical: vec![call([&[5, 1, 8], &[1, 3, 8]], Mul)],
        edges: vec![call([&[0, 3], &[1, 3]], Mul)],
        kernels: vec![
            small.on_gpu(),
            // Each input ends within a vector, for which it would be bound twice.
            call([&[7, 9]; 2], Mul)
                .sharing_inputs()
                .only_in(&[Variant::LEAST]),
            // Only the incoming gradient is transposed.
            call([&[20, 36]; 2], Mul)
                .with("x", |x| x.laid_out(|_| Layout::Dense))
                .with("other", |y| y.laid_out(|_| Layout::Dense))
                .only_in(&[Variant(DType::F32, Layout::Transposed, Force::Nothing)]),
            large.only_in(&[
                Variant::DENSE,
                Variant(DType::F16, Layout::Dense, Force::Nothing),
                Variant(DType::F32, Layout::Padded, Force::SmallCubes),
            ]),
        ],
        examples: vec![("pairwise", call([&[160, 64]; 2], SquaredDiff))],
        conformance: shared_with_pytorch(),
        repeats: Box::new(|rows| {
            let transposed = Pairwise::case([&[rows, 40]; 2], SquaredDiff, None)
                .with("other", Operand::transposed);
            vec![
                Pairwise::case([&[rows, 1], &[1, 40]], Mul, None),
                transposed,
            ]
        }),
        benchmarks: Box::new(|scale| {
            let shape = scale.shape([16384, 4096]);
            let case = Pairwise::case([&shape; 2], SquaredDiff, None);
            vec![Awkward.of(
                "(x - y)^2, y transposed",
                case.with("other", Operand::transposed),
            )]
        }),
        ..Entry::new(drawn(Just(None)))
    }
}

pub fn pairwise_scalar() -> Entry {
    let capped = |shapes, layout| {
        Pairwise::case(shapes, SquaredDiff, Some((Min, 3.0))).with("other", |y| y.laid_out(layout))
    };
    fn scaled_sum(shapes: [&[usize]; 2]) -> Case {
        Pairwise::case(shapes, Add, Some((Mul, 1.5)))
    }
    Entry {
        typical: vec![Pairwise::case(
            [&[5, 1, 8], &[1, 3, 8]],
            Mul,
            Some((Max, -1.0)),
        )],
        edges: vec![scaled_sum([&[0, 3], &[1, 3]])],
        kernels: vec![
            capped([&[40, 2, 72]; 2], |_| Layout::Transposed),
            capped([&[37, 1], &[1, 19]], |_| Layout::Dense).mostly_on_gpu(),
            capped([&[50, 12], &[1, 1]], |_| Layout::Dense).mostly_on_gpu(),
        ],
        examples: vec![("pairwise_scalar", scaled_sum([&[160, 64]; 2]))],
        conformance: vec![Pairwise::case([&[9, 8], &[1, 8]], Sub, Some((Max, 0.0)))],
        benchmarks: Box::new(|scale| {
            let shape = scale.shape([16384, 4096]);
            let transposed = scaled_sum([&shape; 2]).with("other", Operand::transposed);
            vec![
                Main.of("(x + y) * s, 16384x4096", scaled_sum([&shape; 2])),
                Awkward.of("(x + y) * s, y transposed", transposed),
                Awkward.of(
                    "(x + y) * s, y a broadcast row",
                    scaled_sum([&shape, &[1, shape[1]]]),
                ),
            ]
        }),
        ..Entry::new(drawn(
            select(DEFINED_EVERYWHERE).prop_map(|then| Some((then, 0.5))),
        ))
    }
}

/// Ops that every device has in every type. The tests of the table of ops cover the rest, which
/// share their kernels.
#[rustfmt::skip]
const DEFINED_EVERYWHERE: &[BinaryOp] = &[
    Add, Sub, Mul, ReverseSub, Max, Min, AbsMax, AbsMin, Copy, SquaredDiff, Lt, LeakyRelu, Clip,
    Axpy { alpha: -1.5 }, SetIf(Condition::Gt(1.0)),
];

fn drawn(then: impl Strategy<Value = Option<(BinaryOp, f64)>>) -> impl Strategy<Value = Pairwise> {
    let broadcast = [[proptest::bool::weighted(0.3); 3]; 2];
    (sizes::shape(), broadcast, select(DEFINED_EVERYWHERE), then).prop_map(
        |(sizes, marks, op, then)| {
            let narrowed = |marks: [bool; 3]| {
                (0..3)
                    .map(|dim| if marks[dim] { 1 } else { sizes[dim] })
                    .collect()
            };
            let [shape, other] = marks.map(narrowed);
            Pairwise {
                shape,
                other,
                op,
                then,
            }
        },
    )
}

fn shared_with_pytorch() -> Vec<Case> {
    #[rustfmt::skip]
    let smooth = [
        Add, Sub, Mul, Div, Atan2, ReverseSub, ReverseDiv, ReverseMod, Max, Min, Copy, SquaredDiff,
        FloorDiv, TruncDiv, FloorMod, FMod, Axpy { alpha: 0.75 }, LeakyRelu, Elu,
        LogPoisson { full: false }, SetIf(Condition::Gt(0.5)), ReplaceIf(Condition::AbsLt(1.0)),
    ];
    let of_positives = [Pow, ReversePow, Clip, LogPoisson { full: true }];
    let predicates = [Eq, Ne, Lt, Le, Gt, Ge, And, Or, Xor, Close { epsilon: 1.0 }];

    let call = |op| Pairwise::case([&[9, 8], &[1, 8]], op, None);
    let positive = |operand: Operand| operand.ranging([0.0, 2.0]);
    let mut cases = Vec::from(smooth.map(call));
    cases.extend(of_positives.map(|op| call(op).with("x", positive).with("other", positive)));
    cases.extend(predicates.map(|op| call(op).tying()));
    cases
}

#[derive(Debug, Serialize, Deserialize)]
struct Pairwise {
    shape: Vec<usize>,
    /// The second operand's shape.
    #[serde(default)]
    other: Vec<usize>,
    op: BinaryOp,
    /// The second stage, and its scalar.
    then: Option<(BinaryOp, f64)>,
}

impl Pairwise {
    fn case(shapes: [&[usize]; 2], op: BinaryOp, then: Option<(BinaryOp, f64)>) -> Case {
        let [shape, other] = shapes.map(Vec::from);
        Self {
            shape,
            other,
            op,
            then,
        }
        .into()
    }

    fn formula(&self) -> Formula {
        let mut formula = Formula::new(self.op);
        formula.then = self.then;
        formula
    }
}

impl Op for Pairwise {
    fn inputs(&self) -> Vec<Operand> {
        vec![
            Operand::new("x", &self.shape),
            Operand::new("other", &self.other),
        ]
    }

    fn outputs(&self) -> Vec<Operand> {
        let size = |(&a, &b): (&usize, &usize)| if a == 1 { b } else { a };
        vec![Operand::new(
            "y",
            &Vec::from_iter(self.shape.iter().zip(&self.other).map(size)),
        )]
    }

    fn function(&self, _: &Device) -> Function {
        let Self { op, then, .. } = *self;
        Function::of(move |inputs| {
            each_rank!(inputs.any(), |x| match then {
                Some((then, scalar)) =>
                    burn_kindling::pairwise_scalar(x, inputs.float(), op, then, scalar),
                None => burn_kindling::pairwise(x, inputs.float(), op),
            })
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let zero = Array::full(&vec![1; self.shape.len()], 0.0);
        let (value, grads) = oracle::formula(
            [&inputs[0], &inputs[1], &zero],
            self.op,
            self.then,
            &incoming[0],
        );
        Outcome::new([value], grads)
    }

    fn baselines(&self, _: &Device, _: DType) -> Vec<Baseline> {
        let Self { op, then, .. } = *self;
        let obvious = Function::of(move |inputs| {
            let (x, y) = (inputs.float::<2>(), inputs.float());
            match (op, then) {
                (SquaredDiff, None) => (x - y).square(),
                (Add, Some((Mul, scalar))) => (x + y) * scalar,
                other => panic!("there is no baseline of {other:?}"),
            }
        });
        vec![Baseline::new("obvious", obvious)]
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        super::forward_kernels(on, self.formula(), inputs)
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        super::backward_kernels(on, self.formula(), inputs)
    }

    /// For a full-sized `x`. In a sum, a full-sized `other` shares its gradient with `x`.
    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        let [full, other] = [&self.shape, &self.other].map(|shape| shape.iter().product::<usize>());
        let [reads_x, reads_other] = self.formula().backward_reads([true; 2]).map(usize::from);
        let of_other = if self.op == Add { other % full } else { other };
        [other, reads_x * full + reads_other * other + of_other]
            .map(|more| Cost::moving((2 * full + more) * dtype.size()))
    }
}
