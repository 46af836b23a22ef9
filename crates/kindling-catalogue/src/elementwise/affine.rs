use burn_kindling::BinaryOp;
use kindling_kernels::elementwise::Formula;

use crate::prelude::*;

pub fn affine() -> Entry {
    let new = |shape: &[usize], alpha, beta| Affine {
        shape: shape.into(),
        alpha,
        beta,
    };
    Entry {
        typical: vec![new(&[3, 4, 5, 8], 2.5, -1.0).into()],
        edges: vec![new(&[0, 3], 2.5, -1.0).into()],
        kernels: vec![Case::from(new(&[37, 29], 2.5, -1.0)).mostly_on_gpu()],
        examples: vec![("affine", new(&[160, 64], 1.5, -0.25).into())],
        conformance: vec![new(&[2, 3, 4, 5], 1.5, -2.0).into()],
        ..Entry::new(sizes::shape().prop_map(move |shape| new(&shape, -1.5, 0.25)))
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Affine {
    shape: Vec<usize>,
    alpha: f64,
    beta: f64,
}

impl Affine {
    fn formula(&self) -> Formula {
        let mut formula = Formula::new(BinaryOp::Axpy { alpha: self.alpha });
        formula.constant = self.beta;
        formula
    }
}

impl Op for Affine {
    fn inputs(&self) -> Vec<Operand> {
        vec![Operand::new("x", &self.shape)]
    }

    fn outputs(&self) -> Vec<Operand> {
        vec![Operand::new("y", &self.shape)]
    }

    fn function(&self, _: &Device) -> Function {
        let Self { alpha, beta, .. } = *self;
        Function::of(move |inputs| {
            each_rank!(inputs.any(), |x| burn_kindling::affine(x, alpha, beta))
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let value = inputs[0].map(|x| self.alpha * x + self.beta);
        Outcome::new([value], [incoming[0].map(|grad| self.alpha * grad)])
    }

    fn baselines(&self, _: &Device, _: DType) -> Vec<Baseline> {
        let Self { alpha, beta, .. } = *self;
        vec![Baseline::new(
            "obvious",
            Function::unary(move |x: Tensor<2>| x * alpha + beta),
        )]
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

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        [Cost::moving(2 * self.shape.iter().product::<usize>() * dtype.size()); 2]
    }
}
