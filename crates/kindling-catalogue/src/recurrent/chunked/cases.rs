//! The calls that are worth making.
//!
//! Lengths, heads and the value dim are run-time arguments. So the quick cases share their other
//! settings, and with them their compiled kernels.

use burn::tensor::DType::{BF16, F16, F32};
use kindling_kernels::TileKind;

use super::{Chunked, Rule};
use crate::prelude::*;
use crate::ragged::Batch;
use crate::recurrent::{all_in_halves, benchmark_batches, drawn, generation_batch};

/// Several chunks in one segment, on any device.
const LONG: [usize; 6] = [0, 3, 150, 0, 17, 64];
/// So long that Hopper's kernels sweep it in spans, if it has few heads.
const CUT: [usize; 5] = [3, 2900, 0, 70, 900];
/// Short enough to be run a row at a time.
const STEPS: [usize; 4] = [1, 0, 2, 1];

pub(crate) fn ssd() -> Entry {
    let rule = |[skip, delta_bias, softplus]: [bool; 3]| Rule::Ssd {
        skip,
        delta_bias,
        softplus,
    };
    let rules = any::<[bool; 3]>().prop_map(rule);
    let mut entry = entry("ssd", [rule([true; 3]), rule([false; 3])], rules);
    entry.benchmarks = Box::new(move |scale| {
        let sizes = scale.pick([32, 1, 128, 64], [2, 1, 4, 3]);
        benchmarks(rule([true; 3]), scale, sizes, "32x64, n 128")
    });
    entry
}

pub(crate) fn gated_delta_rule() -> Entry {
    let rule = |scale, l2_norm| Rule::Delta { scale, l2_norm };
    let rules = (select(&[None, Some(-1.5)][..]), any::<bool>())
        .prop_map(move |(scale, l2_norm)| rule(scale, l2_norm));
    let mut entry = entry(
        "gated_delta_rule",
        [rule(None, true), rule(Some(-1.5), false)],
        rules,
    );
    entry.benchmarks = Box::new(move |scale| {
        let sizes = scale.pick([16, 16, 128, 128], [2, 2, 4, 3]);
        benchmarks(rule(None, true), scale, sizes, "16x128")
    });
    entry
}

/// With initial states. Only SSD takes the groups.
fn call(rule: Rule, lengths: &[usize], [heads, groups, key_dim, value_dim]: [usize; 4]) -> Chunked {
    let groups = if matches!(rule, Rule::Ssd { .. }) {
        groups
    } else {
        heads
    };
    Chunked {
        rule,
        initial: true,
        heads,
        groups,
        key_dim,
        value_dim,
        lengths: lengths.to_vec(),
    }
}

fn from_zeros(call: Chunked) -> Chunked {
    Chunked {
        initial: false,
        ..call
    }
}

/// More segments than one dim of a grid has cubes. Few have rows, since each of those costs a whole
/// chunk's products, and a software device would take minutes over them all.
fn past_one_grid_dim() -> Vec<usize> {
    let length = |id: usize| if id % 100 == 99 { 1 + id % 3 } else { 0 };
    Vec::from_iter((0..70_000).map(length))
}

fn benchmarks(rule: Rule, scale: Scale, sizes: [usize; 4], shape: &str) -> Vec<Benchmark> {
    let named = |name, call| Extra.of(format!("{name}, {shape}"), call);
    let whole = benchmark_batches(scale, 0)
        .map(|(name, batch)| named(name, from_zeros(call(rule, &batch.lengths, sizes))));
    let (name, batch) = generation_batch(scale, 0);
    let step = named(name, call(rule, &batch.lengths, sizes));
    whole.into_iter().chain([step]).collect()
}

