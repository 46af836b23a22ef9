use burn::tensor::activation::softmax;
use kindling_kernels::ragged as kernels;

use super::{Batch, oracle};
use crate::prelude::*;
use crate::samples::random_lengths;

pub fn segment_softmax() -> Entry {
    let call = |batch| Case::from(Softmax { batch });
    let mut edges = vec![
        call(Batch::new([5, 1, 9], 8)).transposed(),
        call(Batch::many(1)),
    ];
    edges.extend(Batch::empties().map(call));
    Entry {
        typical: vec![call(Batch::uneven())],
        edges,
        kernels: kernel_cases(),
        examples: vec![("segment_softmax", call(Batch::example()))],
        conformance: vec![call(Batch::for_conformance()).with("x", |x| x.ranging([-10.0, 10.0]))],
        repeats: Box::new(move |rows| {
            let (skewed, short) = (sizes::skewed(rows), sizes::short_and(&[], rows));
            let batches = [
                Batch::new(&skewed[..], 40),
                Batch::new(skewed, 1),
                Batch::new(short, 1),
            ];
            batches.map(call).into()
        }),
        benchmarks: Box::new(move |scale| {
            let batches = [
                (Main, Batch::in_32s(scale)),
                (Awkward, Batch::in_sentences(scale)),
                (Awkward, Batch::half_in_one(scale)),
                (Awkward, Batch::one_column(scale)),
            ];
            batches
                .map(|(class, (name, batch))| class.of(name, call(batch)))
                .into()
        }),
        ..Entry::new(Batch::drawn().prop_map(|batch| Softmax { batch }))
    }
}

fn kernel_cases() -> Vec<Case> {
    // Some of the rows are masked out. NaN and +inf are rare, so that most long columns have none.
    let masked = |x: Operand| {
        x.with_specials(4000).sampled(|score| {
            if score < -3.0 {
                f64::NEG_INFINITY
            } else {
                score
            }
        })
    };
    // A gradient that is the same down each column would cancel to nothing, and test nothing.
    let varied = |y: Operand| {
        y.laid_out(|layout| {
            if layout == Layout::RepeatedRows {
                Layout::Dense
            } else {
                layout
            }
        })
    };
    let call = |lengths: &[usize], width| {
        let batch = Batch::new(lengths, width);
        Case::from(Softmax { batch })
            .with("x", masked)
            .with("y", varied)
    };
    let mut skewed = random_lengths(200, 0..=3);
    skewed.splice(90..90, [1500, 0, 257, 5, 700]);
    let mut cases = vec![
        // Between them: rows past the tiles, groups within and across planes, a part-filled block
        // of columns, and cut segments beside listed ones that are not cut.
        call(&skewed, 40),
        call(&random_lengths(101, 0..=80), 2).mostly_on_gpu(),
        call(&[2, 300, 4200], 8).mostly_on_gpu(),
        call(&[2, 300, 4200], 40).mostly_on_gpu(),
        // One column has a kernel of its own. These give it several windows, with the widest
        // margins and with none, and segments at every place in a run.
        call(&random_lengths(201, 0..=80), 1),
        call(&[[256, 255, 1, 256]; 9].concat(), 1).mostly_on_gpu(),
        call(&[1; 4099], 1).mostly_on_gpu(),
        call(&[3], 1).mostly_on_gpu(),
    ];
    let other = [Variant(DType::F32, Layout::Dense, Force::OtherCollectives)];
    let again = cases
        .clone()
        .into_iter()
        .chain([call(&[5, 40_002, 0, 1], 3)]);
    cases.extend(again.map(|case| case.only_in(&other).quick_in(&other)));
    cases
}

#[derive(Debug, Serialize, Deserialize)]
struct Softmax {
    #[serde(flatten)]
    batch: Batch,
}

impl Op for Softmax {
    fn inputs(&self) -> Vec<Operand> {
        vec![Operand::new("x", &self.batch.packed_shape())]
    }

    fn outputs(&self) -> Vec<Operand> {
        vec![Operand::new("y", &self.batch.packed_shape())]
    }

    fn function(&self, device: &Device) -> Function {
        self.batch.function(device, burn_kindling::segment_softmax)
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let (x, lengths) = (&inputs[0], &self.batch.lengths);
        let of_x = oracle::softmax_backward(x, lengths, &incoming[0]);
        Outcome::new([oracle::softmax(x, lengths)], [of_x])
    }

    fn baselines(&self, device: &Device, dtype: DType) -> Vec<Baseline> {
        const NAME: &str = "pad and softmax";
        if let Some(reshaped) = self
            .batch
            .by_runs(|groups| softmax(groups, 1).flatten(0, 1))
        {
            return vec![Baseline::new(NAME, reshaped)];
        }
        let longest = self.batch.longest();
        let pad = self.batch.stock_pad(longest, f64::NEG_INFINITY, device);
        let unpad = self.batch.stock_unpad(longest, device);
        Baseline::new(NAME, Function::unary(move |x| unpad(softmax(pad(x), 1)))).gathering(dtype)
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        Ok(vec![kernels::softmax(
            on,
            &inputs[0],
            &on.segments(&self.batch.lengths),
        )?])
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let segments = on.segments(&self.batch.lengths);
        Backward::found(vec![], move |[grad]| {
            Ok(vec![kernels::softmax_backward(
                on, &inputs[0], &grad, &segments,
            )?])
        })
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        [2, 3].map(|tensors| self.batch.moving(tensors * self.batch.rows(), dtype))
    }
}
