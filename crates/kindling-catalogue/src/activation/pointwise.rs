//! The activations beside mish that map each element by itself, alone or as a gate.

use burn::tensor::activation;
use burn_kindling::Activation::{self, *};
use burn_kindling::ClippedLinear as Line;
use kindling_kernels::activation::{self as kernels, Pointwise};
use serde_json::json;

use super::oracle;
use crate::prelude::*;

/// Each activation, by the name of its public function.
fn all() -> [(&'static str, Activation); 7] {
    let line = Line::new(-0.5, 1.0).with_slope(0.75).with_offset(0.25);
    [
        ("gelu", Gelu),
        ("gelu_tanh", GeluTanh),
        ("swish", Swish),
        ("dish", Dish),
        ("hard_swish", HardSwish),
        ("hard_swish_mobilenet", HardSwishMobilenet),
        ("clipped_linear", ClippedLinear(line)),
    ]
}

/// They share mish's kernel, whose cases cover its layouts.
pub fn pointwise() -> Entry {
    let new = |shape: &[usize], activation| Activate {
        shape: shape.into(),
        activation,
        gated: false,
    };
    let call = move |shape: &[usize], activation| Case::from(new(shape, activation));
    let activations = all().map(|(_, activation)| activation);
    // Only GELU has another formula in f64.
    let mut typical = vec![call(&[24, 40], Gelu)];
    typical.extend(
        activations[1..]
            .iter()
            .map(|&other| call(&[24, 40], other).on_gpu()),
    );
    let mut edges = Vec::from(activations.map(|activation| call(&[24, 40], activation)));
    edges.push(call(&[0, 3], Gelu));
    let far = |activation| call(&[3, 7, 11], activation).with("x", |x| x.ranging([-12.0, 12.0]));
    let drawn = (sizes::shape(), select(activations.to_vec()));
    Entry {
        draws: 2,
        typical,
        edges,
        kernels: vec![call(&[37, 29], Gelu).on_gpu()],
        examples: all()
            .map(|(name, activation)| (name, call(&[160, 64], activation)))
            .into(),
        conformance: activations.map(far).into(),
        repeats: Box::new(move |rows| vec![call(&[rows, 40], Gelu)]),
        benchmarks: Box::new(move |scale| {
            let of = |(name, activation)| {
                Main.of(
                    format!("{name}, 16384x4096"),
                    call(&scale.shape([16384, 4096]), activation),
                )
            };
            all().into_iter().take(4).map(of).collect()
        }),
        implied: json!({"gated": false}),
        ..Entry::new(drawn.prop_map(move |(shape, activation)| new(&shape, activation)))
    }
}

pub fn swiglu() -> Entry {
    let call = |shape: &[usize]| Case::from(Activate::gated(shape, Swish));
    // Three inputs that end within a vector are each bound twice, unless the device has no room.
    let least = [Variant::LEAST];
    Entry {
        typical: vec![call(&[3, 5, 8])],
        edges: vec![
            call(&[12, 20]).with("up", Operand::transposed).on_gpu(),
            call(&[12, 20]).tracking("x"),
            call(&[0, 3]),
        ],
        kernels: vec![
            call(&[37, 29]).mostly_on_gpu(),
            call(&[37, 29]).only_in(&least),
        ],
        ..gated(&[("swiglu", Swish)])
    }
}

pub fn geglu() -> Entry {
    let call = |shape: &[usize], activation| Case::from(Activate::gated(shape, activation));
    Entry {
        typical: [Gelu, GeluTanh]
            .map(|activation| call(&[3, 5, 8], activation).on_gpu())
            .into(),
        edges: vec![call(&[12, 20], Gelu), call(&[0, 3], GeluTanh)],
        kernels: vec![call(&[37, 29], GeluTanh).on_gpu()],
        ..gated(&[("geglu", Gelu), ("geglu_tanh", GeluTanh)])
    }
}

/// What the entries of the gated activations share.
fn gated(functions: &'static [(&'static str, Activation)]) -> Entry {
    let call = |shape: [usize; 2], activation| Case::from(Activate::gated(&shape, activation));
    let first = functions[0].1;
    let drawn = (sizes::shape(), select(functions));
    Entry {
        examples: Vec::from_iter(
            functions
                .iter()
                .map(|&(name, gate)| (name, call([160, 64], gate))),
        ),
        repeats: Box::new(move |rows| vec![call([rows, 40], first)]),
        benchmarks: Box::new(move |scale| {
            vec![Main.of("16384x4096", call(scale.shape([16384, 4096]), first))]
        }),
        implied: json!({"gated": true}),
        ..Entry::new(drawn.prop_map(|(shape, (_, gate))| Activate::gated(&shape, gate)))
    }
}