/// `usual` has the options that models use, and `other` the rest.
fn entry(
    name: &'static str,
    [usual, other]: [Rule; 2],
    rules: impl Strategy<Value = Rule> + 'static,
) -> Entry {
    const SMALL: [usize; 4] = [4, 2, 8, 24];
    // Neither dim fills its last tile or its last vector.
    const ODD: [usize; 4] = [2, 1, 19, 21];
    let case = move |lengths: &[usize], sizes| Case::from(call(usual, lengths, sizes));
    let uneven = Batch::uneven().lengths;
    let transposed = |case: Case| {
        let names = Vec::from_iter(
            case.inputs
                .iter()
                .chain(&case.outputs)
                .map(|each| each.name),
        );
        names
            .into_iter()
            .fold(case, |case, name| case.with(name, Operand::transposed))
    };
    let variant = |dtype, force| Variant(dtype, Layout::Dense, force);
    // Each of these compiles kernels of its own, so the tests of the types share them out.
    let only_as = |case: Case, dtypes: &[DType]| {
        let variants = dtypes.iter().map(|&dtype| variant(dtype, Force::Nothing));
        case.only_in(&Vec::from_iter(variants)).on_gpu()
    };
    let kinds = [
        TileKind::Plain,
        TileKind::Cooperative,
        TileKind::Mma,
        TileKind::Wgmma,
    ];
    let kinds = kinds.map(|kind| variant(F16, Force::Tiles(kind)));
    let other_cubes = [Force::TinyCubes, Force::VaryingPlanes].map(|force| variant(F32, force));
    let other_layouts = [
        Variant(BF16, Layout::Transposed, Force::Nothing),
        Variant(BF16, Layout::RepeatedRows, Force::Nothing),
        Variant(F16, Layout::Gapped, Force::WideAddresses),
    ];
    // Decays so strong that a row clears the state.
    let clearing = |case: Case| match usual {
        Rule::Ssd { .. } => case.with("a", |a| a.sampled(|_| -8.0)),
        Rule::Delta { .. } => case.with("log_decay", |log| {
            log.sampled(|sample| {
                if sample > 3.0 {
                    -1e4
                } else {
                    -sample.abs() / 32.0
                }
            })
        }),
    };
    // So little is forgotten that a state lasts from one span to the next.
    let lasting = |case: Case| {
        let weak = |log: Operand| log.sampled(|sample| -sample.abs() / 2048.0);
        match usual {
            Rule::Ssd { .. } => case.with("a", weak),
            Rule::Delta { .. } => (case.with("log_decay", weak))
                .with("beta", |beta| beta.sampled(|sample| sample.abs() / 128.0)),
        }
    };
    let drawn = (rules, drawn(3..=20), 1..=2usize, 1..=2usize, any::<bool>());
    Entry {
        multiplies: true,
        typical: vec![case(&uneven, SMALL)],
        edges: vec![
            from_zeros(call(other, &[5, 1, 30], SMALL)).into(),
            case(&STEPS, SMALL),
            all_in_halves(case(&uneven, SMALL)),
            transposed(case(&uneven, SMALL)).on_gpu(),
            clearing(case(&[130, 9], SMALL))
                .in_types(&[F32, F16, BF16])
                .on_gpu(),
            case(&past_one_grid_dim(), [1, 1, 4, 1]).on_gpu(),
        ],
        kernels: vec![
            // If a long segment repeats one row and one incoming gradient, the keys' gradient is a
            // small difference of large sums, which f32 cannot hold in any order.
            case(&LONG, ODD).with("y", Operand::varied).on_gpu(),
            case(&STEPS, ODD).on_gpu(),
            case(&LONG, ODD).only_in(&[Variant(F32, Layout::Gapped, Force::LeastLimits)]),
            case(&LONG, [2, 1, 128, 80]).only_in(&kinds).on_gpu(),
            case(&LONG, SMALL)
                .with("y", Operand::varied)
                .only_in(&other_layouts)
                .on_gpu(),
            case(&LONG, ODD).only_in(&other_cubes).on_gpu(),
            only_as(
                from_zeros(call(other, &STEPS, [3, 3, 40, 70])).into(),
                &[F32, F16],
            ),
            only_as(case(&[130, 9], [1, 1, 256, 72]), &[F32, BF16]),
            only_as(case(&STEPS, [1, 1, 256, 5]), &[F32]),
            // So many segments that the carry takes its widest strips on any GPU.
            only_as(
                case(&[&[3; 200][..], &[70]].concat(), [2, 1, 16, 64]),
                &[F32],
            ),
            // On Hopper, two head tiles share the group, and two warpgroups each sweep.
            only_as(case(&[130, 0, 9, 64], [12, 1, 72, 136]), &[BF16]),
            only_as(
                from_zeros(call(other, &[70, 1], [2, 2, 16, 8])).into(),
                &[F16],
            ),
            only_as(lasting(case(&CUT, [2, 1, 8, 72])), &[F16]),
            only_as(
                lasting(from_zeros(call(other, &CUT, [1, 1, 72, 8])).into()),
                &[BF16],
            ),
        ],
        examples: vec![(
            name,
            from_zeros(call(usual, &[31, 1, 17, 150, 8, 64, 2], [4, 2, 6, 8])).into(),
        )],
        conformance: vec![
            case(&[4, 1, 150, 2], SMALL),
            call(other, &[4, 0, 70], SMALL).into(),
        ],
        repeats: Box::new(move |rows| vec![case(&sizes::skewed(rows / 16), SMALL)]),
        ..Entry::new(drawn.prop_map(
            |(rule, (batch, key_dim), groups, shared, initial)| Chunked {
                initial,
                ..call(
                    rule,
                    &batch.lengths,
                    [groups * shared, groups, key_dim, batch.width],
                )
            },
        ))
    }
}
