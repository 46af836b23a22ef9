use kindling_kernels::ragged::{self as kernels, End};
use serde_json::json;

use super::{Batch, oracle};
use crate::prelude::*;

pub fn segment_first() -> Entry {
    Entry {
        benchmarks: Box::new(|scale| {
            let batch = Batch::equal(scale, [1 << 20, 256], 4);
            vec![Main.of("1Mx256, lengths 4", EndRows { last: false, batch })]
        }),
        ..entry("segment_first", false)
    }
}

pub fn segment_last() -> Entry {
    Entry {
        benchmarks: Box::new(|scale| {
            let batch = Batch::up_to(scale, [1 << 20, 256], 8);
            vec![Awkward.of("1Mx256, lengths 1 to 8", EndRows { last: true, batch })]
        }),
        ..entry("segment_last", true)
    }
}

fn entry(name: &'static str, last: bool) -> Entry {
    let call = move |batch| Case::from(EndRows { last, batch });
    let special = |batch| call(batch).with("x", |x| x.with_specials(50));
    let mut edges = vec![special(Batch::many(1))];
    edges.extend(Batch::empties().map(special));
    let mut kernels = Batch::for_copying().map(|batch| {
        special(batch)
            .with("y", |y| y.with_specials(50))
            .mostly_on_gpu()
    });
    if last {
        // The two ends share their kernels.
        kernels[0].tier = crate::Tier::Quick;
    }
    Entry {
        typical: vec![special(Batch::uneven())],
        edges,
        kernels: kernels.into(),
        examples: vec![(name, call(Batch::example()))],
        conformance: vec![call(Batch::for_conformance())],
        repeats: Box::new(move |rows| vec![call(Batch::new(sizes::skewed(rows), 40))]),
        implied: json!({ "last": last }),
        ..Entry::new(Batch::drawn().prop_map(move |batch| EndRows { last, batch }))
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct EndRows {
    last: bool,
    #[serde(flatten)]
    batch: Batch,
}

impl EndRows {
    fn end(&self) -> End {
        if self.last { End::Last } else { End::First }
    }
}

impl Op for EndRows {
    fn inputs(&self) -> Vec<Operand> {
        vec![Operand::new("x", &self.batch.packed_shape())]
    }

    fn outputs(&self) -> Vec<Operand> {
        vec![Operand::new("y", &self.batch.pooled_shape())]
    }

    fn function(&self, device: &Device) -> Function {
        match self.end() {
            End::First => self.batch.function(device, burn_kindling::segment_first),
            End::Last => self.batch.function(device, burn_kindling::segment_last),
        }
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let (x, lengths, grad) = (&inputs[0], &self.batch.lengths, &incoming[0]);
        let (value, of_x) = match self.end() {
            End::First => (
                oracle::first(x, lengths),
                oracle::first_backward(lengths, grad),
            ),
            End::Last => (
                oracle::last(x, lengths),
                oracle::last_backward(lengths, grad),
            ),
        };
        Outcome::new([value], [of_x])
    }

    fn baselines(&self, device: &Device, dtype: DType) -> Vec<Baseline> {
        let place = |len: usize| if self.last { len - 1 } else { 0 };
        let spans = oracle::spans(&self.batch.lengths).into_iter();
        let sources = spans.map(|span| span.start + place(span.len()));
        let sources = baseline::row_indices(sources, self.batch.width, device);
        let gathered = Function::unary(move |x: Tensor<2>| x.gather(0, sources.clone()));
        let mut versions = Baseline::new("gather", gathered).gathering(dtype);
        if let [[count, len, width]] = self.batch.runs()[..] {
            let start = place(len) * width;
            // The slice alone is a view, which launches nothing and holds all of `x`.
            let sliced =
                move |x: Tensor<2>| x.reshape([count, len * width]).narrow(1, start, width) * 1;
            versions.push(Baseline::new("slice", Function::unary(sliced)));
        }
        versions
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        let segments = on.segments(&self.batch.lengths);
        Ok(vec![kernels::end_rows(
            on,
            &inputs[0],
            &segments,
            self.end(),
        )?])
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        _: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let segments = on.segments(&self.batch.lengths);
        Backward::found(vec![], move |[grad]| {
            Ok(vec![kernels::end_rows_backward(
                on,
                &grad,
                &segments,
                self.end(),
            )?])
        })
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        let count = self.batch.lengths.len();
        [2 * count, count + self.batch.rows()].map(|rows| self.batch.moving(rows, dtype))
    }

    fn is_linear(&self) -> bool {
        true
    }
}
