use burn::tensor::IndexingUpdateOp;
use burn_kindling::Pooling;
use kindling_kernels::ragged as kernels;
use serde_json::json;

use super::broadcast::Broadcast;
use super::{Batch, oracle};
use crate::prelude::*;
use crate::samples::random_lengths;

pub fn segment_sum() -> Entry {
    let call = |batch| Pool::case(Pooling::Sum, batch);
    let mut entry = entry("segment_sum", Pooling::Sum);
    // Long segments are cut at multiples of a power of two. These end before, at and after one.
    entry
        .edges
        .push(call(Batch::new([4095, 4097, 4097, 4095], 24)));
    Entry {
        repeats: Box::new(move |rows| {
            let narrow = Batch::new(sizes::short_and(&[], rows), 3);
            vec![call(Batch::new(sizes::skewed(rows), 40)), call(narrow)]
        }),
        benchmarks: Box::new(move |scale| {
            let (name, column) = Batch::one_column(scale);
            let three_columns = Batch::up_to(scale, [1 << 24, 3], 80);
            let mut cases = benchmarks(Pooling::Sum, scale);
            cases.push(Awkward.of(name, call(column)));
            cases.push(Awkward.of("16Mx3, lengths 1 to 80", call(three_columns)));
            cases
        }),
        ..entry
    }
}

pub fn segment_mean() -> Entry {
    Entry {
        repeats: Box::new(|rows| {
            vec![Pool::case(
                Pooling::Mean,
                Batch::new(sizes::skewed(rows), 3),
            )]
        }),
        ..entry("segment_mean", Pooling::Mean)
    }
}

pub fn segment_max() -> Entry {
    with_indices(
        entry("segment_max", Pooling::Max),
        "segment_max_with_indices",
        Pooling::Max,
    )
}

pub fn segment_min() -> Entry {
    let entry = Entry {
        benchmarks: Box::new(|scale| benchmarks(Pooling::Min, scale).drain(..1).collect()),
        ..entry("segment_min", Pooling::Min)
    };
    with_indices(entry, "segment_min_with_indices", Pooling::Min)
}

fn entry(name: &'static str, pooling: Pooling) -> Entry {
    let call = move |batch| Pool::case(pooling, batch);
    let mut edges = vec![
        call(Batch::new([5, 1, 9], 6)).transposed(),
        call(Batch::many(2)),
    ];
    edges.extend(Batch::empties().map(call));
    Entry {
        typical: vec![call(Batch::uneven())],
        edges,
        kernels: kernel_cases(pooling),
        examples: vec![(name, call(Batch::example()))],
        conformance: vec![call(Batch::for_conformance())],
        repeats: Box::new(move |rows| vec![call(Batch::new(sizes::skewed(rows), 40))]),
        benchmarks: Box::new(move |scale| benchmarks(pooling, scale)),
        implied: json!({ "pooling": pooling }),
        ..Entry::new(
            (Batch::drawn(), any::<bool>()).prop_map(move |(batch, indices)| Pool {
                pooling,
                indices: indices && pooling.has_winner(),
                batch,
            }),
        )
    }
}

fn with_indices(mut entry: Entry, name: &'static str, pooling: Pooling) -> Entry {
    let call = |batch| {
        Case::from(Pool {
            pooling,
            indices: true,
            batch,
        })
    };
    entry.typical.push(call(Batch::uneven()));
    entry
        .edges
        .push(call(Batch::new([5, 1, 9], 6)).transposed().on_gpu());
    entry.edges.push(call(Batch::many(2)).on_gpu());
    entry.edges.extend(Batch::empties().map(call));
    entry.examples.push((name, call(Batch::example())));
    entry
        .conformance
        .push(call(Batch::for_conformance()).tying());
    entry
}

