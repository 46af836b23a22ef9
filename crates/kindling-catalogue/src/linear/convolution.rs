//! A 3 by 3 convolution of one image, as `im2col` and then `linear`. The columns of one image are
//! the matmul's left factor as they lie, so this is the best case for that pair.

use burn::tensor::{module, ops::ConvOptions};
use kindling_kernels::patches::im2col;

use super::oracle::transposed;
use super::product::{Kind, Product};
use crate::patches::oracle::Patches;
use crate::prelude::*;

const KERNEL: usize = 3;

/// Each of its two ops has an entry of its own. This one is for timing them against `conv2d`.
pub(crate) fn convolution() -> Entry {
    let of = |[channels, side, outputs]: [usize; 3]| Convolution {
        channels,
        side,
        outputs,
    };
    let small = Case::from(of([4, 12, 16]));
    Entry {
        multiplies: true,
        dtypes: &[DType::F32],
        typical: vec![small.clone().on_gpu()],
        edges: vec![Case::from(of([1, 1, 1])).on_gpu()],
        kernels: vec![small.clone().with("y", Operand::frozen).on_gpu()],
        examples: vec![("convolution", small)],
        benchmarks: Box::new(move |scale| {
            let sizes = scale.pick([64, 448, 64], [2, 8, 8]);
            vec![Extra.of("64x448x448, 3x3, 64 outputs", of(sizes))]
        }),
        ..Entry::new([1..=4usize, 1..=8, 1..=8].prop_map(of))
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Convolution {
    channels: usize,
    side: usize,
    outputs: usize,
}

fn patches() -> Patches {
    Patches::square(KERNEL, 1, 1, KERNEL / 2)
}

impl Convolution {
    fn image(&self) -> [usize; 4] {
        [1, self.channels, self.side, self.side]
    }

    /// The columns, as a matrix.
    fn columns(&self) -> [usize; 2] {
        [self.channels * KERNEL * KERNEL, self.side * self.side]
    }

    fn product(&self) -> Product {
        let [depth, pixels] = self.columns();
        Product::of_rows(Kind::Linear, pixels, depth, self.outputs)
    }
}

impl Op for Convolution {
    fn inputs(&self) -> Vec<Operand> {
        let [_, weight] = unpack(self.product().inputs());
        vec![Operand::new("x", &self.image()), weight]
    }

    fn outputs(&self) -> Vec<Operand> {
        self.product().outputs()
    }

    fn function(&self, _: &Device) -> Function {
        Function::of(|inputs| {
            let columns = burn_kindling::im2col(inputs.float(), patches().options());
            burn_kindling::linear(
                columns.squeeze_dim::<2>(0).transpose(),
                inputs.float(),
                None,
            )
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let columns = Array::new(&self.columns(), patches().im2col(&inputs[0], 0.0).data);
        let none = [Array::full(&self.outputs()[0].shape, 0.0)];
        let factors = [transposed(&columns), inputs[1].clone()];
        let mut outcome = (self.product()).oracle(&factors, incoming.get(..1).unwrap_or(&none));
        outcome.grads[0] = patches().col2im(&transposed(&outcome.grads[0]), &self.image());
        outcome
    }

    fn baselines(&self, _: &Device, _: DType) -> Vec<Baseline> {
        let (filters, pixels) = (
            [self.outputs, self.channels, KERNEL, KERNEL],
            [self.side * self.side, self.outputs],
        );
        let convolved = Function::of(move |inputs| {
            let (x, weight) = (inputs.float(), inputs.float::<2>());
            let options = ConvOptions::new([1; 2], [KERNEL / 2; 2], [1; 2], 1);
            let y = module::conv2d(x, weight.transpose().reshape(filters), None, options);
            y.permute([0, 2, 3, 1]).reshape(pixels)
        });
        vec![Baseline::new("conv2d", convolved)]
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        let [x, weight] = unpack(inputs);
        let columns = im2col(on, &x, &patches().geometry([self.side; 2]), 0.0)?;
        let [depth, pixels] = self.columns();
        let rows = TensorHandle::new(columns.handle, [pixels, depth], [1, pixels], x.dtype);
        self.product().forward_kernels(on, vec![rows, weight])
    }

    fn cost(&self, on: &KernelContext, dtype: DType) -> [Cost; 2] {
        let unfolded = self.columns().iter().product::<usize>();
        let spared = (unfolded - self.image().iter().product::<usize>()) * dtype.size();
        // The columns need never reach memory.
        let [mut forward, mut backward] = self.product().cost(on, dtype);
        forward.bytes -= spared;
        backward.bytes -= 2 * spared;
        [forward, backward]
    }
}
