//! SSD and the gated delta rule. SSD's `x`, `c` and `b` stand as the values, queries and keys.

mod baseline;
mod cases;
mod oracle;

use burn_kindling::{DeltaInput, SsdInput};
use kindling_kernels::recurrent as kernels;

pub(crate) use self::cases::{gated_delta_rule, ssd};
use super::{in_full_precision, next_if, only_present};
use crate::prelude::*;
use crate::tolerance;

/// The rows of a chunk in the published algorithms, and in the baseline.
const CHUNK: usize = 64;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(tag = "rule", rename_all = "snake_case")]
enum Rule {
    Ssd {
        skip: bool,
        delta_bias: bool,
        softplus: bool,
    },
    Delta {
        scale: Option<f64>,
        l2_norm: bool,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Chunked {
    #[serde(flatten)]
    rule: Rule,
    initial: bool,
    heads: usize,
    groups: usize,
    key_dim: usize,
    value_dim: usize,
    lengths: Vec<usize>,
}

/// On its way to a result, a term is a factor of up to three matrix products, and is rounded to
/// `dtype` for each. Such errors are absolute, and remain where the terms cancel.
fn rounded_factors(dtype: DType, expected: &Array) -> (f64, f64) {
    const TYPICAL_TERM: f64 = 1.0;
    tolerance::of_terms(TYPICAL_TERM, dtype, expected)
}

impl Chunked {
    fn corrects(&self) -> bool {
        matches!(self.rule, Rule::Delta { .. })
    }

    fn rows(&self) -> usize {
        self.lengths.iter().sum()
    }

    fn kernel_rule(&self) -> kernels::Rule {
        match self.rule {
            Rule::Ssd { softplus, .. } => kernels::Rule::Ssd { softplus },
            Rule::Delta { l2_norm, .. } => kernels::Rule::Delta {
                scale: self.scale(),
                l2_norm,
            },
        }
    }

    /// What the queries are multiplied by.
    fn scale(&self) -> f64 {
        match self.rule {
            Rule::Ssd { .. } => 1.0,
            Rule::Delta { scale, .. } => scale.unwrap_or((self.key_dim as f64).sqrt().recip()),
        }
    }

    fn state_shape(&self) -> [usize; 4] {
        match self.corrects() {
            true => [self.lengths.len(), self.heads, self.key_dim, self.value_dim],
            false => [self.lengths.len(), self.heads, self.value_dim, self.key_dim],
        }
    }

    /// Which of the eight inputs the call has.
    fn present(&self) -> [bool; 8] {
        let (skip, delta_bias) = match self.rule {
            Rule::Ssd {
                skip, delta_bias, ..
            } => (skip, delta_bias),
            Rule::Delta { .. } => (false, false),
        };
        [true, true, true, true, true, skip, delta_bias, self.initial]
    }

    /// The values, the queries, the keys, the two gates, the skip, the bias and the initial states.
    /// Their samples keep the state bounded, and let it last from one chunk to the next.
    fn every_input(&self) -> [Operand; 8] {
        let (rows, heads) = (self.rows(), self.heads);
        let [q, k, v, first, second] = self.kernel_rule().names();
        let v = Operand::new(v, &[rows, heads, self.value_dim]).sampled(|sample| sample / 4.0);
        let [q, k] = [q, k].map(|name| {
            let lines = Operand::new(name, &[rows, self.groups, self.key_dim]);
            match self.rule {
                Rule::Delta { l2_norm: false, .. } => {
                    lines.sampled(|sample| sample / 16.0).ranging([-0.25, 0.25])
                }
                _ => lines.sampled(|sample| sample / 4.0).ranging([-1.0, 1.0]),
            }
        });
        let time = |operand: Operand| match self.rule {
            Rule::Ssd { softplus: true, .. } => operand
                .sampled(|sample| sample / 2.0 - 1.0)
                .ranging([-3.0, 1.0]),
            _ => operand
                .sampled(|sample| sample.abs() / 8.0)
                .ranging([0.0, 0.5]),
        };
        let decaying = |operand: Operand| {
            operand
                .sampled(|sample| -sample.abs() / 32.0)
                .ranging([-0.2, 0.0])
        };
        let (first, second) = match self.corrects() {
            true => {
                let beta =
                    in_full_precision(second, &[rows, heads]).sampled(|sample| sample.abs() / 4.0);
                (
                    decaying(in_full_precision(first, &[rows, heads])),
                    beta.ranging([0.0, 1.0]),
                )
            }
            false => (
                time(Operand::new(first, &[rows, heads])),
                decaying(in_full_precision(second, &[heads])),
            ),
        };
        let skip = in_full_precision("skip", &[heads]);
        let bias = time(in_full_precision("delta_bias", &[heads]));
        let initial =
            in_full_precision("initial", &self.state_shape()).sampled(|sample| sample / 4.0);
        [v, q, k, first, second, skip, bias, initial].map(with_rounded_factors)
    }

    fn described<'a>(&self, inputs: &'a [TensorHandle]) -> kernels::Chunked<'a> {
        let [v, q, k, first, second] = std::array::from_fn(|number| &inputs[number]);
        let mut scan = kernels::Chunked::new(self.kernel_rule(), [q, k, v], [first, second]);
        let given = &mut inputs.iter();
        [.., scan.skip, scan.delta_bias, scan.initial] =
            self.present().map(|present| next_if(given, present));
        scan
    }
}

