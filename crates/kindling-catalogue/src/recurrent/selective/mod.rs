mod baseline;

use burn_kindling::SelectiveInput;
use kindling_kernels::recurrent as kernels;

use super::{
    LEAST_LIMITS, all_in_halves, benchmark_batches, drawn, generation_batch, in_full_precision,
    next_if, only_present, oracle,
};
use crate::prelude::*;
use crate::ragged::Batch;

pub fn selective_scan() -> Entry {
    let call = |batch, states, options| Case::from(Selective::new(batch, states, options));
    let full = move |batch, states| call(batch, states, [true; 5]);
    let as_in_mamba = move |batch, states| call(batch, states, [true, true, true, false, true]);
    // Several chunks in one segment, and a part-filled tile, block of channels and stage of states.
    let long = |width| Batch::new([0, 3, 150, 0, 17], width);
    // So slow that a segment's first rows still count at its last.
    let lasting = |case: Case| case.with("a", |a| a.sampled(|sample| -sample.abs() / 64.0));
    // Equal rows make equal rounding errors, which a lasting state adds up past what f32 allows.
    let unrepeated = |case: Case| {
        let names = ["x", "delta", "y"].into_iter();
        names.fold(case, |case, name| case.with(name, Operand::varied))
    };
    Entry {
        typical: vec![full(Batch::uneven(), 3)],
        edges: vec![
            call(Batch::new([5, 1, 9], 6), 1, [false; 5]).transposed(),
            all_in_halves(full(Batch::uneven(), 3)),
            full(Batch::new([1; 5], 40), 16).on_gpu(),
            full(Batch::new([70], 2), 256).on_gpu(),
            // On the CPU runtime, one unit adds up every segment's gradient of `a`.
            full(Batch::many(1), 2),
        ],
        kernels: vec![
            unrepeated(lasting(full(long(35), 19))).mostly_on_gpu(),
            full(Batch::new([5, 0, 9], 35), 19).on_gpu(),
            lasting(full(long(133), 2)).only_in(&LEAST_LIMITS),
        ],
        examples: vec![("selective_scan", as_in_mamba(Batch::example(), 4))],
        conformance: vec![full(Batch::for_conformance(), 3)],
        repeats: Box::new(move |rows| vec![full(Batch::new(sizes::skewed(rows / 4), 40), 3)]),
        benchmarks: Box::new(move |scale| {
            let named = |name, case| Extra.of(format!("{name}, width 1536, n 16, gated"), case);
            let states = scale.pick(16, 2);
            let whole = benchmark_batches(scale, 1536)
                .map(|(name, batch)| named(name, as_in_mamba(batch, states)));
            let (name, batch) = generation_batch(scale, 1536);
            let step = named(name, full(batch, states));
            whole.into_iter().chain([step]).collect()
        }),
        ..Entry::new(
            (drawn(1..=5), any::<[bool; 5]>())
                .prop_map(|((batch, states), options)| Selective::new(batch, states, options)),
        )
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Selective {
    states: usize,
    skip: bool,
    gate: bool,
    delta_bias: bool,
    initial: bool,
    softplus: bool,
    #[serde(flatten)]
    batch: Batch,
}

impl Selective {
    fn new(
        batch: Batch,
        states: usize,
        [skip, gate, delta_bias, initial, softplus]: [bool; 5],
    ) -> Self {
        Self {
            states,
            skip,
            gate,
            delta_bias,
            initial,
            softplus,
            batch,
        }
    }

    /// Which of the nine inputs the call has.
    fn present(&self) -> [bool; 9] {
        [
            true,
            true,
            true,
            true,
            true,
            self.skip,
            self.gate,
            self.delta_bias,
            self.initial,
        ]
    }

    fn state_shape(&self) -> [usize; 3] {
        [self.batch.lengths.len(), self.batch.width, self.states]
    }

    /// The samples keep every result within an f16's range, and every time step positive.
    fn every_input(&self) -> [Operand; 9] {
        let (shape @ [rows, width], states) = (self.batch.packed_shape(), self.states);
        let small =
            |name, shape: &[usize]| Operand::new(name, shape).sampled(|sample| sample / 4.0);
        let time = |operand: Operand| match self.softplus {
            true => operand
                .sampled(|sample| sample / 2.0 - 1.0)
                .ranging([-3.0, 1.0]),
            false => operand
                .sampled(|sample| sample.abs() / 8.0)
                .ranging([0.0, 0.5]),
        };
        let a = in_full_precision("a", &[width, states]).sampled(|sample| -sample.abs() / 2.0);
        [
            small("x", &shape),
            time(Operand::new("delta", &shape)),
            a.ranging([-2.0, -0.1]),
            small("b", &[rows, states]),
            small("c", &[rows, states]),
            in_full_precision("skip", &[width]),
            Operand::new("gate", &shape),
            time(in_full_precision("delta_bias", &[width])),
            in_full_precision("initial", &self.state_shape()),
        ]
    }

    fn described<'a>(&self, inputs: &'a [TensorHandle]) -> kernels::Selective<'a> {
        let mut scan =
            kernels::Selective::new(&inputs[0], &inputs[1], &inputs[2], &inputs[3], &inputs[4]);
        let given = &mut inputs.iter();
        [.., scan.skip, scan.gate, scan.delta_bias, scan.initial] =
            self.present().map(|present| next_if(given, present));
        scan.softplus = self.softplus;
        scan
    }
}

