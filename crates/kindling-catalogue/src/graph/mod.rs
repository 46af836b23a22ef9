//! Message passing on graphs, and pooling of unsorted groups.

mod baselines;
mod call;
mod edges;
mod oracle;

use burn_kindling::Pooling::{self, Max, Mean, Min, Sum};

use self::call::{GraphOp, Kind};
use crate::Element;
use crate::prelude::*;

const POOLINGS: [Pooling; 4] = [Sum, Mean, Max, Min];

/// The sources, targets and edges of a graph in which some nodes have no edges.
const SMALL: [usize; 3] = [23, 31, 70];
/// Its sorts take two passes, and its busiest nodes have edges in several tiles.
const SKEWED: [usize; 3] = [270, 300, 9000];
/// Two heads, each of two vectors.
const HEADS: [usize; 2] = [2, 8];

pub(crate) fn aggregate() -> Entry {
    let mut entry = entry(Kind::Aggregate, "aggregate");
    entry.benchmarks = Box::new(|scale| {
        let of = |pooling| Kind::Aggregate.on(timed_graph(scale), [1, 128], pooling);
        let mut building = of(Sum);
        building.builds_graph = true;
        vec![
            benchmark("sum, width 128", of(Sum)),
            benchmark("max, width 128", of(Max)),
            benchmark("new graph and sum, width 128", building),
        ]
    });
    entry
}

pub(crate) fn scatter_pool() -> Entry {
    let mut entry = entry(Kind::ScatterPool, "scatter_pool");
    entry.benchmarks = Box::new(|scale| {
        let call = Kind::ScatterPool.on(timed_graph(scale), [1, 32], Sum);
        vec![Extra.of("sum, width 32, 2^22 rows in 2^18 groups", call)]
    });
    entry
}

pub(crate) fn weighted_aggregate() -> Entry {
    let mut entry = entry(Kind::WeightedAggregate, "weighted_aggregate");
    let case = || Case::from(Kind::WeightedAggregate.on(SMALL, HEADS, Sum));
    let frozen = ["x", "weights"].map(|name| case().tracking(name));
    entry
        .edges
        .extend(frozen.into_iter().chain([case().mixed()]));
    entry
}

pub(crate) fn edge_softmax() -> Entry {
    entry(Kind::EdgeSoftmax, "edge_softmax")
}

pub(crate) fn edge_dot() -> Entry {
    let mut entry = entry(Kind::EdgeDot, "edge_dot");
    let case = || Case::from(Kind::EdgeDot.on(SMALL, HEADS, Sum));
    let frozen = ["x", "target"].map(|name| case().tracking(name));
    entry.edges.extend(frozen);
    entry
}

/// Two ops in a row, for the benchmark. In halves it would round twice, and its ops cover those.
pub(crate) fn graph_attention() -> Entry {
    let mut entry = entry(Kind::Attention, "graph_attention");
    entry.dtypes = &[DType::F32, DType::F64];
    let in_f32 = |case: Case, name| case.with(name, |it| it.of_type(Element::Accumulator));
    let case = Case::from(Kind::Attention.on(SMALL, HEADS, Sum)).on_gpu();
    entry.kernels = vec![["x", "scores", "y"].into_iter().fold(case, in_f32)];
    entry.benchmarks = Box::new(|scale| {
        let call = Kind::Attention.on(timed_graph(scale), [8, 16], Sum);
        vec![benchmark("8x16", call)]
    });
    entry
}

fn entry(kind: Kind, name: &'static str) -> Entry {
    let poolings = if kind.pools() { &POOLINGS[..] } else { &[Sum] };
    // Of the poolings, a maximum has the most to do.
    let hardest = if kind.pools() { Max } else { Sum };
    let case = move |counts, heads, pooling| Case::from(kind.on(counts, heads, pooling));
    let each = |counts, heads| poolings.iter().map(move |&it| case(counts, heads, it));

    let mut edges = Vec::from_iter(each(SMALL, HEADS));
    edges.push(case(SMALL, HEADS, hardest).transposed().on_gpu());
    for (counts, heads) in [
        ([3, 2, 0], HEADS),
        ([0, 2, 0], HEADS),
        ([3, 0, 0], HEADS),
        (SMALL, [0, 8]),
        (SMALL, [2, 0]),
    ] {
        edges.extend(each(counts, heads));
    }

    let mut everywhere = case(SKEWED, HEADS, hardest).quick_in(&[Variant::LEAST]);
    if kind.pools() {
        everywhere = everywhere.with("x", |x| x.with_specials(500));
    }
    let gapped = Variant(DType::F32, Layout::Gapped, Force::Nothing);
    let tiny = Variant(DType::F32, Layout::Padded, Force::TinyCubes);
    let mut kernels = vec![everywhere, case(SMALL, [3, 5], Sum).only_in(&[gapped])];
    // Rows of one scalar and of several blocks, and one node that has every edge.
    for (counts, heads) in [([1, 1, 4096], [1, 1]), (SMALL, [4, 72])] {
        let variants = [Variant::PADDED, tiny];
        kernels.extend(each(counts, heads).map(|case| case.only_in(&variants).on_gpu()));
    }

    Entry {
        typical: vec![case(SMALL, HEADS, hardest)],
        edges,
        kernels,
        examples: vec![(name, case([200, 200, 600], HEADS, hardest))],
        conformance: each(SMALL, [3, 5]).collect(),
        repeats: Box::new(move |rows| vec![case([rows / 16, rows / 16, rows], HEADS, Sum)]),
        implied: serde_json::json!({ "kind": kind }),
        ..Entry::new(drawn(kind, poolings))
    }
}

fn drawn(kind: Kind, poolings: &'static [Pooling]) -> impl Strategy<Value = GraphOp> {
    let nodes = || prop_oneof![3 => 2..=20usize, 1 => 250..=300usize];
    let counts = (nodes(), nodes(), 0..=200usize);
    (counts, 1..=4usize, sizes::width(), select(poolings)).prop_map(
        move |(counts, heads, dim, pooling)| kind.on(counts.into(), [heads, dim], pooling),
    )
}

fn timed_graph(scale: Scale) -> [usize; 3] {
    scale.pick([1 << 18, 1 << 18, 1 << 22], SMALL)
}

fn benchmark(name: &str, call: GraphOp) -> Benchmark {
    Extra.of(format!("{name}, 2^18 nodes and 2^22 edges"), call)
}
