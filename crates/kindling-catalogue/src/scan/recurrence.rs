//! The linear recurrence, with its gates given or as logits.

use burn::tensor::activation::sigmoid;
use kindling_kernels::scan::{self as kernels, Gating, KeptRecurrence};
use serde_json::json;

use super::oracle::{self, Traversal};
use super::{LOOK_BACK, RUNNING_PREFIX, Sequences, baselines};
use crate::prelude::*;
use crate::tolerance;

pub fn linear_recurrence() -> Entry {
    let call = |sequences, initial| Recurrence::case(false, sequences, initial);
    // In f32, the states that the gates' gradient reads are not rounded again.
    let both = |sequences: Sequences| {
        let from_initial =
            call(sequences.clone(), true).with("gates", |gates| gates.allowing(tolerance::usual));
        [from_initial, call(sequences, false).tracking("x")]
    };
    let [forwards, backwards, others @ ..] =
        packed_ways().map(|way| both(Sequences::new(&[2, 36, 4], way)));
    let edges = [
        forwards,
        backwards,
        both(Sequences::new(&[4, 3, 5], Traversal::along(&[0, 2]))),
        both(Sequences::along(&[2, 0], 1)),
    ];
    let ending = |sequences, initial| Recurrence::with_state(false, sequences, initial);
    let [_, exclusive_backwards, ..] = packed_ways();
    let others = others.into_iter().flatten().map(Case::on_gpu).chain([
        ending(Sequences::new(&[2, 36, 4], exclusive_backwards), true),
        ending(Sequences::new(&[4, 3, 5], Traversal::along(&[0, 2])), false).on_gpu(),
    ]);

    let mut kernels = vec![
        call(Sequences::forced(&[3, 4800], 1, RUNNING_PREFIX, 0), true).mostly_on_gpu(),
        call(
            Sequences::forced(&[300, 12], 0, LOOK_BACK, 3).segmented(9),
            true,
        ),
    ];
    let long_rows = || Sequences::forced(&[3, 701], 1, LOOK_BACK, 1).segmented(90);
    kernels.extend([
        ending(long_rows(), true).on_gpu(),
        ending(long_rows(), true).only_in(&[LEAST_LIMITS]),
    ]);
    kernels.extend(Sequences::regimes().map(|(sequences, variant)| {
        let initial = sequences.shape[0] % 2 == 1;
        // Those with an initial state run every part of the kernels that the others do.
        let case = call(sequences, initial).only_in(&variant);
        if initial { case } else { case.on_gpu() }
    }));
    kernels.extend(wide_steps(false).into_iter().map(Case::on_gpu));
    Entry {
        edges: edges.into_iter().flatten().chain(others).collect(),
        kernels,
        repeats: Box::new(move |rows| {
            let segments = Traversal::along(&[0]).in_segments(&sizes::skewed(rows));
            let case = call(Sequences::new(&[rows, 16], segments), true);
            vec![case.with("gates", |gates| gates.ranging([0.97, 0.99]))]
        }),
        benchmarks: Box::new(move |scale| {
            let folded = |shape| {
                call(Sequences::folded(scale, shape), false)
                    .with("gates", |gates| gates.ranging([0.0, 1.0]))
            };
            vec![
                Main.of("8x2048x4096, dim 2", folded([8 * 2048, 4096, 1])),
                Awkward.of("8x4096x2048, dim 1", folded([8, 4096, 2048])),
            ]
        }),
        ..entry("linear_recurrence", false)
    }
}

pub fn gated_recurrence() -> Entry {
    let call = |sequences, initial| Recurrence::case(true, sequences, initial);
    let saturating = |shape: &[usize], way| {
        let case = call(Sequences::new(shape, way), true).with("logits", |logits| {
            let logits = logits.sampled(|logit| {
                if logit.abs() > 3.9 {
                    200.0 * logit.signum()
                } else {
                    logit
                }
            });
            logits.allowing(tolerance::usual)
        });
        case.in_types(&[DType::F32, DType::F64])
    };
    let [forwards, _, _, backwards] = packed_ways();

    let padded_bf16 = Variant(DType::BF16, Layout::Padded, Force::Nothing);
    let across_tiles = Sequences::forced(&[2, 700, 24], 1, LOOK_BACK, 0);
    let mut kernels = vec![
        call(across_tiles.clone(), false).mostly_on_gpu(),
        call(across_tiles.clone(), false).only_in(&[padded_bf16]),
        call(
            Sequences::forced(&[2, 300, 24], 1, RUNNING_PREFIX, 0),
            false,
        )
        .only_in(&[Variant::DENSE]),
        Recurrence::with_state(true, across_tiles.segmented(90), true).only_in(&[LEAST_LIMITS]),
    ];
    kernels.extend(wide_steps(true));
    Entry {
        edges: vec![
            saturating(&[2, 36, 4], forwards),
            saturating(&[4, 36, 1], backwards).on_gpu(),
        ],
        kernels,
        repeats: Box::new(move |rows| {
            let long = Sequences::along(&[2, rows / 2, 32], 1);
            vec![
                call(long, false),
                call(Sequences::along(&[rows / 100, 2048], 0), false),
            ]
        }),
        benchmarks: Box::new(move |scale| {
            vec![Awkward.of(
                "8x4096x512, dim 1",
                call(Sequences::folded(scale, [8, 4096, 512]), false),
            )]
        }),
        ..entry("gated_recurrence", true)
    }
}

