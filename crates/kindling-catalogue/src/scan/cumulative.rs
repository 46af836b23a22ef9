//! The running sum, product, maximum, minimum and log-sum-exp.

use burn::tensor::{Int, kind::Numeric};
use burn_kindling::{ScanOp, ScanOptions};
use kindling_kernels::scan as kernels;
use serde_json::json;

use super::oracle::{self, Traversal};
use super::{LOOK_BACK, Sequences, baselines, tame_factor};
use crate::prelude::*;
use crate::ragged::{Batch, oracle::spans};

/// Stock scans read each element's whole prefix. Past this many reads, one call takes minutes.
const MOST_QUADRATIC_READS: usize = 1 << 41;

pub fn cumsum() -> Entry {
    let call = |sequences| Scan::case(ScanOp::Sum, sequences);
    let mut entry = entry("cumsum", ScanOp::Sum);
    let [.., reversed] = Traversal::along(&[0, 2]).every_way();
    entry.kernels.extend([
        call(Sequences::forced(&[700, 15], 1, None, 0)).mostly_on_gpu(),
        call(Sequences::forced(&[3, 9001], 1, LOOK_BACK, 1)).mostly_on_gpu(),
        call(Sequences::forced(&[2, 700, 24], 1, LOOK_BACK, 2).segmented(40)),
        call(Sequences::new(&[5, 6, 8], reversed)).mostly_on_gpu(),
    ]);
    entry
        .examples
        .push(("scan", call(Sequences::forced(&[160, 64, 1], 1, None, 3))));
    Entry {
        // On a GPU, the longer has many more tiles than can be in flight together.
        repeats: Box::new(move |rows| {
            [40, 320]
                .map(|each| call(Sequences::along(&[rows * each], 0)))
                .into()
        }),
        benchmarks: Box::new(move |scale| {
            let folded = |shape| call(Sequences::folded(scale, shape));
            let rows = scale.rows(1 << 26);
            let segments =
                Traversal::along(&[1]).in_segments(&sizes::up_to(scale.size(4096), rows));
            let mut cases = vec![
                Main.of("16384x4096, dim 1", folded([16384, 4096, 1])),
                Awkward.of("16384x4096, dim 0", folded([1, 16384, 4096])),
                Awkward.of("64M, flat", folded([1, 1 << 26, 1])),
                Awkward.of("1Mx16, dim 0", folded([1, 1 << 20, 16])),
                Awkward.of("4Mx15, dim 1", folded([1 << 22, 15, 1])),
                Awkward.of(
                    "64M, segments of 1 to 4096",
                    call(Sequences::new(&[1, rows, 1], segments)),
                ),
            ];
            let point = |power: usize| Chart.of(format!("2^{power}"), folded([1, 1 << power, 1]));
            cases.extend((10..=28).step_by(2).map(point));
            cases
        }),
        ..entry
    }
}

pub fn cumprod() -> Entry {
    let call = |sequences| Scan::case(ScanOp::Prod, sequences);
    let mut entry = entry("cumprod", ScanOp::Prod);
    // A third of these factors are 0.
    entry
        .conformance
        .push(call(Sequences::along(&[20, 6], 1)).tying());
    Entry {
        repeats: Box::new(move |rows| {
            vec![call(Sequences::along(&[rows, 16], 0)).with("x", |x| x.ranging([0.999, 1.001]))]
        }),
        benchmarks: Box::new(move |scale| {
            vec![Main.of(
                "16384x4096, dim 1",
                call(Sequences::folded(scale, [16384, 4096, 1])),
            )]
        }),
        ..entry
    }
}

pub fn cummax() -> Entry {
    Entry {
        repeats: Box::new(|rows| vec![Scan::case(ScanOp::Max, Sequences::along(&[rows * 40], 0))]),
        ..entry("cummax", ScanOp::Max)
    }
}

pub fn cummin() -> Entry {
    entry("cummin", ScanOp::Min)
}

pub fn logcumsumexp() -> Entry {
    let call = |sequences| Scan::case(ScanOp::LogSumExp, sequences);
    Entry {
        repeats: Box::new(move |rows| {
            let segments = Traversal::along(&[0]).in_segments(&sizes::skewed(rows));
            vec![call(Sequences::new(&[rows, 16], segments))]
        }),
        benchmarks: Box::new(move |scale| {
            vec![Awkward.of(
                "16384x4096, dim 1",
                call(Sequences::folded(scale, [16384, 4096, 1])),
            )]
        }),
        ..entry("logcumsumexp", ScanOp::LogSumExp)
    }
}

