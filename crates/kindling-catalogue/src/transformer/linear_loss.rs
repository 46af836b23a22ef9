//! The fused loss. Every logit of the test data is exact, in the half types and in TF32 too.

use burn_kindling::{LossOptions, LossReduction};
use kindling_kernels::linear_cross_entropy::{self as kernels, LossInputs};

use super::cross_entropy::Loss;
use super::{handle, integers};
use crate::linear::oracle::{matmul, matmul_backward};
use crate::prelude::*;
use crate::tolerance;

pub fn linear_cross_entropy() -> Entry {
    let mean = LossOptions::new();
    let sum = mean.with_reduction(LossReduction::Sum);
    let each = mean.with_reduction(LossReduction::None);
    let new = |[rows, width, classes]: [usize; 3], options| LinearLoss {
        width,
        in_small_chunks: false,
        loss: Loss::new([rows, classes], options),
    };
    let call = move |sizes, options| Case::from(new(sizes, options));
    let chunked = |sizes, options| {
        Case::from(LinearLoss {
            in_small_chunks: true,
            ..new(sizes, options)
        })
    };
    let given = |targets: &[i32], [width, classes]: [usize; 2], options| {
        let mut op = new([0, width, classes], options);
        op.loss.targets = targets.into();
        Case::from(op)
    };
    let drawn = (
        (0..=40usize, 0..=40usize, 1..=70usize),
        select(&[0.0, 0.25]),
        select(vec![mean, sum, each]),
    );
    Entry {
        multiplies: true,
        typical: vec![call(USUAL, mean)],
        edges: vec![
            call(USUAL, each),
            call(USUAL, sum.with_smoothing(0.25)).on_gpu(),
            call(USUAL, mean).with("weight", Operand::transposed),
            call(USUAL, mean).tracking("x"),
            call(USUAL, mean).mixed().in_types(&[DType::F16]),
            (call(USUAL, each).mixed().in_types(&[DType::BF16]).on_gpu())
                .with("weight", |weight| {
                    weight.allowing(|_, expected| cancelling_terms(DType::BF16, expected))
                }),
            given(&[-1, -100], [16, 24], mean),
            given(&[], [16, 24], mean),
            given(&[], [16, 24], each),
            given(&[3, -1], [0, 24], sum),
            given(&[-1, -1], [16, 0], each).on_gpu(),
        ],
        kernels: vec![
            chunked([150, 13, 37], each.with_smoothing(0.25)).on_gpu(),
            chunked([300, 24, 520], mean).on_gpu(),
            chunked([270, 16, 24], each).only_in(&[Variant::DENSE]),
        ],
        examples: vec![("linear_cross_entropy", call([160, 16, 24], mean))],
        conformance: vec![
            call([9, 5, 11], sum.with_smoothing(0.1)),
            call([9, 5, 11], each),
        ],
        repeats: Box::new(move |rows| vec![call([rows, 16, 24], mean)]),
        benchmarks: Box::new(move |scale| {
            let mut op = new(scale.shape([16384, 1024, 32768]), mean);
            // Every row counts, so that every logit is read.
            (op.loss.targets.iter_mut()).for_each(|target| *target = target.abs());
            let case = Case::from(op).with("weight", |weight| weight.ranging([-0.1, 0.1]));
            vec![Extra.of("16384x1024x32768", case)]
        }),
        ..Entry::new(drawn.prop_map(move |(sizes, smoothing, options)| {
            new(sizes.into(), options.with_smoothing(smoothing))
        }))
    }
}

/// Rows, width and classes.
const USUAL: [usize; 3] = [9, 16, 24];

/// A gradient sums terms that were rounded to `dtype` and may cancel, and is then rounded twice.
fn cancelling_terms(dtype: DType, expected: &Array) -> (f64, f64) {
    let (relative, _) = tolerance::rounded_twice(tolerance::as_factor(dtype), expected);
    (relative, relative * expected.largest_magnitude())
}

/// Each stock version of `loss`, on logits that it stores.
fn after_matmul(loss: &Loss, device: &Device, dtype: DType) -> Vec<Baseline> {
    let of_logits = |version: Baseline| {
        let name = format!("matmul, {}", version.name);
        let function = Function::new(move |inputs| {
            let [x, weight] = unpack(inputs).map(AnyTensor::float::<2>);
            version.function.apply(vec![x.matmul(weight).into()])
        });
        Baseline::new(&name, function).storing(loss.targets.len() * loss.classes)
    };
    Vec::from_iter(loss.baselines(device, dtype).into_iter().map(of_logits))
}