/// On a GPU, steps of 8 KiB are cut into narrow tiles. At 590 steps these cases take several, and
/// leave the last part-filled. At 40 they only show that such widths work anywhere.
fn wide_steps(gated: bool) -> Vec<Case> {
    let mut cases = Vec::new();
    for variant @ Variant(dtype, ..) in [
        Variant::DENSE,
        Variant(DType::BF16, Layout::Dense, Force::Nothing),
        Variant(DType::F64, Layout::Padded, Force::Nothing),
    ] {
        let lanes = (8 << 10) / dtype.size() + 6;
        let wide = |steps| {
            let whole = Sequences::along(&[2, steps, lanes / 2], 1);
            let packed = Sequences::forced(&[steps, lanes], 0, None, 3).segmented(9);
            [(whole, false), (packed, true)].map(|(sequences, initial)| {
                Recurrence::case(gated, sequences, initial).only_in(&[variant])
            })
        };
        cases.extend(wide(590).map(Case::on_gpu));
        if dtype == DType::F32 {
            cases.extend(wide(40));
        }
    }
    cases
}

/// With every tensor, a backward pass has more buffers than this variant may bind.
const LEAST_LIMITS: Variant = Variant(DType::F32, Layout::Dense, Force::LeastLimits);

fn packed_ways() -> [Traversal; 4] {
    Traversal::along(&[1])
        .in_segments(&[5, 0, 1, 30])
        .every_way()
}

