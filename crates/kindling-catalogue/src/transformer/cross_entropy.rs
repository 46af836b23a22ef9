use burn::tensor::activation::log_softmax;
use burn_kindling::{LossOptions, LossReduction};
use kindling_kernels::cross_entropy as kernels;

use super::{handle, integers, oracle};
use crate::Element;
use crate::prelude::*;

pub fn cross_entropy() -> Entry {
    let mean = LossOptions::new();
    let sum = mean.with_reduction(LossReduction::Sum);
    let each = mean.with_reduction(LossReduction::None);
    let call = |shape, options| Case::from(Loss::new(shape, options));
    let given = |targets: &[i32], classes, options| {
        let targets = targets.into();
        Case::from(Loss {
            classes,
            targets,
            options,
        })
    };
    // Some classes are ruled out, and the rows that do not count must hide their NaNs.
    let masked = |x: Operand| {
        x.with_specials(500).sampled(|logit| {
            if logit < -3.5 {
                f64::NEG_INFINITY
            } else {
                logit
            }
        })
    };
    let planes = [Variant(DType::F32, Layout::Dense, Force::OtherCollectives)];
    let drawn = (
        (
            0..=20usize,
            prop_oneof![3 => 5..=40usize, 1 => 41..=600usize],
        ),
        select(&[0.0, 0.25]),
        select(vec![mean, sum, each]),
    );
    Entry {
        draws: 2,
        typical: vec![call([9, 24], mean)],
        edges: vec![
            call([9, 24], sum.with_smoothing(0.25)),
            call([40, 24], each).with("x", masked),
            call([9, 24], each.with_smoothing(1.0))
                .with("x", Operand::transposed)
                .on_gpu(),
            call([5000, 5], mean).on_gpu(),
            given(&[-1, -100], 24, mean),
            given(&[0, 24, -1], 24, each),
            given(&[], 24, mean),
            given(&[], 24, each),
            given(&[-1, 0], 0, each).on_gpu(),
        ],
        kernels: vec![
            // Vectors straddle these rows.
            call([21, 37], each.with_smoothing(0.25)).quick_in(&[Variant::DENSE, Variant::PADDED]),
            call([3, 2503], mean).only_in(&planes),
            call([70, 3], sum).sharing_inputs().on_gpu(),
            call([3, 50_257], mean).on_gpu(),
        ],
        examples: vec![("cross_entropy", call([160, 64], mean))],
        conformance: vec![call([9, 11], sum.with_smoothing(0.1)), call([9, 11], each)],
        repeats: Box::new(move |rows| vec![call([rows, 24], mean)]),
        benchmarks: Box::new(move |scale| {
            // Every row counts, so that every logit is read.
            let counting = |shape| {
                let mut loss = Loss::new(scale.shape(shape), mean);
                loss.targets
                    .iter_mut()
                    .for_each(|target| *target = target.abs());
                loss
            };
            vec![
                Main.of("16384x32768", counting([16384, 32768])),
                Awkward.of("8192x50257", counting([8192, 50257])),
            ]
        }),
        ..Entry::new(drawn.prop_map(|(shape, smoothing, options)| {
            Loss::new(shape.into(), options.with_smoothing(smoothing))
        }))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Loss {
    pub classes: usize,
    pub targets: Vec<i32>,
    pub options: LossOptions,
}

impl Loss {
    /// The rows that are not ignored.
    pub fn counted(&self) -> usize {
        self.targets.iter().filter(|&&target| target >= 0).count()
    }

    /// Every fifth row does not count.
    pub fn new([rows, classes]: [usize; 2], options: LossOptions) -> Self {
        let target = |row: u32| match row % 5 {
            1 => -1,
            _ => ((sizes::scattered(row) >> 8) as usize % classes) as i32,
        };
        Self {
            classes,
            targets: (0..rows as u32).map(target).collect(),
            options,
        }
    }
}

impl Op for Loss {
    fn inputs(&self) -> Vec<Operand> {
        vec![Operand::new("x", &[self.targets.len(), self.classes])]
    }

    fn outputs(&self) -> Vec<Operand> {
        let len = self.options.output_len(self.targets.len());
        vec![Operand::new("y", &[len]).of_type(Element::Accumulator)]
    }

    fn function(&self, device: &Device) -> Function {
        let (targets, options) = (integers(&self.targets, device), self.options);
        Function::unary(move |logits| {
            burn_kindling::cross_entropy(logits, targets.clone(), options)
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let (loss, grad) =
            oracle::cross_entropy(&inputs[0], &self.targets, self.options, &incoming[0]);
        Outcome::new([loss], [grad])
    }

    /// Each is given what depends only on the targets.
    fn baselines(&self, device: &Device, _: DType) -> Vec<Baseline> {
        assert_eq!(
            self.options,
            LossOptions::new(),
            "the baselines take a plain mean"
        );
        let targets = integers(&self.targets, device).unsqueeze_dim::<2>(1);
        let (ignored, targets) = (targets.clone().lower_elem(0), targets.clamp_min(0));
        let counted = self.counted() as f64;
        let mean_of = |name, losses: fn(Tensor<2>, Tensor<2, burn::tensor::Int>) -> Tensor<2>| {
            let (ignored, targets) = (ignored.clone(), targets.clone());
            let function = Function::unary(move |logits| {
                let losses = losses(logits, targets.clone()).cast(DType::F32);
                losses.mask_fill(ignored.clone(), 0).sum() / counted
            });
            Baseline::new(name, function)
        };
        vec![
            mean_of("log_softmax and gather", |logits, targets| {
                -log_softmax(logits, 1).gather(1, targets)
            }),
            mean_of("logsumexp and gather", |logits, targets| {
                let largest = logits.clone().detach().max_dim(1);
                let sums = (logits.clone() - largest.clone()).exp().sum_dim(1);
                sums.log() + largest - logits.gather(1, targets)
            }),
        ]
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        let (loss, _) =
            kernels::forward(on, &inputs[0], &handle(on, &self.targets), &self.options)?;
        Ok(vec![loss])
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let ([logits], targets) = (unpack(inputs), handle(on, &self.targets));
        let (loss, kept) = kernels::forward(on, &logits, &targets, &self.options)?;
        Backward::found(vec![loss], move |[grad]| {
            Ok(vec![kernels::backward(
                on,
                logits.clone(),
                &targets,
                &kept,
                &grad,
                &self.options,
            )?])
        })
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        let logits = self.targets.len() * self.classes * dtype.size();
        [logits, 2 * logits].map(Cost::moving)
    }
}
