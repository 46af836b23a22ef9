use burn::tensor::activation::{log_softmax, softmax};
use kindling_kernels::ragged::{self as kernels, SoftmaxForm};
use serde_json::json;

use super::{Batch, oracle};
use crate::prelude::*;
use crate::samples::random_lengths;

pub fn segment_softmax() -> Entry {
    entry("segment_softmax", Form::Weights)
}

pub fn segment_log_softmax() -> Entry {
    entry("segment_log_softmax", Form::Logs)
}

pub fn segment_logsumexp() -> Entry {
    entry("segment_logsumexp", Form::LogSum)
}

fn entry(name: &'static str, form: Form) -> Entry {
    let call = move |batch| Case::from(Softmax { form, batch });
    let many = call(Batch::many(1));
    let mut edges = vec![
        call(Batch::new([5, 1, 9], 8)).transposed(),
        if form == Form::Weights {
            many
        } else {
            many.on_gpu()
        },
    ];
    edges.extend(Batch::empties().map(call));
    Entry {
        typical: vec![call(Batch::uneven())],
        edges,
        kernels: kernel_cases(form),
        implied: json!({ "form": form }),
        examples: vec![(name, call(Batch::example()))],
        conformance: vec![call(Batch::for_conformance()).with("x", |x| x.ranging([-10.0, 10.0]))],
        repeats: Box::new(move |rows| {
            let (mut skewed, mut short) = (sizes::skewed(rows), sizes::short_and(&[], rows));
            // Results must be finite, which an empty segment's log sum is not.
            for lengths in [&mut skewed, &mut short] {
                lengths.retain(|&len| len > 0 || form != Form::LogSum);
            }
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
        ..Entry::new(Batch::drawn().prop_map(move |batch| Softmax { form, batch }))
    }
}

fn kernel_cases(form: Form) -> Vec<Case> {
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
    let call = |lengths: &[usize], width| {
        let batch = Batch::new(lengths, width);
        // A gradient that is the same down each column would cancel to nothing, and test nothing.
        Case::from(Softmax { form, batch })
            .with("x", masked)
            .with("y", Operand::varied)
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
        // margins and with none, and segments at every place in a run. A log sum's gradient takes it
        // only if no segment is empty.
        call(
            &random_lengths(201, usize::from(form == Form::LogSum)..=80),
            1,
        ),
        call(&[[256, 255, 1, 256]; 9].concat(), 1).mostly_on_gpu(),
        call(&[1; 4099], 1).mostly_on_gpu(),
        call(&[3], 1).mostly_on_gpu(),
    ];
    // The other forms walk the rows in the same way.
    if form != Form::Weights {
        let quick = |(number, case): (usize, Case)| match number {
            0 | 4 => case.mostly_on_gpu(),
            _ => case.on_gpu(),
        };
        return cases.into_iter().enumerate().map(quick).collect();
    }
    let other = [Variant(DType::F32, Layout::Dense, Force::OtherCollectives)];
    let again = cases
        .clone()
        .into_iter()
        .chain([call(&[5, 40_002, 0, 1], 3)]);
    cases.extend(again.map(|case| case.only_in(&other).quick_in(&other)));
    cases
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Form {
    Weights,
    Logs,
    LogSum,
}

impl Form {
    fn for_kernels(self) -> SoftmaxForm {
        match self {
            Self::Weights => SoftmaxForm::Weights,
            Self::Logs => SoftmaxForm::Logs,
            Self::LogSum => SoftmaxForm::LogSum,
        }
    }

    /// In stock ops, on `[segments, length, width]`.
    fn of_groups(self, groups: Tensor<3>) -> Tensor<3> {
        match self {
            Self::Weights => softmax(groups, 1),
            Self::Logs => log_softmax(groups, 1),
            Self::LogSum => {
                let largest = groups.clone().detach().max_dim(1);
                (groups - largest.clone()).exp().sum_dim(1).log() + largest
            }
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Softmax {
    form: Form,
    #[serde(flatten)]
    batch: Batch,
}

impl Op for Softmax {
    fn inputs(&self) -> Vec<Operand> {
        vec![Operand::new("x", &self.batch.packed_shape())]
    }

    fn outputs(&self) -> Vec<Operand> {
        let shape = match self.form {
            Form::LogSum => self.batch.pooled_shape(),
            _ => self.batch.packed_shape(),
        };
        vec![Operand::new("y", &shape)]
    }

    fn function(&self, device: &Device) -> Function {
        let op = match self.form {
            Form::Weights => burn_kindling::segment_softmax,
            Form::Logs => burn_kindling::segment_log_softmax,
            Form::LogSum => burn_kindling::segment_logsumexp,
        };
        self.batch.function(device, op)
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let (x, lengths, grad) = (&inputs[0], &self.batch.lengths, &incoming[0]);
        let (y, of_x) = match self.form {
            Form::Weights => (
                oracle::softmax(x, lengths),
                oracle::softmax_backward(x, lengths, grad),
            ),
            Form::Logs => (
                oracle::log_softmax(x, lengths),
                oracle::log_softmax_backward(x, lengths, grad),
            ),
            Form::LogSum => (
                oracle::logsumexp(x, lengths),
                oracle::logsumexp_backward(x, lengths, grad),
            ),
        };
        Outcome::new([y], [of_x])
    }

    fn baselines(&self, device: &Device, dtype: DType) -> Vec<Baseline> {
        const NAME: &str = "pad and softmax";
        let form = self.form;
        if let Some(reshaped) = self
            .batch
            .by_runs(move |groups| form.of_groups(groups).flatten(0, 1))
        {
            return vec![Baseline::new(NAME, reshaped)];
        }
        let longest = self.batch.longest();
        let pad = self.batch.stock_pad(longest, f64::NEG_INFINITY, device);
        let unpad = self.batch.stock_unpad(longest, device);
        let padded = Function::unary(move |x| match form {
            Form::LogSum => form.of_groups(pad(x)).flatten(0, 1),
            _ => unpad(form.of_groups(pad(x))),
        });
        Baseline::new(NAME, padded).gathering(dtype)
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        Ok(vec![kernels::softmax_form(
            on,
            &inputs[0],
            &on.segments(&self.batch.lengths),
            self.form.for_kernels(),
        )?])
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let segments = on.segments(&self.batch.lengths);
        Backward::found(vec![], move |[grad]| {
            Ok(vec![kernels::softmax_form_backward(
                on,
                &inputs[0],
                &grad,
                &segments,
                self.form.for_kernels(),
            )?])
        })
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        let results = self.outputs()[0].shape[0];
        [1, 2].map(|tensors| {
            self.batch
                .moving(tensors * self.batch.rows() + results, dtype)
        })
    }
}