/// Lengths and widths that between them reach every part of the plan: shallow and deep groups of
/// units, folded rows with and without a tail, several blocks of columns, and segments in chunks.
fn kernel_cases(pooling: Pooling) -> Vec<Case> {
    let batches = [
        Batch::new([0, 3, 2500, 0, 257, 256, 1100, 1], 24),
        Batch::new(random_lengths(60, 0..=9), 3),
        Batch::new([1, 300, 2], 97),
        Batch::new(random_lengths(301, 0..=80), 1),
        Batch::new(random_lengths(60, 1..=9), 3),
        Batch::new([2, 700, 5], 536),
        Batch::new([5, 140_002, 0, 1], 1),
    ];
    let case = |(number, batch): (usize, Batch)| {
        let indices = pooling.has_winner();
        let case = Case::from(Pool {
            pooling,
            indices,
            batch,
        })
        .with("x", |x| match indices {
            true => x.with_specials(400),
            // Small enough that a long sum of one repeated value still fits an f16.
            false => x.sampled(|sample| sample / 16.0),
        });
        // The mean differs from the sum only in its last step, and the minimum from the maximum
        // only in its comparison.
        match (pooling, number) {
            (Pooling::Sum | Pooling::Max, 0) => case,
            (Pooling::Sum | Pooling::Max, _) | (_, 0..=2) => case.mostly_on_gpu(),
            _ => case.on_gpu(),
        }
    };
    let count = if pooling == Pooling::Min {
        3
    } else {
        batches.len()
    };
    batches
        .into_iter()
        .take(count)
        .enumerate()
        .map(case)
        .collect()
}