/// Joins a version for each half of the rows, with that half's share of the mean.
fn in_halves(halves: [(Baseline, f64); 2], lengths: [usize; 2]) -> Baseline {
    let [_, (larger, _)] = &halves;
    let (name, logits) = (format!("{}, in halves", larger.name), larger.largest_tensor);
    let function = Function::of(move |inputs| {
        let (x, weight) = (inputs.float::<2>(), inputs.float::<2>());
        let rows = x.split_with_sizes(lengths.into(), 0);
        let [first, second] = [0, 1].map(|half| {
            let (version, share) = &halves[half];
            let inputs = [&rows[half], &weight].map(|input| input.clone().into());
            let [mean] = unpack(version.function.apply(inputs.into()));
            mean.float::<1>() * *share
        });
        first + second
    });
    Baseline::new(&name, function).storing(logits)
}

#[derive(Debug, Serialize, Deserialize)]
struct LinearLoss {
    width: usize,
    /// Whether the kernels take the fewest rows at a time that they can.
    #[serde(default)]
    in_small_chunks: bool,
    #[serde(flatten)]
    loss: Loss,
}

impl LinearLoss {
    /// `tensors` are `x`, the weight and the targets.
    fn kernel_inputs<'a>(&self, tensors: &'a [TensorHandle]) -> LossInputs<'a> {
        LossInputs {
            x: &tensors[0],
            weight: &tensors[1],
            targets: &tensors[2],
            options: self.loss.options,
            chunk_bytes: if self.in_small_chunks {
                0
            } else {
                kernels::CHUNK_BYTES
            },
        }
    }
}

impl Op for LinearLoss {
    fn inputs(&self) -> Vec<Operand> {
        let x = Operand::new("x", &[self.loss.targets.len(), self.width]);
        let weight = Operand::new("weight", &[self.width, self.loss.classes]).parameter();
        let weight = weight.laid_out(|layout| match layout {
            Layout::RepeatedColumns => Layout::Dense,
            other => other,
        });
        let inputs = [
            x.sampled(|sample| (sample / 3.0).round()),
            weight.sampled(|sample| sample.round() / 8.0),
        ];
        inputs.map(|input| input.allowing(cancelling_terms)).into()
    }

    fn outputs(&self) -> Vec<Operand> {
        self.loss.outputs()
    }

    fn function(&self, device: &Device) -> Function {
        let (targets, options) = (integers(&self.loss.targets, device), self.loss.options);
        Function::of(move |inputs| {
            let (x, weight) = (inputs.float(), inputs.float());
            burn_kindling::linear_cross_entropy(x, weight, targets.clone(), options)
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let (x, weight) = (&inputs[0], &inputs[1]);
        let Outcome { outputs, grads } = self.loss.oracle(&[matmul(x, weight)], incoming);
        Outcome::new(outputs, matmul_backward(x, weight, &grads[0]))
    }

    fn baselines(&self, device: &Device, dtype: DType) -> Vec<Baseline> {
        let mut versions = after_matmul(&self.loss, device, dtype);
        let (first, second) = self.loss.targets.split_at(self.loss.targets.len() / 2);
        let [of_first, of_second] = [first, second].map(|targets| {
            let half = Loss {
                targets: targets.into(),
                ..self.loss
            };
            let share = half.counted() as f64 / self.loss.counted() as f64;
            let versions = after_matmul(&half, device, dtype).into_iter();
            versions.map(move |version| (version, share))
        });
        let lengths = [first.len(), second.len()];
        versions.extend(
            of_first
                .zip(of_second)
                .map(|halves| in_halves(halves.into(), lengths)),
        );
        versions
    }

    fn forward_kernels(&self, on: &KernelContext, mut inputs: Vec<TensorHandle>) -> Launched {
        inputs.push(handle(on, &self.loss.targets));
        Ok(vec![kernels::forward(on, &self.kernel_inputs(&inputs))?])
    }

    /// For a mean or a sum, training does this work in its forward pass.
    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        mut inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        inputs.push(handle(on, &self.loss.targets));
        Backward::found(vec![], move |[grad]| {
            let inputs = self.kernel_inputs(&inputs);
            if inputs.options.reduction() == LossReduction::None {
                let grads = kernels::backward(on, &inputs, &grad, [true; 2])?;
                return Ok(grads.into_iter().flatten().collect());
            }
            let found = kernels::forward_with_grads(on, &inputs, [true; 2])?;
            let unscaled = found
                .grads
                .into_iter()
                .flatten()
                .zip([inputs.x, inputs.weight]);
            unscaled
                .map(|(sums, input)| {
                    kernels::scaled(on, sums, &[&found.factor, &grad], input.dtype)
                })
                .collect()
        })
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        let (rows, classes) = (self.loss.targets.len(), self.loss.classes);
        [1, 2].map(|times| Cost {
            bytes: times * (rows + classes) * self.width * dtype.size(),
            flops: times * 2 * rows * self.width * classes,
        })
    }

    /// Classes that are all alike make the gradient of `x` cancel to nothing.
    fn is_ill_conditioned(&self, repeating: &[bool]) -> bool {
        repeating[1]
    }
}
