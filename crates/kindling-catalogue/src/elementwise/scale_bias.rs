use burn_kindling::BinaryOp;
use kindling_kernels::elementwise::Formula;

use super::oracle;
use crate::op::Arguments;
use crate::prelude::*;

pub fn scale_bias() -> Entry {
    use Parameters::{Bias, Both, Scale};
    let call = |parameters, shape: &[usize], dim, span| {
        Case::from(PerChannel {
            shape: shape.into(),
            parameters,
            dim,
            span,
        })
    };
    let edges = [(Scale, "scale"), (Bias, "bias")].map(|(parameters, name)| {
        let along = |dim| call(parameters, &[3, 4, 5, 8], dim, 1);
        [
            along(-1).with("x", Operand::transposed),
            along(3).tracking("x"),
            along(3).tracking(name),
        ]
    });
    // The last two have a parameter for every element, and the last of all takes the tiled kernel.
    let mixed = vec![
        call(Both, &[3, 4, 5, 8], 1, 2).mixed(),
        call(Bias, &[5, 8], 0, 2).mixed(),
        call(Scale, &[16, 24], 0, 2)
            .with("scale", Operand::transposed)
            .mixed()
            .on_gpu(),
    ];
    let dense = |parameter: Operand| parameter.laid_out(|_| Layout::Dense);
    let with_dense = |shape: &[usize], dim| {
        call(Both, shape, dim, 1)
            .with("scale", dense)
            .with("bias", dense)
    };
    // A bias that is laid out unlike its scale cannot share that one's indexing.
    let unlike = with_dense(&[9, 8, 7], 1).with("bias", |bias| bias.laid_out(|_| Layout::Gapped));
    let drawn = (
        select(&[Scale, Bias, Both]),
        sizes::shape(),
        0..3usize,
        1..=2usize,
    );
    Entry {
        draws: 2,
        typical: vec![call(Both, &[3, 4, 5, 8], 1, 2)],
        edges: [edges.concat(), mixed].concat(),
        kernels: vec![
            with_dense(&[21, 3, 40], 1),
            with_dense(&[9, 8, 7], 1).mostly_on_gpu(),
            with_dense(&[300, 1, 24], 2).mostly_on_gpu(),
            unlike.only_in(&[Variant::DENSE]),
        ],
        examples: vec![
            ("scale_bias", call(Both, &[160, 64], 1, 1)),
            ("scale", call(Scale, &[160, 64], 1, 1)),
            ("bias", call(Bias, &[160, 64], 1, 1)),
        ],
        conformance: vec![
            call(Both, &[2, 3, 4, 5], 1, 1),
            call(Scale, &[2, 3, 4, 5], -2, 2),
            call(Bias, &[2, 3, 4, 5], -2, 2),
        ],
        repeats: Box::new(move |rows| {
            vec![
                call(Both, &[rows, 40], 1, 1),
                call(Scale, &[rows / 8, 6, 50], 1, 1),
            ]
        }),
        benchmarks: Box::new(move |scale| {
            let images = |shape| call(Both, &scale.pick(shape, [2, 8, 7, 7]), 1, 1);
            let channels_last =
                images([64, 256, 56, 56]).with("x", |x| x.stored(Storage::ChannelsLast));
            vec![
                Main.of("64x256x56x56, dim 1", images([64, 256, 56, 56])),
                Awkward.of("64x256x56x56, channels-last", channels_last),
                Awkward.of("256x2048x7x7, dim 1", images([256, 2048, 7, 7])),
            ]
        }),
        ..Entry::new(drawn.prop_map(|(parameters, shape, dim, span)| PerChannel {
            shape: shape.into(),
            parameters,
            dim: dim as isize,
            span: span.min(3 - dim),
        }))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Parameters {
    Scale,
    Bias,
    Both,
}

impl Parameters {
    fn apply<const D: usize, const P: usize>(
        self,
        x: Tensor<D>,
        rest: &mut Arguments,
        dim: isize,
    ) -> Tensor<D> {
        let first = rest.float::<P>();
        match self {
            Self::Scale => burn_kindling::scale(x, first, dim),
            Self::Bias => burn_kindling::bias(x, first, dim),
            Self::Both => burn_kindling::scale_bias(x, first, rest.float(), dim),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct PerChannel {
    shape: Vec<usize>,
    parameters: Parameters,
    /// The first dim that the parameters span.
    dim: isize,
    /// How many dims they span.
    span: usize,
}

impl PerChannel {
    fn dims(&self) -> std::ops::Range<usize> {
        let first = self.dim.rem_euclid(self.shape.len() as isize) as usize;
        first..first + self.span
    }

    /// A parameter's shape, with a 1 for each dim that it does not span.
    fn broadcast_shape(&self) -> Vec<usize> {
        let size = |(dim, &size)| if self.dims().contains(&dim) { size } else { 1 };
        self.shape.iter().enumerate().map(size).collect()
    }

    fn formula(&self) -> Formula {
        let op = if self.parameters == Parameters::Bias {
            BinaryOp::Add
        } else {
            BinaryOp::Mul
        };
        let mut formula = Formula::new(op);
        formula.dim = self.dims().start;
        formula
    }
}

impl Op for PerChannel {
    fn inputs(&self) -> Vec<Operand> {
        let names = match self.parameters {
            Parameters::Scale => &["scale"][..],
            Parameters::Bias => &["bias"],
            Parameters::Both => &["scale", "bias"],
        };
        let parameters = names
            .iter()
            .map(|name| Operand::new(name, &self.shape[self.dims()]).parameter());
        [Operand::new("x", &self.shape)]
            .into_iter()
            .chain(parameters)
            .collect()
    }

    fn outputs(&self) -> Vec<Operand> {
        vec![Operand::new("y", &self.shape)]
    }

    fn function(&self, _: &Device) -> Function {
        let Self {
            parameters,
            dim,
            span,
            ..
        } = *self;
        Function::of(move |inputs| {
            let x = inputs.any();
            with_rank!(x.rank(), D in [2, 3, 4] => with_rank!(span, P in [1, 2, 3] => {
                AnyTensor::from(parameters.apply::<D, P>(x.float(), inputs, dim))
            }))
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let shape = self.broadcast_shape();
        let [y, z] = [1, 2].map(|number| match inputs.get(number) {
            Some(parameter) => Array::new(&shape, &parameter.data[..]),
            None => Array::full(&shape, 0.0),
        });
        let (value, grads) =
            oracle::formula([&inputs[0], &y, &z], self.formula().op, None, &incoming[0]);
        let reshaped = |(grad, input): (Array, &Array)| Array::new(&input.shape, grad.data);
        Outcome::new(
            [value],
            Vec::from_iter(grads.into_iter().zip(inputs).map(reshaped)),
        )
    }

    fn baselines(&self, _: &Device, _: DType) -> Vec<Baseline> {
        let parameters = self.parameters;
        let obvious = Function::of(move |inputs| {
            each_rank!(inputs.any(), |x| match parameters {
                Parameters::Scale => x * inputs.float(),
                Parameters::Bias => x + inputs.float(),
                Parameters::Both => x * inputs.float() + inputs.float(),
            })
        });
        let shapes = vec![
            self.shape.clone(),
            self.broadcast_shape(),
            self.broadcast_shape(),
        ];
        let mut baselines = vec![Baseline::new("obvious", obvious).taking(shapes.clone())];
        if parameters == Parameters::Both && self.shape.len() == 4 && self.dims().start > 0 {
            // Burn sums a channels-last gradient over the batch and the pixels in one launch, which
            // has only a column for each channel to spread over the device. Parameters that are
            // first expanded over the pixels have the batch summed by itself, at full width.
            let batch_first = Function::of(|inputs| {
                let x = inputs.float::<4>();
                let [_, channels, height, width] = x.dims();
                let mut expanded = || inputs.float::<4>().expand([1, channels, height, width]);
                x * expanded() + expanded()
            });
            baselines
                .push(Baseline::new("summed over the batch first", batch_first).taking(shapes));
        }
        baselines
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
        let tensor = self.shape.iter().product::<usize>() * dtype.size();
        let backward = if self.parameters == Parameters::Bias {
            1
        } else {
            3
        };
        [2 * tensor, backward * tensor].map(Cost::moving)
    }

    fn is_linear(&self) -> bool {
        self.parameters == Parameters::Scale
    }
}
