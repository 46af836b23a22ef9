//! The RMS norm and the layer norm, of a tensor or of a sum.

use burn::tensor::module;
use kindling_kernels::norm::plain::{self as kernels, PlainNorm};
use serde_json::json;

use super::oracle::{self, EPSILON};
use crate::op::Arguments;
use crate::prelude::*;

pub fn rms_norm() -> Entry {
    let call = |shape: &[usize], residual| Case::from(Norm::new(false, shape, residual));
    let planes = [Variant(DType::F32, Layout::Dense, Force::OtherCollectives)];
    let least = [Variant::LEAST];
    Entry {
        typical: vec![call(&[3, 5, 24], true), call(&[3, 5, 24], false).on_gpu()],
        edges: vec![
            call(&[3, 5, 24], true).mixed(),
            call(&[5, 24], false).tracking("x"),
            call(&[5, 24], false).tracking("weight").on_gpu(),
            call(&[5, 24], true).tracking("residual").on_gpu(),
            call(&[5, 24], true).transposed().on_gpu(),
            call(&[0, 24], true),
            call(&[3, 0], false),
        ],
        kernels: vec![
            varied(call(&[70, 37], true)).mostly_on_gpu(),
            // A row that spans several planes, and rows that fill a cube or pass the registers.
            call(&[9, 576], false).only_in(&planes),
            call(&[9, 576], false)
                .only_in(&[Variant(DType::F32, Layout::Dense, Force::VaryingPlanes)])
                .on_gpu(),
            call(&[3, 8192], true).only_in(&least).on_gpu(),
            varied(call(&[9, 2048], true)).on_gpu(),
            varied(call(&[2, 20_002], false)).mostly_on_gpu(),
        ],
        ..entry(false, ["rms_norm", "add_rms_norm"])
    }
}

pub fn layer_norm() -> Entry {
    let new = |shape: &[usize], residual| Norm::new(true, shape, residual);
    let call = |shape: &[usize], residual| Case::from(new(shape, residual));
    let direct = |shape: &[usize], residual| varied(call(shape, residual));
    let unbiased = Norm {
        bias: false,
        ..new(&[5, 24], false)
    };
    Entry {
        typical: vec![
            call(&[3, 5, 24], false).on_gpu(),
            call(&[3, 5, 24], true).on_gpu(),
        ],
        edges: vec![
            call(&[3, 5, 24], false).mixed(),
            call(&[5, 24], false).tracking("bias").on_gpu(),
            Case::from(unbiased).on_gpu(),
            call(&[0, 24], false),
        ],
        kernels: vec![
            direct(&[70, 40], true).mostly_on_gpu(),
            direct(&[9, 768], false).on_gpu(),
            direct(&[2, 20_002], true).mostly_on_gpu(),
        ],
        ..entry(true, ["layer_norm", "add_layer_norm"])
    }
}

/// Keeps rows from being one value repeated, whose gradient would be all cancellation.
fn varied(case: Case) -> Case {
    let unrepeated = |operand: Operand| {
        operand.laid_out(|layout| match layout {
            Layout::RepeatedColumns => Layout::Gapped,
            other => other,
        })
    };
    case.with("x", unrepeated).with("y", unrepeated)
}

