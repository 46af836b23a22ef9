use burn::tensor::activation::silu;
use burn_kindling::CausalConvInput;
use kindling_kernels::recurrent as kernels;

use super::{
    LEAST_LIMITS, all_in_halves, benchmark_batches, drawn, generation_batch, in_full_precision,
    next_if, oracle,
};
use crate::prelude::*;
use crate::ragged::Batch;
use crate::ragged::oracle::spans;
use crate::samples::random_lengths;

pub fn causal_conv1d() -> Entry {
    let call = |batch, taps, [bias, initial, silu]: [bool; 3]| {
        Case::from(CausalConv {
            taps,
            bias,
            initial,
            silu,
            batch,
        })
    };
    let full = move |batch, taps| call(batch, taps, [true; 3]);
    let as_in_mamba = move |batch| call(batch, 4, [true, false, true]);
    let short = |width| Batch::new(random_lengths(40, 0..=9), width);
    Entry {
        typical: vec![full(Batch::uneven(), 4)],
        edges: vec![
            call(Batch::new([63, 1, 65], 5), 3, [false; 3]).transposed(),
            all_in_halves(full(Batch::uneven(), 4)),
            full(short(8), 16).on_gpu(),
            full(Batch::many(2), 2).on_gpu(),
        ],
        kernels: vec![
            full(short(16), 4).mostly_on_gpu(),
            call(Batch::new([1, 300, 0, 2], 13), 7, [false, true, false]).on_gpu(),
            full(short(6), 2).only_in(&LEAST_LIMITS),
        ],
        examples: vec![("causal_conv1d", as_in_mamba(Batch::example()))],
        conformance: vec![full(Batch::for_conformance(), 3)],
        repeats: Box::new(move |rows| vec![full(Batch::new(sizes::skewed(rows), 24), 4)]),
        benchmarks: Box::new(move |scale| {
            let named = |name| format!("{name}, width 4096, 4 taps, silu");
            let classed = [Main, Main, Awkward]
                .into_iter()
                .zip(benchmark_batches(scale, 4096));
            let whole =
                classed.map(|(class, (name, batch))| class.of(named(name), as_in_mamba(batch)));
            let (name, batch) = generation_batch(scale, 4096);
            whole
                .chain([Extra.of(named(name), full(batch, 4))])
                .collect()
        }),
        ..Entry::new((drawn(2..=6), any::<[bool; 3]>()).prop_map(
            |((batch, taps), [bias, initial, silu])| CausalConv {
                taps,
                bias,
                initial,
                silu,
                batch,
            },
        ))
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct CausalConv {
    taps: usize,
    bias: bool,
    initial: bool,
    silu: bool,
    #[serde(flatten)]
    batch: Batch,
}

impl CausalConv {
    fn state_shape(&self) -> [usize; 3] {
        [self.batch.lengths.len(), self.taps - 1, self.batch.width]
    }

    fn described<'a>(&self, inputs: &'a [TensorHandle]) -> kernels::CausalConv<'a> {
        let mut conv = kernels::CausalConv::new(&inputs[0], &inputs[1]);
        let rest = &mut inputs[2..].iter();
        (conv.bias, conv.initial) = (next_if(rest, self.bias), next_if(rest, self.initial));
        conv.silu = self.silu;
        conv
    }

    /// A step of generation in stock Burn.
    fn one_step(&self) -> Function {
        let activated = self.silu;
        Function::of_many(move |inputs| {
            let (x, weight) = (inputs.float::<2>(), inputs.float::<2>());
            let (bias, initial) = (inputs.float::<1>(), inputs.float::<3>());
            let dtype = x.dtype();
            let window = Tensor::cat(vec![initial, x.cast(weight.dtype()).unsqueeze_dim(1)], 1);
            let sums = (window.clone() * weight.transpose().unsqueeze()).sum_dim(1);
            let y = sums.squeeze_dim::<2>(1) + bias.unsqueeze();
            let y = if activated { silu(y) } else { y };
            vec![y.cast(dtype).into(), window.slice_dim(1, 1..).into()]
        })
    }
}

impl Op for CausalConv {
    fn inputs(&self) -> Vec<Operand> {
        let width = self.batch.width;
        let always = [
            Operand::new("x", &self.batch.packed_shape()),
            in_full_precision("weight", &[width, self.taps]).sampled(|sample| sample / 4.0),
        ];
        let bias = self.bias.then(|| in_full_precision("bias", &[width]));
        let initial = self
            .initial
            .then(|| in_full_precision("initial", &self.state_shape()));
        always.into_iter().chain(bias).chain(initial).collect()
    }