impl Op for Selective {
    fn inputs(&self) -> Vec<Operand> {
        only_present(self.present(), self.every_input())
    }

    fn outputs(&self) -> Vec<Operand> {
        let y = Operand::new("y", &self.batch.packed_shape());
        vec![y, in_full_precision("finals", &self.state_shape())]
    }

    fn function(&self, device: &Device) -> Function {
        let segments = self.batch.segments(device);
        let Self {
            skip,
            gate,
            delta_bias,
            initial,
            softplus,
            ..
        } = *self;
        Function::of_many(move |inputs| {
            let [x, delta, a, b, c] = [(); 5].map(|()| inputs.float());
            let mut input = SelectiveInput::new(x, delta, a, b, c).with_softplus(softplus);
            if skip {
                input = input.with_skip(inputs.float());
            }
            if gate {
                input = input.with_gate(inputs.float());
            }
            if delta_bias {
                input = input.with_delta_bias(inputs.float());
            }
            if initial {
                input = input.with_initial(inputs.float());
            }
            let (y, finals) = burn_kindling::selective_scan(input, &segments);
            vec![y.into(), finals.into()]
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let zeros = self
            .every_input()
            .map(|input| Array::full(&input.shape, 0.0));
        let (given, present) = (&mut inputs.iter(), self.present());
        let all = std::array::from_fn(|i| next_if(given, present[i]).unwrap_or(&zeros[i]));
        let (options, incoming) = ([self.softplus, self.gate], [&incoming[0], &incoming[1]]);
        let (outputs, grads) = oracle::selective_scan(all, &self.batch.lengths, options, incoming);
        Outcome::new(outputs, only_present(self.present(), grads))
    }

    fn baselines(&self, device: &Device, _: DType) -> Vec<Baseline> {
        vec![match self.initial {
            true => Baseline::new("one step", baseline::one_step()),
            false => Baseline::new(
                "odd-even recursion",
                baseline::by_recursion(&self.batch, self.states, device),
            ),
        }]
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        let segments = on.segments(&self.batch.lengths);
        kernels::selective_scan(on, self.described(&inputs), &segments).map(Vec::from)
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let segments = on.segments(&self.batch.lengths);
        Backward::found(vec![], move |[grad, of_finals]| {
            let scan = self.described(&inputs);
            let of =
                kernels::selective_scan_backward(on, scan, &segments, &grad, Some(&of_finals))?;
            let optional = [of.skip, of.gate, of.delta_bias, of.initial]
                .into_iter()
                .flatten();
            Ok([of.x, of.delta, of.a, of.b, of.c]
                .into_iter()
                .chain(optional)
                .collect())
        })
    }

    /// The backward pass reads every input and the incoming gradients, and writes as much as it
    /// read of the inputs.
    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        let [inputs, outputs] =
            [self.inputs(), self.outputs()].map(|all| Operand::bytes(&all, dtype));
        [inputs + outputs, 2 * inputs + outputs].map(Cost::moving)
    }
}
