use burn::tensor::Slice;
use kindling_kernels::maxout as kernels;

use super::oracle;
use crate::prelude::*;

pub fn maxout() -> Entry {
    let call = |shape: &[usize], pieces, indices| {
        Case::from(Maxout {
            shape: shape.into(),
            pieces,
            indices,
        })
    };
    let both = |shape: &[usize], pieces| [false, true].map(|indices| call(shape, pieces, indices));
    let special =
        |shape: &[usize], pieces| call(shape, pieces, true).with("x", |x| x.with_specials(20));
    let pooled = |pieces| call(&[2, 5, 4 * pieces], pieces, false);
    let drawn = (sizes::shape(), 1..=5usize, any::<bool>());
    Entry {
        draws: 2,
        typical: both(&[2, 7, 15], 3).into(),
        edges: [
            both(&[10, 12], 2).map(|case| case.with("x", Operand::transposed)),
            both(&[3, 600], 300),
            both(&[0, 6], 3),
            both(&[4, 0], 3),
        ]
        .concat(),
        kernels: vec![
            special(&[5, 30, 48], 3),
            special(&[41, 14], 2).mostly_on_gpu(),
            special(&[9, 5], 1).mostly_on_gpu(),
            special(&[7, 33], 11).mostly_on_gpu(),
        ],
        examples: vec![
            ("maxout", call(&[160, 64], 2, false)),
            ("maxout_with_indices", call(&[160, 64], 2, true)),
        ],
        conformance: [2, 3, 5]
            .map(|pieces| [pooled(pieces), pooled(pieces).tying()])
            .concat(),
        repeats: Box::new(move |rows| vec![call(&[rows, 48], 3, false)]),
        benchmarks: Box::new(move |scale| {
            let shape = [scale.size(262_144), scale.pick(288, 48)];
            vec![Main.of("262144x288, 3 pieces", call(&shape, 3, false))]
        }),
        ..Entry::new(
            drawn.prop_map(|([outer, rows, width], pieces, indices)| Maxout {
                shape: vec![outer, rows, width * pieces],
                pieces,
                indices,
            }),
        )
    }
}

/// Maxout in stock Burn, as the maximum of one strided slice for each piece.
pub fn max_in_pairs(x: Tensor<2>, pieces: usize) -> Tensor<2> {
    let piece = |piece: usize| {
        let columns = Slice::with_step(piece as isize, None, pieces as isize);
        x.clone().slice_dim(1, columns)
    };
    (1..pieces).map(piece).fold(piece(0), Tensor::max_pair)
}

#[derive(Debug, Serialize, Deserialize)]
struct Maxout {
    shape: Vec<usize>,
    pieces: usize,
    #[serde(default)]
    indices: bool,
}

impl Op for Maxout {
    fn inputs(&self) -> Vec<Operand> {
        vec![Operand::new("x", &self.shape)]
    }

    fn outputs(&self) -> Vec<Operand> {
        let mut shape = self.shape.clone();
        shape[self.shape.len() - 1] /= self.pieces;
        let indices = self.indices.then(|| Operand::index("indices", &shape));
        [Operand::new("y", &shape)]
            .into_iter()
            .chain(indices)
            .collect()
    }

    fn function(&self, _: &Device) -> Function {
        let Self {
            pieces, indices, ..
        } = *self;
        Function::new(move |inputs| {
            let [x] = unpack(inputs);
            with_rank!(x.rank(), D => if indices {
                let (maxima, winners) = burn_kindling::maxout_with_indices(x.float::<D>(), pieces);
                vec![maxima.into(), winners.into()]
            } else {
                vec![burn_kindling::maxout(x.float::<D>(), pieces).into()]
            })
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let of_x = oracle::maxout_backward(&inputs[0], self.pieces, &incoming[0]);
        Outcome::new(
            <[_; 2]>::from(oracle::maxout(&inputs[0], self.pieces)),
            [of_x],
        )
    }

    fn baselines(&self, _: &Device, _: DType) -> Vec<Baseline> {
        let (rows, pieces) = (self.shape[0], self.pieces);
        let grouped = [rows, self.shape[1] / pieces, pieces];
        if self.indices {
            let both = Function::new(move |inputs| {
                let [x] = unpack(inputs);
                let (maxima, winners) = x.float::<2>().reshape(grouped).max_dim_with_indices(2);
                vec![
                    maxima.squeeze_dim::<2>(2).into(),
                    winners.squeeze_dim::<2>(2).into(),
                ]
            });
            return vec![Baseline::new("max_dim", both)];
        }
        let in_pairs = Function::unary(move |x| max_in_pairs(x, pieces));
        let reduced = Function::unary(move |x: Tensor<2>| {
            x.reshape(grouped).max_dim(2).reshape([rows, grouped[1]])
        });
        vec![
            Baseline::new("max_pair", in_pairs),
            Baseline::new("max_dim", reduced),
        ]
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        Ok(vec![kernels::forward(on, &inputs[0], self.pieces)?])
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let index = on.index_type(self.pieces, self.indices);
        let (maxima, winners) = kernels::forward_with_indices(on, &inputs[0], self.pieces, index)?;
        Backward::found(vec![maxima, winners.clone()], move |[grad]| {
            Ok(vec![kernels::backward(on, &winners, &grad, self.pieces)?])
        })
    }

    fn cost(&self, on: &KernelContext, dtype: DType) -> [Cost; 2] {
        let wide: usize = self.shape.iter().product();
        let (narrow, index) = (wide / self.pieces, on.index_type(self.pieces, self.indices));
        let values = (wide + narrow) * dtype.size();
        [values, values + narrow * index.size()].map(Cost::moving)
    }
}