fn with_rounded_factors(operand: Operand) -> Operand {
    operand.allowing(rounded_factors).with_precision_of_case()
}

impl Op for Chunked {
    fn inputs(&self) -> Vec<Operand> {
        only_present(self.present(), self.every_input())
    }

    fn outputs(&self) -> Vec<Operand> {
        let y = Operand::new("y", &[self.rows(), self.heads, self.value_dim]);
        let finals = in_full_precision("finals", &self.state_shape());
        [y, finals].map(with_rounded_factors).into()
    }

    fn function(&self, device: &Device) -> Function {
        let segments = burn_kindling::Segments::from_lengths(&self.lengths, device);
        let (segments, rule) = (
            segments.expect("the lengths are within the limit"),
            self.rule,
        );
        Function::of_many(move |inputs| {
            let [v, q, k] = [(); 3].map(|()| inputs.float());
            let (y, finals) = match rule {
                Rule::Ssd {
                    skip,
                    delta_bias,
                    softplus,
                } => {
                    let mut input = SsdInput::new(v, inputs.float(), inputs.float(), k, q);
                    if skip {
                        input = input.with_skip(inputs.float());
                    }
                    if delta_bias {
                        input = input.with_delta_bias(inputs.float());
                    }
                    if let Some(initial) = inputs.optional() {
                        input = input.with_initial(initial);
                    }
                    burn_kindling::ssd(input.with_softplus(softplus), &segments)
                }
                Rule::Delta { scale, l2_norm } => {
                    let mut input = DeltaInput::new(q, k, v, inputs.float(), inputs.float());
                    if let Some(scale) = scale {
                        input = input.with_scale(scale);
                    }
                    if let Some(initial) = inputs.optional() {
                        input = input.with_initial(initial);
                    }
                    burn_kindling::gated_delta_rule(input.with_l2_norm(l2_norm), &segments)
                }
            };
            vec![y.into(), finals.into()]
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let zeros = self
            .every_input()
            .map(|input| Array::full(&input.shape, 0.0));
        let (given, present) = (&mut inputs.iter(), self.present());
        let all = std::array::from_fn(|i| next_if(given, present[i]).unwrap_or(&zeros[i]));
        let (outputs, grads) = oracle::chunked(self, all, [&incoming[0], &incoming[1]]);
        Outcome::new(outputs, only_present(self.present(), grads))
    }

    fn baselines(&self, device: &Device, _: DType) -> Vec<Baseline> {
        vec![match self.initial {
            true => Baseline::new("one step", baseline::one_step(self.clone())),
            false => Baseline::new("padded chunks", baseline::in_chunks(self.clone(), device)),
        }]
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        let segments = on.segments(&self.lengths);
        kernels::chunked_scan(on, self.described(&inputs), &segments).map(Vec::from)
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let segments = on.segments(&self.lengths);
        Backward::found(vec![], move |[grad, of_finals]| {
            let scan = self.described(&inputs);
            let of = kernels::chunked_scan_backward(on, scan, &segments, &grad, Some(&of_finals))?;
            let optional = [of.skip, of.delta_bias, of.initial].into_iter().flatten();
            Ok([of.v, of.q, of.k]
                .into_iter()
                .chain(of.gates)
                .chain(optional)
                .collect())
        })
    }

    /// The backward pass reads every input and the incoming gradients, and writes as much as it
    /// read of the inputs. A row writes to the state and reads it, and under the delta rule recalls
    /// from it too. Each of those has two gradients.
    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        let [inputs, outputs] =
            [self.inputs(), self.outputs()].map(|all| Operand::bytes(&all, dtype));
        let products = if self.corrects() { 3 } else { 2 };
        let flops = 2 * products * self.rows() * self.heads * self.key_dim * self.value_dim;
        [1, 2].map(|times| Cost {
            bytes: times * inputs + outputs,
            flops: times * flops,
        })
    }
}