    fn outputs(&self) -> Vec<Operand> {
        let y = Operand::new("y", &self.batch.packed_shape());
        vec![y, in_full_precision("finals", &self.state_shape())]
    }

    fn function(&self, device: &Device) -> Function {
        let segments = self.batch.segments(device);
        let Self {
            bias,
            initial,
            silu,
            ..
        } = *self;
        Function::of_many(move |inputs| {
            let mut input = CausalConvInput::new(inputs.float(), inputs.float()).with_silu(silu);
            if bias {
                input = input.with_bias(inputs.float());
            }
            if initial {
                input = input.with_initial(inputs.float());
            }
            let (y, finals) = burn_kindling::causal_conv1d(input, &segments);
            vec![y.into(), finals.into()]
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let rest = &mut inputs[2..].iter();
        let zeros = [
            Array::full(&[self.batch.width], 0.0),
            Array::full(&self.state_shape(), 0.0),
        ];
        let bias = next_if(rest, self.bias).unwrap_or(&zeros[0]);
        let initial = next_if(rest, self.initial).unwrap_or(&zeros[1]);
        let (all, incoming) = (
            [&inputs[0], &inputs[1], bias, initial],
            [&incoming[0], &incoming[1]],
        );
        let (outputs, grads) = oracle::causal_conv1d(all, &self.batch.lengths, self.silu, incoming);
        let mut grads = Vec::from(grads);
        if !self.bias {
            grads.remove(2);
        }
        Outcome::new(outputs, grads)
    }

    /// For a call with a bias. With initial states, each segment must have one row.
    fn baselines(&self, device: &Device, _: DType) -> Vec<Baseline> {
        if self.initial {
            return vec![Baseline::new("one step", self.one_step())];
        }
        let ([rows, width], history) = (self.batch.packed_shape(), self.taps - 1);
        let (spans, state_shape, activated) =
            (spans(&self.batch.lengths), self.state_shape(), self.silu);
        let outside = |tap| {
            let positions = self.batch.lengths.iter().flat_map(|&len| 0..len);
            baseline::row_mask(positions.map(|t| t + tap < history), width, device)
        };
        let masks = Vec::from_iter((0..self.taps).map(outside));
        let slots = || {
            spans
                .iter()
                .flat_map(|span| (0..history).map(move |slot| (span, slot)))
        };
        let absent = slots().map(|(span, slot)| span.len() + slot < history);
        let absent = baseline::row_mask(absent, width, device);
        let last =
            baseline::row_indices(slots().map(|(span, slot)| span.end + slot), width, device);
        let shifted = Function::of_many(move |inputs| {
            let (x, weight, bias) = (
                inputs.float::<2>(),
                inputs.float::<2>(),
                inputs.float::<1>(),
            );
            let edge = Tensor::zeros([history, width], (&x.device(), x.dtype()));
            let (dtype, padded) = (x.dtype(), Tensor::cat(vec![edge, x], 0));
            let mut y = bias.unsqueeze::<2>().cast(dtype);
            for (tap, mask) in masks.iter().enumerate() {
                let weights = weight
                    .clone()
                    .narrow(1, tap, 1)
                    .reshape([1, width])
                    .cast(dtype);
                y = y + padded
                    .clone()
                    .narrow(0, tap, rows)
                    .mask_fill(mask.clone(), 0)
                    * weights;
            }
            let finals = padded.gather(0, last.clone()).mask_fill(absent.clone(), 0);
            let finals = finals.reshape(state_shape).cast(weight.dtype());
            vec![if activated { silu(y) } else { y }.into(), finals.into()]
        });
        vec![Baseline::new("shift, mask and add", shifted)]
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        let segments = on.segments(&self.batch.lengths);
        kernels::causal_conv1d(on, self.described(&inputs), &segments).map(Vec::from)
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let segments = on.segments(&self.batch.lengths);
        Backward::found(vec![], move |[grad, of_finals]| {
            let conv = self.described(&inputs);
            let grads =
                kernels::causal_conv1d_backward(on, conv, &segments, &grad, Some(&of_finals))?;
            Ok([grads.x, grads.weight]
                .into_iter()
                .chain(grads.bias)
                .chain(grads.initial)
                .collect())
        })
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        let states = self.state_shape().iter().product::<usize>() * dtype.size().max(4);
        // The backward pass reads the inputs, and also writes their gradients.
        [1, 2].map(|times| {
            let rows = self.batch.moving((times + 1) * self.batch.rows(), dtype);
            Cost::moving(rows.bytes + (times * usize::from(self.initial) + 1) * states)
        })
    }
}
