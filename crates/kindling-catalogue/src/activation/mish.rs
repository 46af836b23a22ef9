use burn::tensor::activation;
use kindling_kernels::mish as kernels;

use super::oracle;
use crate::prelude::*;

pub fn mish() -> Entry {
    let plain = |shape: &[usize]| Mish::case(shape, None);
    let drawn = (sizes::shape(), select(&[None, Some(1.5), Some(0.0)]));
    let spread = |reach: f64| {
        let case = plain(&[3, 7, 11]).with("x", |x| x.ranging([-reach, reach]));
        case.in_types(&[DType::F16, DType::F32, DType::F64])
    };
    Entry {
        draws: 2,
        typical: vec![plain(&[3, 5, 7]).with("x", |x| x.sampled(|sample| 8.0 * sample))],
        edges: vec![
            plain(&[12, 20]).with("x", Operand::transposed),
            Mish::case(&[12, 20], Some(0.5)),
            Mish::case(&[12, 20], Some(f64::INFINITY)),
            plain(&[0, 3]),
        ],
        kernels: vec![
            Mish::case(&[3, 50, 40], Some(3.0)),
            Mish::case(&[3, 50, 40], Some(3.0))
                .sharing_inputs()
                .mostly_on_gpu(),
            Mish::case(&[37, 29], Some(3.0)).mostly_on_gpu(),
            Mish::case(&[37, 29], Some(3.0)).sharing_inputs().on_gpu(),
            Mish::case(&[3], Some(3.0)).mostly_on_gpu(),
            Mish::case(&[3], Some(3.0)).sharing_inputs().on_gpu(),
        ],
        examples: vec![
            ("mish", plain(&[160, 64])),
            ("mish_with_threshold", Mish::case(&[160, 64], Some(1.0))),
        ],
        conformance: vec![spread(2.0), spread(30.0)],
        repeats: Box::new(move |rows| vec![plain(&[rows, 40])]),
        benchmarks: Box::new(move |scale| {
            vec![Main.of("16384x4096", plain(&scale.shape([16384, 4096])))]
        }),
        ..Entry::new(drawn.prop_map(|(shape, threshold)| Mish {
            shape: shape.into(),
            threshold,
        }))
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Mish {
    shape: Vec<usize>,
    threshold: Option<f64>,
}

impl Mish {
    fn case(shape: &[usize], threshold: Option<f64>) -> Case {
        Self {
            shape: shape.into(),
            threshold,
        }
        .into()
    }

    fn threshold(&self) -> f64 {
        self.threshold.unwrap_or(20.0)
    }
}

impl Op for Mish {
    fn inputs(&self) -> Vec<Operand> {
        vec![Operand::new("x", &self.shape)]
    }

    fn outputs(&self) -> Vec<Operand> {
        vec![Operand::new("y", &self.shape)]
    }

    fn function(&self, _: &Device) -> Function {
        let threshold = self.threshold;
        Function::of(move |inputs| {
            each_rank!(inputs.any(), |x| match threshold {
                Some(threshold) => burn_kindling::mish_with_threshold(x, threshold),
                None => burn_kindling::mish(x),
            })
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let (x, threshold) = (&inputs[0], self.threshold());
        let of_x = oracle::mish_backward(x, threshold, &incoming[0]);
        Outcome::new([oracle::mish(x, threshold)], [of_x])
    }

    fn baselines(&self, _: &Device, _: DType) -> Vec<Baseline> {
        let threshold = self.threshold;
        let stock = Function::unary(move |x: Tensor<2>| match threshold {
            Some(limit) => {
                activation::mish(x.clone()).mask_where(x.clone().greater_equal_elem(limit), x)
            }
            None => activation::mish(x),
        });
        vec![Baseline::new("mish", stock)]
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        let [x] = unpack(inputs);
        Ok(vec![kernels::forward(on, x, self.threshold())?])
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        Backward::found(vec![], move |[grad]| {
            Ok(vec![kernels::backward(
                on,
                &inputs[0],
                grad,
                self.threshold(),
            )?])
        })
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        let tensor = self.shape.iter().product::<usize>() * dtype.size();
        [2 * tensor, 3 * tensor].map(Cost::moving)
    }
}