/// An activation of each element, in stock Burn.
pub fn stock(function: Activation, x: Tensor<2>) -> Tensor<2> {
    match function {
        Mish => activation::mish(x),
        Gelu => activation::gelu(x),
        GeluTanh => activation::gelu_approximate(x),
        Swish => activation::silu(x),
        Dish => (x.clone() / (x.clone().square() + 1).sqrt() + 1) * x * 0.5,
        HardSwish => activation::hard_sigmoid(x.clone(), 0.2, 0.5) * x,
        HardSwishMobilenet => activation::hard_swish(x),
        ClippedLinear(line) => (x * line.slope + line.offset).clamp(line.min, line.max),
        other => panic!("there is no baseline of {other:?}"),
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Activate {
    shape: Vec<usize>,
    activation: Activation,
    /// Whether the result is multiplied by a second input.
    gated: bool,
}

impl Activate {
    fn gated(shape: &[usize], activation: Activation) -> Self {
        Self {
            shape: shape.into(),
            activation,
            gated: true,
        }
    }

    fn pointwise(&self) -> Pointwise {
        self.activation.pointwise().expect("it is not maxout")
    }
}

fn public<const D: usize>(function: Activation, x: Tensor<D>, up: Option<Tensor<D>>) -> Tensor<D> {
    match (function, up) {
        (Swish, Some(up)) => burn_kindling::swiglu(x, up),
        (Gelu, Some(up)) => burn_kindling::geglu(x, up),
        (GeluTanh, Some(up)) => burn_kindling::geglu_tanh(x, up),
        (Gelu, None) => burn_kindling::gelu(x),
        (GeluTanh, None) => burn_kindling::gelu_tanh(x),
        (Swish, None) => burn_kindling::swish(x),
        (Dish, None) => burn_kindling::dish(x),
        (HardSwish, None) => burn_kindling::hard_swish(x),
        (HardSwishMobilenet, None) => burn_kindling::hard_swish_mobilenet(x),
        (ClippedLinear(line), None) => burn_kindling::clipped_linear(x, line),
        (other, _) => panic!("there is no such function of {other:?}"),
    }
}

impl Op for Activate {
    fn inputs(&self) -> Vec<Operand> {
        let names = &["x", "up"][..1 + usize::from(self.gated)];
        Vec::from_iter(names.iter().map(|name| Operand::new(name, &self.shape)))
    }

    fn outputs(&self) -> Vec<Operand> {
        vec![Operand::new("y", &self.shape)]
    }

    fn function(&self, _: &Device) -> Function {
        let activation = self.activation;
        Function::of(move |inputs| {
            each_rank!(inputs.any(), |x| public(activation, x, inputs.optional()))
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let product = |a: &Array, b: &Array| Array::from_fn(&self.shape, |i| a.data[i] * b.data[i]);
        let ones = Array::full(&self.shape, 1.0);
        let (x, up, grad) = (&inputs[0], inputs.get(1).unwrap_or(&ones), &incoming[0]);
        let activated = oracle::activate(x, self.activation);
        let of_x = oracle::activate_backward(x, self.activation, &product(grad, up));
        Outcome::new([product(&activated, up)], [of_x, product(grad, &activated)])
    }

    fn baselines(&self, _: &Device, _: DType) -> Vec<Baseline> {
        let activation = self.activation;
        let obvious = Function::of(move |inputs| {
            let activated = stock(activation, inputs.float());
            inputs.optional().into_iter().fold(activated, Tensor::mul)
        });
        vec![Baseline::new("obvious", obvious)]
    }

    fn forward_kernels(&self, on: &KernelContext, mut inputs: Vec<TensorHandle>) -> Launched {
        let x = inputs.remove(0);
        Ok(vec![kernels::forward(
            on,
            x,
            inputs.first(),
            self.pointwise(),
        )?])
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        Backward::found(vec![], move |[grad]| {
            let (of_x, of_up) =
                kernels::backward(on, &inputs[0], inputs.get(1), grad, self.pointwise())?;
            Ok([of_x].into_iter().chain(of_up).collect())
        })
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        let tensor = self.shape.iter().product::<usize>() * dtype.size();
        let inputs = 1 + usize::from(self.gated);
        [inputs + 1, 2 * inputs + 1].map(|tensors| Cost::moving(tensors * tensor))
    }
}
