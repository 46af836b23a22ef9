//! Matrix products. Every product of the test data is exact, in TF32 too.

pub mod oracle;

use crate::prelude::*;
use crate::ragged::{Batch, Seq2col};

pub(crate) fn tall_linear() -> Entry {
    let call = |rows, inputs, outputs| {
        Case::from(Linear {
            rows,
            inputs,
            outputs,
        })
    };
    let drawn = (0..=600usize, sizes::width(), sizes::width());
    Entry {
        dtypes: &[DType::F32],
        // The weight's gradient is split in two, with a row left over.
        typical: vec![call(515, 12, 8)],
        edges: vec![call(0, 12, 8), call(3, 0, 8)],
        examples: vec![("tall_linear", call(1030, 12, 8))],
        benchmarks: Box::new(move |scale| {
            let width = scale.pick(288, 12);
            vec![Extra.of("32768x288x288", call(scale.pick(32768, 512), width, width))]
        }),
        ..Entry::new(drawn.prop_map(|(rows, inputs, outputs)| Linear {
            rows,
            inputs,
            outputs,
        }))
    }
}

pub(crate) fn window_linear() -> Entry {
    let new = |batch, window, outputs| WindowLinear {
        outputs,
        windows: Seq2col::even(window, batch),
    };
    let tall = || Case::from(new(Batch::new([300, 0, 1, 214], 4), 1, 8));
    let drawn = (Batch::drawn(), 0..=2usize, sizes::width());
    Entry {
        dtypes: &[DType::F32],
        typical: vec![tall()],
        edges: vec![tall().tracking("weight")],
        examples: vec![(
            "window_linear",
            new(Batch::new(Batch::for_conformance().lengths, 4), 1, 8).into(),
        )],
        // Its products have the shapes of `tall_linear`'s, so Burn tunes them once for both.
        benchmarks: Box::new(move |scale| {
            let [rows, width] = scale.pick([32768, 96], [512, 4]);
            let op = new(Batch::new(sizes::up_to(80, rows), width), 1, 3 * width);
            vec![Extra.of("32768x96 to 288, window 1, lengths 1 to 80", op)]
        }),
        ..Entry::new(drawn.prop_map(move |(batch, window, outputs)| new(batch, window, outputs)))
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Linear {
    rows: usize,
    inputs: usize,
    outputs: usize,
}

impl Op for Linear {
    fn inputs(&self) -> Vec<Operand> {
        vec![
            Operand::new("x", &[self.rows, self.inputs]),
            Operand::new("weight", &[self.inputs, self.outputs]),
        ]
    }

    fn outputs(&self) -> Vec<Operand> {
        vec![Operand::new("y", &[self.rows, self.outputs])]
    }

    fn function(&self, _: &Device) -> Function {
        Function::of(|inputs| burn_kindling::tall_linear(inputs.float::<2>(), inputs.float()))
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let grads = oracle::matmul_backward(&inputs[0], &inputs[1], &incoming[0]);
        Outcome::new([oracle::matmul(&inputs[0], &inputs[1])], grads)
    }

    fn baselines(&self, _: &Device, _: DType) -> Vec<Baseline> {
        let Self {
            rows,
            inputs,
            outputs,
        } = *self;
        let obvious = Function::of(|tensors| tensors.float::<2>().matmul(tensors.float()));
        let mut versions = vec![Baseline::new("obvious", obvious)];
        // With a copy of the weight for each batch of rows, autodiff splits K as `tall_linear` does.
        let splits = kindling_kernels::linear::split_k_count(rows, [inputs, outputs]);
        if rows.is_multiple_of(splits) {
            let batched = Function::of(move |tensors| {
                let x = tensors
                    .float::<2>()
                    .reshape([splits, rows / splits, inputs]);
                let weights = tensors
                    .float::<2>()
                    .unsqueeze::<3>()
                    .expand([splits, inputs, outputs]);
                x.matmul(weights).reshape([rows, outputs])
            });
            versions.push(Baseline::new("batched", batched));
        }
        versions
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        product_cost(self, self.inputs, dtype)
    }

    fn is_linear(&self) -> bool {
        true
    }
}

/// The cost of `product`, if its left factor is made from rows of `stored_width`.
fn product_cost(product: &Linear, stored_width: usize, dtype: DType) -> [Cost; 2] {
    let Linear {
        rows,
        inputs,
        outputs,
    } = *product;
    // The backward pass reads both factors and writes their gradients, in two products.
    [1, 2].map(|times| Cost {
        bytes: (times * (rows * stored_width + inputs * outputs) + rows * outputs) * dtype.size(),
        flops: times * 2 * rows * inputs * outputs,
    })
}

#[derive(Debug, Serialize, Deserialize)]
struct WindowLinear {
    outputs: usize,
    #[serde(flatten)]
    windows: Seq2col,
}

impl WindowLinear {
    fn product(&self) -> Linear {
        let [rows, width] = self.windows.batch.packed_shape();
        Linear {
            rows,
            inputs: self.windows.slots() * width,
            outputs: self.outputs,
        }
    }
}

impl Op for WindowLinear {
    fn inputs(&self) -> Vec<Operand> {
        vec![
            self.windows.inputs().remove(0),
            self.product().inputs().remove(1),
        ]
    }

    fn outputs(&self) -> Vec<Operand> {
        self.product().outputs()
    }

    fn function(&self, device: &Device) -> Function {
        let (segments, window) = (self.windows.batch.segments(device), self.windows.window);
        Function::of(move |inputs| {
            burn_kindling::window_linear(inputs.float(), inputs.float(), &segments, window)
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        use crate::ragged::oracle::{seq2col, seq2col_backward};
        let (lengths, window) = (&self.windows.batch.lengths, self.windows.window);
        let factors = [seq2col(&inputs[0], lengths, window), inputs[1].clone()];
        let mut outcome = self.product().oracle(&factors, incoming);
        outcome.grads[0] = seq2col_backward(lengths, window, &outcome.grads[0]);
        outcome
    }

    /// Each way of making the windows, before each way of multiplying them.
    fn baselines(&self, device: &Device, dtype: DType) -> Vec<Baseline> {
        let mut versions = Vec::new();
        for windows in self.windows.baselines(device, dtype) {
            for product in self.product().baselines(device, dtype) {
                let (name, unfold) = (
                    format!("{}, {}", windows.name, product.name),
                    windows.function.clone(),
                );
                let function = Function::new(move |inputs| {
                    let [x, weight] = unpack(inputs);
                    product
                        .function
                        .apply([unfold.apply(vec![x]), vec![weight]].concat())
                });
                let mut version = Baseline::new(&name, function);
                version.trains = windows.trains;
                versions.push(version);
            }
        }
        versions
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        product_cost(&self.product(), self.windows.batch.width, dtype)
    }

    fn is_linear(&self) -> bool {
        true
    }
}