fn entry(name: &'static str, gated: bool) -> Entry {
    let call =
        |shape: &[usize], initial| Recurrence::case(gated, Sequences::along(shape, 1), initial);
    let [forwards, ..] = packed_ways();
    let drawn = (Sequences::drawn(), any::<[bool; 2]>());
    Entry {
        typical: vec![Recurrence::case(
            gated,
            Sequences::new(&[2, 36, 4], forwards),
            true,
        )],
        examples: vec![(name, call(&[160, 64, 1], false))],
        conformance: vec![
            call(&[2, 70, 5], true),
            Recurrence::with_state(gated, Sequences::along(&[2, 9, 5], 1), true),
        ],
        implied: json!({ "gated": gated }),
        ..Entry::new(
            drawn.prop_map(move |(sequences, [initial, finals])| Recurrence {
                gated,
                initial,
                // Fusion would merge the tests' ops on an empty result with those on the other, and
                // skip both.
                finals: finals && !sequences.shape.contains(&0),
                sequences,
            }),
        )
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Recurrence {
    gated: bool,
    initial: bool,
    /// Whether the final states are returned too.
    #[serde(default)]
    finals: bool,
    #[serde(flatten)]
    sequences: Sequences,
}

impl Recurrence {
    fn case(gated: bool, sequences: Sequences, initial: bool) -> Case {
        Self {
            gated,
            initial,
            finals: false,
            sequences,
        }
        .into()
    }

    fn with_state(gated: bool, sequences: Sequences, initial: bool) -> Case {
        Self {
            gated,
            initial,
            finals: true,
            sequences,
        }
        .into()
    }

    fn gating(&self) -> Gating {
        if self.gated {
            Gating::Logits
        } else {
            Gating::Given
        }
    }

    fn initial_shape(&self) -> Vec<usize> {
        self.sequences
            .traversal
            .initial_shape(&self.sequences.shape)
    }
}

impl Op for Recurrence {
    fn inputs(&self) -> Vec<Operand> {
        let shape = &self.sequences.shape;
        let gates = if self.gated {
            Operand::new("logits", shape).allowing(tolerance::cancelling)
        } else {
            let gates = Operand::new("gates", shape).sampled(|sample| sample / 4.0);
            gates
                .ranging([-1.0, 1.0])
                .allowing(tolerance::rounded_twice)
        };
        let initial = self
            .initial
            .then(|| Operand::new("initial", &self.initial_shape()));
        [gates, Operand::new("x", shape)]
            .into_iter()
            .chain(initial)
            .collect()
    }

    fn outputs(&self) -> Vec<Operand> {
        let finals = self
            .finals
            .then(|| Operand::new("finals", &self.initial_shape()));
        [Operand::new("y", &self.sequences.shape)]
            .into_iter()
            .chain(finals)
            .collect()
    }

    fn function(&self, device: &Device) -> Function {
        let (gated, options) = (self.gated, self.sequences.traversal.options(device));
        if self.finals {
            return Function::of_many(move |inputs| {
                let gates = inputs.any();
                with_rank!(gates.rank(), D => {
                    let recur = match gated {
                        true => burn_kindling::gated_recurrence_with_state::<D>,
                        false => burn_kindling::linear_recurrence_with_state::<D>,
                    };
                    let (y, finals) = recur(gates.float(), inputs.float(), inputs.optional(), options.clone());
                    vec![y.into(), finals.into()]
                })
            });
        }
        Function::of(move |inputs| {
            each_rank!(inputs.any(), |gates| {
                let recur = match gated {
                    true => burn_kindling::gated_recurrence,
                    false => burn_kindling::linear_recurrence,
                };
                recur(gates, inputs.float(), inputs.optional(), options.clone())
            })
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let recur = if self.gated {
            oracle::gated_recurrence
        } else {
            oracle::recurrence
        };
        let zeros = Array::full(&self.initial_shape(), 0.0);
        let tensors = [&inputs[0], &inputs[1], inputs.get(2).unwrap_or(&zeros)];
        if let [grad, of_finals] = incoming {
            let traversal = &self.sequences.traversal;
            let (outputs, grads) = oracle::with_state(recur, tensors, traversal, [grad, of_finals]);
            return Outcome::new(outputs, grads);
        }
        let (states, grads) = recur(tensors, &self.sequences.traversal, &incoming[0]);
        Outcome::new([states], grads)
    }

    fn baselines(&self, _: &Device, _: DType) -> Vec<Baseline> {
        let gated = self.gated;
        let odd_even = Function::of(move |inputs| {
            let (gates, x) = (inputs.float(), inputs.float());
            if !gated {
                return baselines::recurrence(gates, x);
            }
            let replaced = sigmoid(gates);
            baselines::recurrence(1.0 - replaced.clone(), replaced * x)
        });
        vec![Baseline::new("odd-even recursion", odd_even)]
    }

    fn forward_kernels(&self, on: &KernelContext, mut inputs: Vec<TensorHandle>) -> Launched {
        let recur = if self.gated {
            kernels::gated_recurrence
        } else {
            kernels::linear_recurrence
        };
        let (x, segments) = (inputs.remove(1), self.sequences.segments(on));
        if self.finals {
            let (gates, spec) = ((&inputs[0], self.gating()), &self.sequences.spec(&segments));
            return kernels::recurrence_with_state(on, gates, x, inputs.get(1), spec)
                .map(Vec::from);
        }
        Ok(vec![recur(
            on,
            &inputs[0],
            x,
            inputs.get(1),
            &self.sequences.spec(&segments),
        )?])
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let outputs = self.forward_kernels(on, inputs.clone())?;
        let (states, segments) = (outputs[0].clone(), self.sequences.segments(on));
        let launch = move |grad, of_finals: Option<&TensorHandle>| -> Launched {
            let kept = KeptRecurrence {
                gates: &inputs[0],
                gating: self.gating(),
                states: Some(&states),
                inputs: self.gated.then_some(&inputs[1]),
                initial: inputs.get(2),
            };
            let spec = &self.sequences.spec(&segments);
            let grads = kernels::recurrence_backward(on, kept, grad, of_finals, spec)?;
            Ok([grads.gates, Some(grads.inputs), grads.initial]
                .into_iter()
                .flatten()
                .collect())
        };
        if self.finals {
            Backward::found(outputs, move |[grad, of_finals]| {
                launch(grad, Some(&of_finals))
            })
        } else {
            Backward::found(outputs, move |[grad]| launch(grad, None))
        }
    }

    /// The gated backward pass also reads the states, which do not count as they could be made again.
    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        [3, 5].map(|tensors| self.sequences.moving(tensors, dtype))
    }
}
