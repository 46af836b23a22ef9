//! Matrix products. Every product of the test data is exact, in TF32 too.

mod baselines;
mod convolution;
mod encoder;
pub mod oracle;
mod product;

use kindling_kernels::TileKind;

pub(crate) use self::convolution::convolution;
pub(crate) use self::encoder::window_encoder;
use self::product::{Kind, Product};
use crate::prelude::*;
use crate::ragged::Batch;
use crate::samples::random_lengths;

/// The lengths that the benchmarks call mixed.
const MIXED: [usize; 6] = [2048, 37, 512, 1100, 200, 199];

pub(crate) fn linear() -> Entry {
    let call = |rows, inputs, outputs| Product::of_rows(Kind::Linear, rows, inputs, outputs);
    let biased = move |rows, inputs, outputs| Case::from(call(rows, inputs, outputs).biased());
    let drawn = (0..=600usize, sizes::width(), sizes::width(), any::<bool>());
    Entry {
        // The weight's gradient is split in three, with a short split last.
        typical: vec![biased(515, 12, 8)],
        edges: vec![
            biased(70, 12, 8).mixed(),
            biased(70, 12, 8)
                .transposed()
                .with("weight", Operand::transposed),
            biased(70, 12, 8).tracking("bias"),
            biased(0, 12, 8),
            biased(3, 0, 8),
            biased(3, 12, 0),
        ],
        kernels: [
            vec![biased(150, 40, 24), biased(37, 13, 17).mostly_on_gpu()],
            // Several tiles each way, and more steps than stages.
            in_every_kind(biased(131, 392, 264)),
            in_every_kind(biased(131, 75, 17)),
            vec![with_fixed_rows(biased(300, 256, 200))],
            // More tiles than a GPU has multiprocessors, so some are stored during the next.
            vec![biased(5700, 40, 520).on_gpu().only_in(&[
                Variant::DENSE,
                Variant(DType::BF16, Layout::Dense, Force::Nothing),
            ])],
        ]
        .concat(),
        examples: vec![("linear", biased(1030, 12, 8))],
        repeats: Box::new(move |rows| vec![biased(rows, 48, 24)]),
        benchmarks: Box::new(move |scale| {
            let sizes = [
                [32768, 288, 288],
                [32768, 512, 512],
                [32768, 768, 768],
                [16384, 1024, 4096],
            ];
            let of = |[rows, inputs, outputs]: [usize; 3]| {
                let op = call(scale.rows(rows), scale.size(inputs), scale.size(outputs));
                (format!("{rows}x{inputs}x{outputs}"), op)
            };
            let mut cases = Vec::from(sizes.map(of));
            let (name, op) = of(sizes[2]);
            cases.push((format!("{name}, with a bias"), op.biased()));
            cases
                .into_iter()
                .map(|(name, op)| Extra.of(name, op))
                .collect()
        }),
        ..entry(
            Kind::Linear,
            drawn.prop_map(move |(rows, inputs, outputs, bias)| Product {
                bias,
                ..call(rows, inputs, outputs)
            }),
        )
    }
}

/// It has the kernels of `linear`.
pub(crate) fn tall_linear() -> Entry {
    let op = |rows, inputs, outputs| Product::of_rows(Kind::TallLinear, rows, inputs, outputs);
    let call = move |rows, inputs, outputs| Case::from(op(rows, inputs, outputs));
    let drawn = (0..=600usize, sizes::width(), sizes::width());
    Entry {
        dtypes: &[DType::F32],
        typical: vec![call(515, 12, 8)],
        edges: vec![call(0, 12, 8), call(3, 0, 8)],
        kernels: vec![call(150, 40, 24).on_gpu()],
        examples: vec![("tall_linear", call(1030, 12, 8))],
        benchmarks: Box::new(move |scale| {
            let width = scale.pick(288, 12);
            vec![Extra.of("32768x288x288", call(scale.pick(32768, 512), width, width))]
        }),
        ..entry(
            Kind::TallLinear,
            drawn.prop_map(move |(rows, inputs, outputs)| op(rows, inputs, outputs)),
        )
    }
}

pub(crate) fn segment_linear() -> Entry {
    let op = |batch, outputs| Product::new(Kind::SegmentLinear, batch, outputs);
    let call = move |batch, outputs| Case::from(op(batch, outputs));
    let special = |case: Case| {
        case.with("x", |x| x.with_specials(3000))
            .with("y", |y| y.with_specials(3000))
    };
    let mut edges = vec![call(Batch::uneven(), 8).mixed(), call(Batch::uneven(), 0)];
    edges.extend(Batch::empties().map(|batch| call(batch, 4)));
    Entry {
        dtypes: &[DType::F32, DType::BF16],
        typical: vec![call(Batch::uneven(), 8)],
        edges,
        kernels: [
            // No NaN or infinity may pass from one segment into another that shares its tile.
            vec![special(call(Batch::new([0, 3, 1, 0, 140, 7, 64, 0], 24), 16)).mostly_on_gpu()],
            in_every_kind(special(call(Batch::new([5, 0, 300, 128, 1, 67], 72), 136))),
            vec![with_fixed_rows(call(Batch::new([5, 0, 140], 72), 136))],
            vec![
                call(Batch::new(random_lengths(300, 0..=3), 8), 8)
                    .on_gpu()
                    .only_in(&[Variant::DENSE]),
            ],
        ]
        .concat(),
        examples: vec![("segment_linear", call(Batch::example(), 8))],
        benchmarks: Box::new(move |scale| {
            let lengths = scale.pick(MIXED.repeat(4), vec![40, 3, 21]);
            let op = op(Batch::new(lengths, scale.size(1024)), scale.size(2048));
            vec![Extra.of("mixed, 1024x2048", op)]
        }),
        ..entry(
            Kind::SegmentLinear,
            (Batch::drawn(), sizes::width()).prop_map(move |(batch, outputs)| op(batch, outputs)),
        )
    }
}