/// What the two entries share. `names` are their functions, without a residual and with one.
fn entry(centres: bool, [name, name_of_sum]: [&'static str; 2]) -> Entry {
    let call = move |shape: [usize; 2], residual| Case::from(Norm::new(centres, &shape, residual));
    // A narrower row can have next to no variance, which magnifies rounding past any tolerance.
    let width = prop_oneof![8..=40usize, (2..=40usize).prop_map(|vectors| 4 * vectors)];
    let drawn = (1..=3usize, 0..=12usize, width, any::<[bool; 2]>());
    Entry {
        draws: 2,
        examples: vec![
            (name, call([160, 64], false)),
            (name_of_sum, call([160, 64], true)),
        ],
        repeats: Box::new(move |rows| vec![call([rows, 24], true)]),
        benchmarks: Box::new(move |scale| {
            vec![
                Main.of("32768x2048", call(scale.shape([32768, 2048]), false)),
                Main.of("262144x576", call(scale.shape([262_144, 576]), false)),
                Main.of(
                    "32768x2048, residual",
                    call(scale.shape([32768, 2048]), true),
                ),
            ]
        }),
        implied: json!({"centres": centres}),
        ..Entry::new(
            drawn.prop_map(move |(batch, rows, width, [bias, residual])| Norm {
                bias: bias && centres,
                ..Norm::new(centres, &[batch, rows, width], residual)
            }),
        )
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Norm {
    shape: Vec<usize>,
    /// Whether this is the layer norm.
    centres: bool,
    #[serde(default)]
    bias: bool,
    #[serde(default)]
    residual: bool,
    epsilon: f64,
}

impl Norm {
    fn new(centres: bool, shape: &[usize], residual: bool) -> Self {
        Self {
            shape: shape.into(),
            centres,
            bias: centres,
            residual,
            epsilon: EPSILON,
        }
    }

    fn width(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    fn spec(&self) -> PlainNorm {
        PlainNorm {
            centres: self.centres,
            epsilon: self.epsilon,
        }
    }

    /// The residual, the weight and the bias, among the inputs.
    fn others<'a, T>(&self, inputs: &'a [T]) -> (Option<&'a T>, &'a T, Option<&'a T>) {
        let weight = 1 + usize::from(self.residual);
        (
            self.residual.then(|| &inputs[1]),
            &inputs[weight],
            inputs.get(weight + 1),
        )
    }

    fn apply<const D: usize>(&self, inputs: &mut Arguments) -> Vec<AnyTensor> {
        let (x, residual) = (inputs.float::<D>(), self.residual.then(|| inputs.float()));
        let (weight, bias, epsilon) = (inputs.float(), inputs.optional(), self.epsilon);
        let both = |(y, sum): (Tensor<D>, Tensor<D>)| vec![y.into(), sum.into()];
        match (self.centres, residual) {
            (false, None) => vec![burn_kindling::rms_norm(x, weight, epsilon).into()],
            (true, None) => vec![burn_kindling::layer_norm(x, weight, bias, epsilon).into()],
            (false, Some(other)) => both(burn_kindling::add_rms_norm(x, other, weight, epsilon)),
            (true, Some(other)) => both(burn_kindling::add_layer_norm(
                x, other, weight, bias, epsilon,
            )),
        }
    }
}

impl Op for Norm {
    fn inputs(&self) -> Vec<Operand> {
        let parameter = |name| Operand::new(name, &[self.width()]).parameter();
        let inputs = [
            Some(Operand::new("x", &self.shape)),
            self.residual.then(|| Operand::new("residual", &self.shape)),
            Some(parameter("weight")),
            self.bias.then(|| parameter("bias")),
        ];
        inputs.into_iter().flatten().collect()
    }

    fn outputs(&self) -> Vec<Operand> {
        let names = &["y", "sum"][..1 + usize::from(self.residual)];
        Vec::from_iter(names.iter().map(|name| Operand::new(name, &self.shape)))
    }

    fn function(&self, _: &Device) -> Function {
        let norm = self.clone();
        Function::of_many(
            move |inputs| with_rank!(norm.shape.len(), D in [2, 3] => norm.apply::<D>(inputs)),
        )
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let plus = |a: &Array, b: Option<&Array>| {
            Array::from_fn(&a.shape, |i| a.data[i] + b.map_or(0.0, |b| b.data[i]))
        };
        let ((residual, weight, bias), zeros) =
            (self.others(inputs), Array::full(&[self.width()], 0.0));
        let sum = plus(&inputs[0], residual);
        let (y, [of_sum, of_weight, of_bias]) = oracle::norm(
            [&sum, weight, bias.unwrap_or(&zeros)],
            self.centres,
            &incoming[0],
        );
        let mut grads = vec![plus(&of_sum, incoming.get(1)); 1 + usize::from(self.residual)];
        grads.extend([of_weight, of_bias]);
        Outcome::new([y, sum], grads)
    }

    fn baselines(&self, _: &Device, _: DType) -> Vec<Baseline> {
        let Self {
            centres,
            residual,
            epsilon,
            ..
        } = *self;
        let obvious = Function::of_many(move |inputs| {
            let x = inputs.float::<2>();
            let sum = if residual { x + inputs.float() } else { x };
            let (weight, x) = (inputs.float::<1>(), sum.clone());
            let y = if centres {
                module::layer_norm(x, weight, inputs.optional(), epsilon)
            } else {
                // As Burn's `RmsNorm` has it.
                let root = (x.clone().cast(DType::F32).square().mean_dim(1) + epsilon).sqrt();
                x / root.cast(sum.dtype()) * weight.unsqueeze()
            };
            [y].into_iter()
                .chain(residual.then_some(sum))
                .map(AnyTensor::from)
                .collect()
        });
        vec![Baseline::new("obvious", obvious)]
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        let (residual, weight, bias) = self.others(&inputs);
        let (y, sum) = kernels::forward(on, &inputs[0], residual, weight, bias, &self.spec())?;
        Ok([y].into_iter().chain(sum).collect())
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let outputs = self.forward_kernels(on, inputs.clone())?;
        let x = outputs.get(1).unwrap_or(&inputs[0]).clone();
        let launch = move |grad: TensorHandle, sum_grad: Option<TensorHandle>| {
            let (weight, wanted) = (self.others(&inputs).1, [true, true, self.bias]);
            let [of_x, of_weight, of_bias] = kernels::backward(
                on,
                &x,
                weight,
                &grad,
                sum_grad.as_ref(),
                &self.spec(),
                wanted,
            )?;
            let of_residual = of_x.clone().filter(|_| self.residual);
            Ok([of_x, of_residual, of_weight, of_bias]
                .into_iter()
                .flatten()
                .collect())
        };
        if self.residual {
            Backward::found(outputs, move |[grad, sum_grad]| {
                launch(grad, Some(sum_grad))
            })
        } else {
            Backward::found(outputs, move |[grad]| launch(grad, None))
        }
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        let tensor = self.shape.iter().product::<usize>() * dtype.size();
        let tensors = if self.residual { [4, 4] } else { [2, 3] };
        tensors.map(|count| Cost::moving(count * tensor))
    }

    /// With `x` repeating, a row may be constant.
    fn is_ill_conditioned(&self, repeating: &[bool]) -> bool {
        self.centres && repeating[0]
    }
}
