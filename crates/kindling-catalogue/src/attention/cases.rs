//! The calls of attention that are worth making.
//!
//! Lengths, heads and masks are run-time arguments. So the quick cases share one dim, and with it
//! their compiled kernels.

use kindling_kernels::TileKind;
use proptest::collection::vec;
use proptest::option;

use super::Attention;
use crate::prelude::*;
use crate::samples::random_lengths;

const DIM: usize = 16;
const UNEVEN: [usize; 8] = [0, 3, 1, 0, 70, 7, 20, 0];

pub(crate) fn attention() -> Entry {
    let uneven = |heads, dim| Attention::new(&UNEVEN, heads, dim);
    let capped = |call| Attention {
        scale: Some(-0.4),
        softcap: Some(1.5),
        value_dim: 24,
        ..call
    };
    let gpu = |call| Case::from(call).on_gpu();
    let all_transposed = ["q", "k", "v", "y"]
        .into_iter()
        .fold(gpu(uneven([4, 2], DIM)), |case, name| {
            case.with(name, Operand::transposed)
        });
    let edges = vec![
        uneven([2, 2], DIM).into(),
        uneven([3, 1], DIM).within(5, 2).into(),
        uneven([1, 1], DIM).within(0, 0).into(),
        uneven([1, 1], DIM).within(usize::MAX, 40).into(),
        // So few keys have so many queries that the backward pass splits those.
        uneven([8, 1], DIM).causal().into(),
        Attention::new(&[1; 150], [2, 1], DIM).into(),
        Attention::new(&[], [2, 1], DIM).into(),
        Attention::new(&[0, 0], [2, 1], DIM).into(),
        uneven([0, 0], DIM).into(),
        uneven([0, 2], DIM).into(),
        Case::from(uneven([2, 1], DIM)).tracking("q"),
        gpu(uneven([2, 1], DIM)).tracking("k"),
        gpu(uneven([2, 1], DIM)).tracking("v"),
        all_transposed,
        gpu(Attention::new(&random_lengths(70_000, 0..=2), [1, 1], DIM)),
    ];
    let tiny = [Variant(DType::F32, Layout::Dense, Force::TinyCubes)];
    let least = [Variant(DType::F32, Layout::Dense, Force::LeastLimits)];
    let large_tiles = [Variant(DType::F32, Layout::Dense, Force::VaryingPlanes)];
    let kinds = [
        TileKind::Plain,
        TileKind::Cooperative,
        TileKind::Mma,
        TileKind::Wgmma,
    ]
    .map(|kind| Variant(DType::F16, Layout::Dense, Force::Tiles(kind)));
    Entry {
        typical: vec![uneven([4, 2], DIM).causal().into()],
        edges,
        kernels: vec![
            Case::from(capped(uneven([6, 2], 5).within(30, 3))).quick_in(&[Variant(
                DType::F32,
                Layout::Gapped,
                Force::Nothing,
            )]),
            gpu(Attention::new(&[200, 31, 150], [2, 1], 64).causal()),
            gpu(uneven([2, 1], DIM).causal()).only_in(&tiny),
            Case::from(uneven([2, 1], DIM).causal()).only_in(&least),
            // A GPU's plain tiles nearly fill the shared memory that wgpu gives.
            Case::from(capped(uneven([2, 1], 5))).only_in(&large_tiles),
            gpu(Attention::new(&[9, 20], [1, 1], 256)).only_in(&least),
            gpu(Attention::new(&[200, 31, 5, 150], [2, 2], 128).causal()).only_in(&kinds),
            gpu(Attention::new(&[5, 150, 31], [6, 1], 128).causal()).only_in(&kinds),
            gpu(capped(uneven([6, 2], 40).within(30, 3))).only_in(&kinds),
        ],
        examples: vec![(
            "attention",
            Attention::new(&[31, 1, 17, 60, 8, 25], [4, 2], DIM)
                .causal()
                .into(),
        )],
        conformance: vec![
            Attention::new(&[4, 1, 150, 2], [2, 2], DIM).into(),
            capped(Attention::new(&[4, 1, 50, 2], [3, 1], 8).within(7, 2)).into(),
        ],
        repeats: Box::new(|rows| {
            let call = Attention::new(&sizes::skewed(rows.min(4096)), [2, 1], DIM);
            vec![call.causal().into()]
        }),
        benchmarks: Box::new(benchmarks),
        ..Entry::new(drawn(false))
    }
}