fn benchmarks(pooling: Pooling, scale: Scale) -> Vec<Benchmark> {
    let batches = [
        (Main, Batch::in_32s(scale)),
        (Awkward, Batch::half_in_one(scale)),
    ];
    batches
        .map(|(class, (name, batch))| class.of(name, Pool::case(pooling, batch)))
        .into()
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Pool {
    pub pooling: Pooling,
    #[serde(default)]
    pub indices: bool,
    #[serde(flatten)]
    pub batch: Batch,
}

impl Pool {
    fn case(pooling: Pooling, batch: Batch) -> Case {
        Self {
            pooling,
            indices: false,
            batch,
        }
        .into()
    }

    fn scattered(&self, device: &Device) -> Baseline {
        let (shape, mean) = (self.batch.pooled_shape(), self.pooling == Pooling::Mean);
        let ids = baseline::row_indices(self.batch.ids(), self.batch.width, device);
        let lengths = baseline::indices(self.batch.lengths.iter().copied(), device);
        let lengths = lengths.float().unsqueeze_dim::<2>(1);
        let added = Function::unary(move |x: Tensor<2>| {
            let zeros = Tensor::zeros(shape, &x.device());
            let sums = zeros.scatter(0, ids.clone(), x, IndexingUpdateOp::Add);
            if mean { sums / lengths.clone() } else { sums }
        });
        Baseline::new("scatter", added).in_f32()
    }

    fn reduced(&self, device: &Device, dtype: DType) -> Vec<Baseline> {
        const NAME: &str = "pad and reduce";
        let Self {
            pooling, indices, ..
        } = *self;
        let reduce = move |groups: Tensor<3>| {
            let reduced = match pooling {
                Pooling::Sum => groups.sum_dim(1),
                Pooling::Mean => groups.mean_dim(1),
                Pooling::Min => groups.min_dim(1),
                _ => groups.max_dim(1),
            };
            reduced.squeeze_dim::<2>(1)
        };
        if let Some(reshaped) = self.batch.by_runs(reduce).filter(|_| !indices) {
            return vec![Baseline::new(NAME, reshaped)];
        }
        let identity = match pooling {
            Pooling::Sum => 0.0,
            Pooling::Max => f64::NEG_INFINITY,
            Pooling::Min => f64::INFINITY,
            // No padding leaves a mean as it is.
            _ => return vec![],
        };
        let pad = self.batch.stock_pad(self.batch.longest(), identity, device);
        let padded = Function::new(move |inputs| {
            let [x] = unpack(inputs);
            let (values, places) = match (indices, pooling) {
                (false, _) => return vec![reduce(pad(x.float())).into()],
                (true, Pooling::Min) => pad(x.float()).min_dim_with_indices(1),
                (true, _) => pad(x.float()).max_dim_with_indices(1),
            };
            vec![
                values.squeeze_dim::<2>(1).into(),
                places.squeeze_dim::<2>(1).into(),
            ]
        });
        Baseline::new(NAME, padded).gathering(dtype)
    }
}

impl Op for Pool {
    fn inputs(&self) -> Vec<Operand> {
        vec![Operand::new("x", &self.batch.packed_shape())]
    }

    fn outputs(&self) -> Vec<Operand> {
        let shape = self.batch.pooled_shape();
        let indices = self.indices.then(|| Operand::index("indices", &shape));
        [Operand::new("y", &shape)]
            .into_iter()
            .chain(indices)
            .collect()
    }

    fn function(&self, device: &Device) -> Function {
        let (batch, lowest) = (&self.batch, self.pooling == Pooling::Min);
        match self.pooling {
            Pooling::Sum => batch.function(device, burn_kindling::segment_sum),
            Pooling::Mean => batch.function(device, burn_kindling::segment_mean),
            _ if self.indices => {
                let segments = batch.segments(device);
                Function::new(move |inputs| {
                    let [x] = unpack(inputs);
                    let (values, places) = match lowest {
                        true => burn_kindling::segment_min_with_indices(x.float(), &segments),
                        false => burn_kindling::segment_max_with_indices(x.float(), &segments),
                    };
                    vec![values.into(), places.into()]
                })
            }
            Pooling::Min => batch.function(device, burn_kindling::segment_min),
            _ => batch.function(device, burn_kindling::segment_max),
        }
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let (x, lengths, grad) = (&inputs[0], &self.batch.lengths, &incoming[0]);
        let both = |(values, places)| vec![values, places];
        let (outputs, of_x) = match self.pooling {
            Pooling::Sum => (
                vec![oracle::sum(x, lengths)],
                oracle::sum_backward(lengths, grad),
            ),
            Pooling::Mean => (
                vec![oracle::mean(x, lengths)],
                oracle::mean_backward(lengths, grad),
            ),
            Pooling::Min => (
                both(oracle::min(x, lengths)),
                oracle::min_backward(x, lengths, grad),
            ),
            _ => (
                both(oracle::max(x, lengths)),
                oracle::max_backward(x, lengths, grad),
            ),
        };
        Outcome::new(outputs, [of_x])
    }

    fn baselines(&self, device: &Device, dtype: DType) -> Vec<Baseline> {
        let scattered = (!self.pooling.has_winner()).then(|| self.scattered(device));
        scattered
            .into_iter()
            .chain(self.reduced(device, dtype))
            .collect()
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        let segments = on.segments(&self.batch.lengths);
        Ok(vec![kernels::pool(
            on,
            &inputs[0],
            &segments,
            self.pooling,
        )?])
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let (segments, pooling) = (on.segments(&self.batch.lengths), self.pooling);
        let mut outputs = Vec::new();
        if pooling.has_winner() {
            let index = on.index_type(self.batch.longest(), self.indices);
            let found = kernels::pool_with_indices(on, &inputs[0], &segments, pooling, index)?;
            outputs = vec![found.0, found.1];
        }
        let winners = outputs.get(1).cloned();
        Backward::found(outputs, move |[grad]| {
            Ok(vec![kernels::pool_backward(
                on,
                &grad,
                winners.as_ref(),
                &segments,
                pooling,
            )?])
        })
    }

    fn cost(&self, on: &KernelContext, dtype: DType) -> [Cost; 2] {
        let [count, width] = self.batch.pooled_shape();
        let values = self.batch.moving(self.batch.rows() + count, dtype).bytes;
        let index = on.index_type(self.batch.longest(), self.indices).size();
        let winners = usize::from(self.pooling.has_winner()) * count * width * index;
        [values, values + winners].map(Cost::moving)
    }

    fn is_linear(&self) -> bool {
        !self.pooling.has_winner()
    }

    fn adjoint(&self) -> Option<Box<dyn Op>> {
        let batch = self.batch.clone();
        (self.pooling == Pooling::Sum).then(|| Box::new(Broadcast { batch }) as _)
    }
}