pub(crate) fn window_linear() -> Entry {
    let op = |batch, window, outputs| Product {
        window,
        ..Product::new(Kind::WindowLinear, batch, outputs)
    };
    let call = move |batch, window, outputs| Case::from(op(batch, window, outputs));
    let tall = move || call(Batch::new([300, 0, 1, 214], 4), 1, 8);
    let drawn = (Batch::drawn(), 0..=2usize, sizes::width());
    let mut edges = vec![tall().tracking("weight")];
    edges.extend(Batch::empties().map(|batch| call(batch, 1, 4)));
    Entry {
        dtypes: &[DType::F32],
        typical: vec![tall()],
        edges,
        kernels: [
            vec![call(Batch::new(random_lengths(30, 0..=9), 5), 2, 3).mostly_on_gpu()],
            in_every_kind(call(Batch::new(random_lengths(20, 0..=30), 24), 3, 40)),
        ]
        .concat(),
        examples: vec![(
            "window_linear",
            call(Batch::new(Batch::for_conformance().lengths, 4), 1, 8),
        )],
        benchmarks: Box::new(move |scale| {
            let [rows, width] = scale.pick([32768, 96], [512, 4]);
            let op = op(Batch::new(sizes::up_to(80, rows), width), 1, 3 * width);
            vec![Extra.of("32768x96 to 288, window 1, lengths 1 to 80", op)]
        }),
        ..entry(
            Kind::WindowLinear,
            drawn.prop_map(move |(batch, window, outputs)| op(batch, window, outputs)),
        )
    }
}

pub(crate) fn window_maxout() -> Entry {
    let op = |batch, window, results: usize, pieces| Product {
        window,
        pieces,
        ..Product::new(Kind::WindowMaxout, batch, results * pieces).biased()
    };
    let call = move |batch, window, results, pieces| Case::from(op(batch, window, results, pieces));
    let sentences = |width| Batch::new(random_lengths(20, 0..=30), width);
    let drawn = (Batch::drawn(), 0..=2usize, sizes::width(), 1..=5usize);
    let mut edges = vec![
        call(Batch::uneven(), 1, 8, 3).mixed(),
        // More pieces than a tile can hold side by side.
        call(Batch::uneven(), 1, 4, 5),
        // Some of these would tie if they were rounded before the largest is chosen.
        call(sentences(12), 1, 20, 5).in_types(&[DType::F16, DType::BF16]),
    ];
    edges.extend(Batch::empties().map(|batch| call(batch, 1, 4, 2)));
    Entry {
        dtypes: &[DType::F32, DType::BF16],
        typical: vec![call(Batch::uneven(), 1, 8, 3)],
        edges,
        kernels: [
            vec![
                call(sentences(8), 1, 21, 2)
                    .with("x", |x| x.with_specials(500))
                    .mostly_on_gpu(),
            ],
            // Wide enough for bulk copies, after which no NaN may be left from another segment.
            vec![
                call(sentences(72), 2, 16, 2)
                    .with("x", |x| x.with_specials(3000))
                    .on_gpu(),
            ],
            in_every_kind(call(sentences(96), 1, 96, 3)),
            in_every_kind(call(sentences(8), 0, 67, 4)),
            vec![with_fixed_rows(call(sentences(96), 1, 96, 3))],
        ]
        .concat(),
        examples: vec![(
            "window_maxout",
            call(Batch::new(Batch::for_conformance().lengths, 4), 1, 8, 3),
        )],
        benchmarks: Box::new(move |scale| {
            let of = |width| {
                let batch = Batch::up_to(scale, [32768, width], 80);
                let name = format!("32768x{width}, window 1, 3 pieces, lengths 1 to 80");
                Extra.of(name, op(batch, 1, scale.size(width), 3))
            };
            [96, 256].map(of).into()
        }),
        ..entry(
            Kind::WindowMaxout,
            drawn.prop_map(move |(batch, window, results, pieces)| {
                op(batch, window, results, pieces)
            }),
        )
    }
}

fn entry(kind: Kind, strategy: impl Strategy<Value = Product> + 'static) -> Entry {
    Entry {
        multiplies: true,
        implied: serde_json::json!({ "kind": kind }),
        ..Entry::new(strategy)
    }
}

/// `case` on every kind of tile, in each way that tensor cores load and multiply: both sizes of
/// element, with either dim contiguous or neither, and with f32 parameters beside halves.
fn in_every_kind(case: Case) -> Vec<Case> {
    let kinds = [
        TileKind::Wgmma,
        TileKind::Mma,
        TileKind::Cooperative,
        TileKind::Plain,
    ];
    let variants = |forms: &[(DType, Layout)]| {
        let of = |kind| {
            forms
                .iter()
                .map(move |&(dtype, layout)| Variant(dtype, layout, Force::Tiles(kind)))
        };
        Vec::from_iter(kinds.into_iter().flat_map(of))
    };
    let alike = variants(&[
        (DType::F32, Layout::Dense),
        (DType::F32, Layout::Transposed),
        (DType::BF16, Layout::Padded),
        (DType::BF16, Layout::Transposed),
    ]);
    let mixed = variants(&[(DType::F16, Layout::Dense)]);
    vec![
        case.clone().only_in(&alike).on_gpu(),
        case.mixed().only_in(&mixed).on_gpu(),
    ]
}

/// `case` on the narrow tiles of a captured step.
fn with_fixed_rows(case: Case) -> Case {
    let of = |dtype| Variant(dtype, Layout::Dense, Force::FixedRows);
    case.only_in(&[DType::F32, DType::BF16].map(of)).on_gpu()
}
