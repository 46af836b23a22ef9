//! One step of `FusedAdamW`, as an op with no gradient.

use burn::optim::{AdamWConfig, AdamWState, AdaptiveMomentumState, Optimizer};
use burn_kindling::optim::FusedAdamWConfig;
use kindling_kernels::adamw::{self as kernels, Step};

use crate::Element;
use crate::prelude::*;

pub fn fused_adamw() -> Entry {
    let call = |shape, number| Case::from(AdamWStep::new(shape, number));
    let of_own_type = |moment: Operand| moment.of_type(Element::Own);
    let drawn = ((1..=20usize, sizes::width()), 2..=5usize);
    Entry {
        dtypes: &[DType::F32],
        typical: vec![call([50, 40], 3)],
        edges: vec![call([12, 20], 2).with("grad", Operand::transposed)],
        kernels: vec![
            call([37, 29], 1),
            // Old moments may have the weight's type, as those in a saved file do.
            call([50, 40], 3)
                .with("first", of_own_type)
                .with("second", of_own_type),
            call([50, 40], 3).on_gpu(),
        ],
        examples: vec![("FusedAdamW", call([160, 64], 3))],
        benchmarks: Box::new(move |scale| {
            vec![Main.of("8192x4096", call(scale.shape([8192, 4096]), 3))]
        }),
        ..Entry::new(drawn.prop_map(|(shape, number)| AdamWStep::new(shape.into(), number)))
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct AdamWStep {
    shape: [usize; 2],
    /// Which step this is, counted from 1. The first takes no moments.
    number: usize,
    rate: f64,
    weight_decay: f64,
    betas: [f64; 2],
    epsilon: f64,
}

impl AdamWStep {
    /// An f32 holds these settings exactly, and each has an effect far above the tolerance.
    fn new(shape: [usize; 2], number: usize) -> Self {
        Self {
            shape,
            number,
            rate: 0.125,
            weight_decay: 0.5,
            betas: [0.5, 0.75],
            epsilon: 0.25,
        }
    }

    fn moment(&self, name: &'static str) -> Operand {
        Operand::new(name, &self.shape)
            .of_type(Element::Accumulator)
            .frozen()
    }

    fn stepping(self, optimizer: impl Optimizer<State<2> = AdamWState<2>> + 'static) -> Function {
        Function::new(move |inputs| {
            let mut inputs = inputs.into_iter().map(AnyTensor::float::<2>);
            let [weight, grad] = unpack(inputs.by_ref().take(2).collect());
            let state = inputs
                .next()
                .zip(inputs.next())
                .map(|(first, second)| AdamWState {
                    momentum: AdaptiveMomentumState::new(self.number - 1, first, second),
                });
            let (weight, state) = optimizer.step::<2>(self.rate, weight, grad, state);
            let momentum = state.expect("AdamW has a state").momentum;
            [weight, momentum.moment_1, momentum.moment_2]
                .map(AnyTensor::from)
                .into()
        })
    }
}

impl Op for AdamWStep {
    fn inputs(&self) -> Vec<Operand> {
        let mut inputs =
            Vec::from(["x", "grad"].map(|name| Operand::new(name, &self.shape).frozen()));
        if self.number > 1 {
            let second = self.moment("second").sampled(f64::abs).ranging([0.0, 2.0]);
            inputs.extend([self.moment("first"), second]);
        }
        inputs
    }

    fn outputs(&self) -> Vec<Operand> {
        vec![
            Operand::new("y", &self.shape).frozen(),
            self.moment("new_first"),
            self.moment("new_second"),
        ]
    }

    fn function(&self, _: &Device) -> Function {
        let config = FusedAdamWConfig::new()
            .with_beta_1(self.betas[0] as f32)
            .with_beta_2(self.betas[1] as f32);
        let config = config
            .with_epsilon(self.epsilon as f32)
            .with_weight_decay(self.weight_decay as f32);
        self.stepping(config.build())
    }

    fn oracle(&self, inputs: &[Array], _: &[Array]) -> Outcome {
        let (weight, grad) = (&inputs[0].data, &inputs[1].data);
        let [first, second] = [0, 1].map(|order| {
            let (beta, old) = (self.betas[order], inputs.get(2 + order));
            Array::from_fn(&self.shape, |i| {
                let kept = old.map_or(0.0, |old| beta * old.data[i]);
                kept + (1.0 - beta) * grad[i].powi(1 + order as i32)
            })
        });
        let [first_bias, second_bias] = self.betas.map(|beta| 1.0 - beta.powi(self.number as i32));
        let stepped = Array::from_fn(&self.shape, |i| {
            let spread = (second.data[i] / second_bias).sqrt() + self.epsilon;
            weight[i]
                - self.rate * (self.weight_decay * weight[i] + first.data[i] / first_bias / spread)
        });
        Outcome::new([stepped, first, second], [])
    }

    /// Burn's AdamW, which is given a half weight and its gradient in f32, beside the f32 moments.
    fn baselines(&self, _: &Device, dtype: DType) -> Vec<Baseline> {
        let config = AdamWConfig::new()
            .with_beta_1(self.betas[0] as f32)
            .with_beta_2(self.betas[1] as f32);
        let config = config
            .with_epsilon(self.epsilon as f32)
            .with_weight_decay(self.weight_decay as f32);
        let step = self.stepping(config.build());
        let function = Function::new(move |inputs| {
            let mut outputs = step.apply(
                inputs
                    .into_iter()
                    .map(|input| input.cast(DType::F32))
                    .collect(),
            );
            let weight = outputs.remove(0).cast(dtype);
            outputs.insert(0, weight);
            outputs
        });
        vec![Baseline::new("AdamW", function)]
    }

    fn forward_kernels(&self, on: &KernelContext, mut inputs: Vec<TensorHandle>) -> Launched {
        let moments = inputs.split_off(2);
        let [weight, grad] = unpack(inputs);
        let Self {
            number,
            rate,
            weight_decay,
            betas,
            epsilon,
            ..
        } = *self;
        let step = Step {
            rate,
            weight_decay,
            betas,
            epsilon,
            number,
        };
        Ok(kernels::step(on, weight, &grad, [moments.first(), moments.get(1)], &step)?.into())
    }

    /// It reads the gradient, and reads and writes the weight and both f32 moments.
    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        let each = 3 * dtype.size() + 4 * size_of::<f32>();
        [self.shape[0] * self.shape[1] * each, 0].map(Cost::moving)
    }
}