pub(crate) fn cross_attention() -> Entry {
    let uneven = |heads| Attention::new(&UNEVEN, heads, DIM).against(&[4, 50, 0, 0, 33, 7, 90, 2]);
    // Each sequence is followed by the spare room of a cache.
    let cached = |dim| {
        let call = Attention::new(&[1, 0, 2, 0, 1, 0], [3, 1], dim);
        call.against(&[700, 324, 5, 1019, 300, 724]).causal()
    };
    Entry {
        typical: vec![uneven([4, 2]).causal().into()],
        edges: vec![
            uneven([2, 2]).into(),
            uneven([3, 1]).within(6, 2).into(),
            cached(DIM).into(),
            cached(DIM).within(100, 0).into(),
            Attention::new(&[3, 0], [2, 1], DIM).against(&[0, 5]).into(),
            Attention::new(&[3], [2, 1], DIM).against(&[0]).into(),
            Attention::new(&[0], [2, 1], DIM).against(&[3]).into(),
        ],
        kernels: vec![
            Case::from(uneven([2, 1]).causal()).on_gpu(),
            Case::from(cached(64)).on_gpu(),
        ],
        examples: vec![(
            "cross_attention",
            (Attention::new(&[9, 1, 17, 30], [4, 2], DIM).against(&[40, 60, 17, 33]))
                .causal()
                .into(),
        )],
        conformance: vec![
            uneven([2, 1]).causal().into(),
            uneven([2, 2]).within(3, 5).into(),
        ],
        repeats: Box::new(move |_| vec![cached(DIM).into()]),
        benchmarks: Box::new(|scale| {
            let generating = |sequences, history| {
                let [sequences, history] = scale.pick([sequences, history], [2, 40]);
                let call = Attention::new(&vec![1; sequences], [32, 8], scale.size(128));
                call.against(&vec![history; sequences]).causal()
            };
            vec![
                Extra.of(
                    "1 query on 32768 keys, 32x128, 8 key heads",
                    generating(1, 32_768),
                ),
                Extra.of(
                    "32 queries on 4096 keys each, 32x128, 8 key heads",
                    generating(32, 4096),
                ),
            ]
        }),
        ..Entry::new(drawn(true))
    }
}

fn benchmarks(scale: Scale) -> Vec<Benchmark> {
    let even = vec![scale.pick(4096, 24); 4];
    let mixed = [2048, 37, 512, 1100, 200, 199].map(|len: usize| scale.pick(len, len.div_ceil(64)));
    let (mixed, short) = (
        mixed.repeat(scale.pick(4, 1)),
        sizes::up_to(80, scale.rows(65_536)),
    );
    let calls = [
        ("even", &even, true, 16, 128),
        ("even", &even, true, 16, 64),
        ("mixed", &mixed, true, 16, 128),
        ("mixed", &mixed, true, 16, 64),
        ("mixed", &mixed, false, 12, 64),
        ("short", &short, false, 12, 64),
    ];
    let benchmark =
        |(name, lengths, causal, heads, dim): (&str, &Vec<usize>, bool, usize, usize)| {
            let call = Attention::new(lengths, [scale.pick(heads, 2); 2], scale.size(dim));
            let mask = if causal { "causal" } else { "full" };
            Extra.of(
                format!("{name}, {mask}, {heads}x{dim}"),
                Attention { causal, ..call },
            )
        };
    let skewed = [&[scale.pick(4096, 24)][..], &[scale.pick(64, 2); 31]].concat();
    let grouped = Attention::new(&skewed, [scale.pick(16, 4), 2], scale.size(128));
    let grouped = Extra.of(
        "one long and 31 short, causal, 16x128, 2 key heads",
        grouped.causal(),
    );
    calls.map(benchmark).into_iter().chain([grouped]).collect()
}

fn drawn(is_cross: bool) -> impl Strategy<Value = Attention> {
    let length = || prop_oneof![2 => Just(0), 7 => 1..=12usize, 1 => 13..=90usize];
    let dim = || prop_oneof![1..=9usize, (1..=5usize).prop_map(|vectors| 8 * vectors)];
    let shapes = (
        vec((length(), length()), 0..=5),
        1..=2usize,
        1..=3usize,
        dim(),
        dim(),
    );
    let options = (
        any::<bool>(),
        option::of([0..=20usize, 0..=5usize]),
        option::weighted(0.3, select(vec![-0.25, 0.0, 0.125])),
        option::weighted(0.3, select(vec![0.5, 30.0])),
    );
    (shapes, options).prop_map(move |(shapes, (causal, window, scale, softcap))| {
        let (sequences, key_heads, group, dim, value_dim) = shapes;
        let (lengths, key_lengths) = sequences.into_iter().unzip();
        Attention {
            heads: key_heads * group,
            key_heads,
            dim,
            value_dim,
            causal,
            window,
            scale,
            softcap,
            key_lengths: is_cross.then_some(key_lengths),
            lengths,
        }
    })
}