fn entry(name: &'static str, op: ScanOp) -> Entry {
    let call = |sequences| Scan::case(op, sequences);
    // The operators share their engine, so each takes only some of its ways and regimes quickly.
    let place = super::OPS
        .iter()
        .position(|&other| other == op)
        .unwrap_or(0);
    let in_turn = |number: usize, turns: usize, case: Case| {
        let quick = op == ScanOp::Sum || number % turns == place % turns;
        if quick { case } else { case.on_gpu() }
    };

    let ways = Traversal::along(&[0])
        .in_segments(&[0, 7, 1, 0, 22, 3])
        .every_way();
    let ways = ways.into_iter().enumerate();
    let mut edges = Vec::from_iter(
        ways.map(|(number, way)| in_turn(number, 2, call(Sequences::new(&[33, 2], way)))),
    );
    edges.push(in_turn(
        2,
        5,
        call(Sequences::along(&[6, 9], 1)).transposed(),
    ));
    for shape in [&[0, 3][..], &[2, 0, 3]] {
        edges.extend((0..shape.len()).map(|dim| call(Sequences::along(shape, dim))));
    }

    let regime = |(number, (sequences, variant)): (usize, (Sequences, [Variant; 1]))| {
        let case = call(sequences).only_in(&variant).with("x", |x| match op {
            ScanOp::Max | ScanOp::Min => x.with_specials(4000),
            _ => x,
        });
        in_turn(number, 2, case)
    };
    let mut kernels = Vec::from_iter(Sequences::regimes().into_iter().enumerate().map(regime));
    if op != ScanOp::Sum {
        kernels.push(call(Sequences::along(&[30, 15], 1)).on_gpu());
    }

    let in_segments = Traversal::along(&[0]).in_segments(&Batch::for_conformance().lengths);
    let compared = [
        Sequences::along(&[3, 5, 4], 0),
        Sequences::along(&[3, 37, 4], 1),
        Sequences::along(&[2, 1500], 1),
        Sequences::forced(&[3, 37, 4], 1, None, 3),
        Sequences::new(&[3, 5, 4], Traversal::along(&[0, 1, 2])),
        Sequences::new(&[157, 3], in_segments),
    ];
    let mut conformance = Vec::from(compared.map(|sequences| match op {
        // These are short enough for factors that lie further from 1.
        ScanOp::Prod => call(sequences).with("x", |x| x.ranging([0.875, 1.125])),
        _ => call(sequences),
    }));
    if op != ScanOp::LogSumExp {
        let whole =
            call(Sequences::along(&[5, 9], 1)).with("x", |x| x.ranging([-4.0, 4.0]).frozen());
        conformance.push(whole.with("y", Operand::frozen).in_types(&[DType::I32]));
    }

    Entry {
        typical: vec![call(Sequences::along(&[3, 40], 1))],
        edges,
        kernels,
        examples: vec![(name, call(Sequences::along(&[160, 64, 1], 1)))],
        conformance,
        implied: json!({ "op": op }),
        ..Entry::new(Sequences::drawn().prop_map(move |sequences| Scan { op, sequences }))
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Scan {
    op: ScanOp,
    #[serde(flatten)]
    sequences: Sequences,
}

impl Scan {
    fn case(op: ScanOp, sequences: Sequences) -> Case {
        Self { op, sequences }.into()
    }
}

/// Calls the op's own function if `from_end`, a negative dim, says all. Otherwise it calls `scan`.
fn scan<const D: usize, K: Numeric>(
    x: Tensor<D, K>,
    op: ScanOp,
    from_end: Option<isize>,
    options: &ScanOptions,
) -> AnyTensor {
    match (op, from_end) {
        (ScanOp::Sum, Some(dim)) => burn_kindling::cumsum(x, dim).into(),
        (ScanOp::Prod, Some(dim)) => burn_kindling::cumprod(x, dim).into(),
        (ScanOp::Max, Some(dim)) => burn_kindling::cummax(x, dim).into(),
        (ScanOp::Min, Some(dim)) => burn_kindling::cummin(x, dim).into(),
        (ScanOp::LogSumExp, Some(dim)) => {
            burn_kindling::logcumsumexp(AnyTensor::from(x).float::<D>(), dim).into()
        }
        (_, None) => burn_kindling::scan(x, op, options.clone()).into(),
    }
}

impl Op for Scan {
    fn inputs(&self) -> Vec<Operand> {
        let x = Operand::new("x", &self.sequences.shape);
        vec![match self.op {
            // Near 1, the products stay ordinary numbers.
            ScanOp::Prod => x.sampled(tame_factor).ranging([0.97, 1.03]),
            _ => x,
        }]
    }

    fn outputs(&self) -> Vec<Operand> {
        vec![Operand::new("y", &self.sequences.shape)]
    }

    fn function(&self, device: &Device) -> Function {
        let (op, traversal) = (self.op, &self.sequences.traversal);
        let (mut options, rank) = (traversal.options(device), self.sequences.shape.len());
        let plain = !traversal.exclusive && !traversal.reverse && traversal.lengths.is_none();
        let mut from_end = None;
        match traversal.dims[..] {
            [dim] if plain => from_end = Some(dim as isize - rank as isize),
            _ if plain && traversal.dims.len() == rank => options = ScanOptions::flat(),
            _ => {}
        }
        Function::of(move |inputs| {
            let x = inputs.any();
            with_rank!(x.rank(), D => match x.dtype().is_float() {
                true => scan(x.float::<D>(), op, from_end, &options),
                false => scan(x.typed::<D, Int>(), op, from_end, &options),
            })
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let (value, of_x) =
            oracle::scan(&inputs[0], self.op, &self.sequences.traversal, &incoming[0]);
        Outcome::new([value], [of_x])
    }

    fn baselines(&self, device: &Device, _: DType) -> Vec<Baseline> {
        let (
            op,
            Sequences {
                shape, traversal, ..
            },
        ) = (self.op, &self.sequences);
        if let Some(lengths) = &traversal.lengths {
            // One sum over all segments, less what it had reached where each one starts.
            let starts = spans(lengths)
                .into_iter()
                .flat_map(|span| vec![span.start; span.len()]);
            let starts = baseline::indices(starts, device).reshape([1, shape[1], 1]);
            let restarting = Function::unary(move |x: Tensor<3>| {
                let sums = baselines::blocked(ScanOp::Sum, x.clone());
                sums.clone() - (sums - x).gather(1, starts.clone())
            });
            return vec![Baseline::new("blocked, less each start", restarting).in_f32()];
        }
        let reverse = traversal.reverse;
        let version = |name, scan: baselines::Scan| {
            let turned = move |x: Tensor<3>| if reverse { x.flip([1]) } else { x };
            Baseline::new(
                name,
                Function::unary(move |x| turned(baselines::apply(op, turned(x), scan))),
            )
        };
        let reads = shape.iter().product::<usize>().saturating_mul(shape[1]);
        let obvious =
            (reads <= MOST_QUADRATIC_READS).then(|| version("obvious", baselines::obvious));
        let has_blocks = !matches!(op, ScanOp::Max | ScanOp::Min);
        let blocked = has_blocks.then(|| version("blocked", baselines::blocked).in_f32());
        obvious.into_iter().chain(blocked).collect()
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        let ([x], segments) = (unpack(inputs), self.sequences.segments(on));
        Ok(vec![kernels::scan(
            on,
            x,
            self.op,
            &self.sequences.spec(&segments),
        )?])
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let segments = self.sequences.segments(on);
        Backward::found(vec![], move |[grad]| {
            let spec = self.sequences.spec(&segments);
            Ok(vec![kernels::scan_backward(
                on,
                Some(&inputs[0]),
                grad,
                self.op,
                &spec,
            )?])
        })
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        let backward = if self.op == ScanOp::Sum { 2 } else { 3 };
        [2, backward].map(|tensors| self.sequences.moving(tensors, dtype))
    }

    fn is_linear(&self) -> bool {
        self.op == ScanOp::Sum
    }

    fn adjoint(&self) -> Option<Box<dyn Op>> {
        let mut sequences = self.sequences.clone();
        sequences.traversal.reverse ^= true;
        Some(Box::new(Self {
            op: self.op,
            sequences,
        }))
    }
}
