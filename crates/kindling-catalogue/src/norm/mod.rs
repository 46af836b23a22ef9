//! Bias, activation and layer norm as one op. The plain norms are in `plain`.

pub mod oracle;
mod plain;

use burn::tensor::module;
use burn_kindling::{Activation, NormOptions};
use kindling_kernels::norm::{self as kernels, NormInputs, NormSpec};

pub(crate) use self::plain::{layer_norm, rms_norm};
use crate::activation::{max_in_pairs, stock};
use crate::prelude::*;

pub(crate) fn activation_norm() -> Entry {
    use Activation::{Dish, Gelu, Mish, Swish};
    let maxout = |pieces| Activation::Maxout { pieces };
    let call = |[rows, width]: [usize; 2], activation| {
        Case::from(Norm {
            rows,
            width,
            activation,
            residual: true,
        })
    };
    // A row of equal values has no deviation, and a gradient that is all cancellation.
    let unrepeated = |operand: Operand| operand.laid_out(|_| Layout::Gapped);
    let direct = |shape, activation| {
        call(shape, activation)
            .with("bias", unrepeated)
            .with("y", unrepeated)
    };
    // Rows wider than a plane, or than registers hold.
    let wide = [
        direct([3, 600], maxout(2)),
        direct([2, 1031], Mish),
        direct([5, 6], maxout(9)),
    ];
    let collectives = [
        Variant::DENSE,
        Variant(DType::F32, Layout::Dense, Force::OtherCollectives),
    ];
    let mut kernels = vec![
        direct([600, 24], maxout(3)),
        direct([7, 37], Mish).mostly_on_gpu(),
    ];
    kernels.extend(wide.map(|case| case.only_in(&collectives)));
    // Sums that a unit keeps but counts at run time: of rows that share a cube, and that fill one.
    let counted = [direct([70, 5], maxout(100)), direct([3, 6001], Mish)];
    kernels.extend(counted.map(|case| case.only_in(&collectives)));
    // More sums than a unit keeps: of many pieces, and of the widest rows.
    let doubles = [
        Variant::DENSE,
        Variant(DType::F64, Layout::Dense, Force::Nothing),
    ];
    kernels.extend([
        direct([70, 5], maxout(600)).only_in(&doubles),
        direct([2, 8], maxout(4096)).only_in(&doubles).on_gpu(),
        direct([3, 65_535], Mish).only_in(&doubles).on_gpu(),
    ]);

    let inputs = ["x", "bias", "gamma", "beta", "residual"];
    let mut edges = Vec::from(inputs.map(|name| call([5, 12], maxout(3)).tracking(name)));
    edges.push(call([9, 12], maxout(3)).mixed());
    edges.push(call([9, 12], Gelu));
    edges.push(
        Norm {
            rows: 0,
            width: 12,
            activation: maxout(3),
            residual: false,
        }
        .into(),
    );

    // A narrower row can have next to no variance, which magnifies rounding past any tolerance.
    let width = prop_oneof![8..=40usize, (2..=40usize).prop_map(|vectors| 4 * vectors)];
    let drawn = (
        0..=40usize,
        width,
        proptest::option::of(1..=4usize),
        any::<bool>(),
    );
    Entry {
        draws: 4,
        typical: vec![call([9, 12], maxout(3)), call([9, 12], Mish)],
        edges,
        kernels,
        examples: vec![(
            "activation_norm",
            Norm {
                rows: 160,
                width: 64,
                activation: Mish,
                residual: false,
            }
            .into(),
        )],
        conformance: [Mish, Gelu, maxout(3)]
            .map(|activation| call([9, 8], activation))
            .into(),
        repeats: Box::new(move |rows| vec![call([rows, 16], maxout(3)), call([rows, 48], Mish)]),
        benchmarks: Box::new(move |scale| {
            vec![
                Main.of(
                    "262144x288, 3 pieces, residual",
                    call(scale.shape([262_144, 96]), maxout(3)),
                ),
                Main.of(
                    "65536x768, mish, residual",
                    call(scale.shape([65536, 768]), Mish),
                ),
            ]
        }),
        ..Entry::new(drawn.prop_map(move |(rows, width, pieces, residual)| Norm {
            rows,
            width,
            activation: pieces.map_or([Mish, Gelu, Swish, Dish][rows % 4], maxout),
            residual,
        }))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Norm {
    pub rows: usize,
    /// The result's.
    pub width: usize,
    pub activation: Activation,
    pub residual: bool,
}

impl Norm {
    /// Maxout's pieces, if that is the activation.
    fn pieces(&self) -> Option<usize> {
        match self.activation {
            Activation::Maxout { pieces } => Some(pieces),
            _ => None,
        }
    }

    fn wide(&self) -> usize {
        self.width * self.activation.pieces()
    }

    fn stock(
        &self,
        name: &str,
        activate: impl Fn(Tensor<2>) -> Tensor<2> + Send + Sync + 'static,
    ) -> Baseline {
        let function = Function::of(move |inputs| {
            let activated = activate(inputs.float() + inputs.float());
            let normed = module::layer_norm(activated, inputs.float(), Some(inputs.float()), 1e-5);
            match inputs.optional() {
                Some(residual) => normed + residual,
                None => normed,
            }
        });
        Baseline::new(name, function)
            .taking(vec![vec![self.rows, self.wide()], vec![1, self.wide()]])
    }
}

fn norm_inputs(inputs: &[TensorHandle]) -> NormInputs<'_> {
    NormInputs {
        bias: &inputs[1],
        gamma: &inputs[2],
        seed: None,
    }
}

impl Op for Norm {
    fn inputs(&self) -> Vec<Operand> {
        let (Self { rows, width, .. }, wide) = (self, self.wide());
        let mut inputs = vec![
            Operand::new("x", &[*rows, wide]),
            Operand::new("bias", &[wide]).parameter(),
            Operand::new("gamma", &[*width]).parameter(),
            Operand::new("beta", &[*width]).parameter(),
        ];
        inputs.extend(
            self.residual
                .then(|| Operand::new("residual", &[*rows, *width])),
        );
        inputs
    }

    fn outputs(&self) -> Vec<Operand> {
        vec![Operand::new("y", &[self.rows, self.width])]
    }

    fn function(&self, _: &Device) -> Function {
        let options = NormOptions::new(self.activation);
        Function::of(move |inputs| {
            let (x, [bias, gamma, beta]) = (inputs.float(), [(); 3].map(|()| inputs.float()));
            burn_kindling::activation_norm(x, bias, gamma, beta, inputs.optional(), options)
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let (mut value, grads) = oracle::norm_after(
            self.activation,
            std::array::from_fn(|i| &inputs[i]),
            &incoming[0],
        );
        if let Some(residual) = inputs.get(4) {
            value = Array::from_fn(&value.shape, |i| value.data[i] + residual.data[i]);
        }
        Outcome::new([value], [&grads[..], incoming].concat())
    }

    fn baselines(&self, _: &Device, _: DType) -> Vec<Baseline> {
        let Some(pieces) = self.pieces() else {
            let activation = self.activation;
            return vec![self.stock("activation and layer_norm", move |x| stock(activation, x))];
        };
        let grouped = [self.rows, self.width, pieces];
        vec![
            self.stock("max_pair and layer_norm", move |x| max_in_pairs(x, pieces)),
            self.stock("max_dim and layer_norm", move |x| {
                x.reshape(grouped).max_dim(2).squeeze_dim(2)
            }),
        ]
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        let spec = NormSpec::new(self.activation);
        Ok(vec![kernels::forward(
            on,
            &inputs[0],
            norm_inputs(&inputs),
            &inputs[3],
            inputs.get(4),
            &spec,
        )?])
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let (x, beta, spec) = (&inputs[0], &inputs[3], NormSpec::new(self.activation));
        let index = on.index_type(self.activation.pieces(), false);
        let (result, picks) = kernels::forward_with_picks(
            on,
            x,
            norm_inputs(&inputs),
            beta,
            inputs.get(4),
            &spec,
            index,
        )?;
        let (picked, winners) = match self.pieces() {
            Some(_) => (picks.values, Some(picks.pieces)),
            None => (x.clone(), None),
        };
        Backward::found(vec![result], move |[grad]| {
            let grads = kernels::backward(
                on,
                &picked,
                winners.as_ref(),
                norm_inputs(&inputs),
                &grad,
                &spec,
                [true; 2],
            )?;
            let parameters = grads.parameters.into_iter().flatten();
            Ok(grads
                .x
                .into_iter()
                .chain(parameters)
                .chain(self.residual.then_some(grad))
                .collect())
        })
    }

    /// The backward pass reads the gradient and the winning pieces, and writes a whole row.
    fn cost(&self, on: &KernelContext, dtype: DType) -> [Cost; 2] {
        let (wide, narrow) = (self.rows * self.wide(), self.rows * self.width);
        let index = self
            .pieces()
            .map_or(0, |pieces| on.index_type(pieces, false).size());
        let forward = (wide + narrow * (1 + usize::from(self.residual))) * dtype.size();
        [forward, (wide + 2 * narrow) * dtype.size() + narrow * index].map(Cost::moving)
    }

    /// With `x` and the bias both repeating, a row may be constant.
    fn is_ill_conditioned(&self, repeating: &[bool]) -> bool {
        repeating[0] && repeating[1]
    }
}
