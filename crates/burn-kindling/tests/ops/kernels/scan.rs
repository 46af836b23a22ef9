use burn::tensor::DType;
use cubecl::prelude::*;
use kindling_catalogue::scan::OPS;
use kindling_catalogue::scan::oracle::{self, Traversal};
use kindling_kernels::ragged::SegmentTable;
use kindling_kernels::scan::{self as kernels, Acc, Operator, ScanOp, ScanSpec, State, Strategy};

use super::fixture::{Fixture, Force, Layout, in_every_variant};
use crate::harness::{Array, *};

fn forcing(dims: &[usize], strategy: Strategy) -> ScanSpec<'_> {
    let mut spec = ScanSpec::new(dims);
    spec.strategy = Some(strategy);
    spec
}

in_every_variant! { integer_kernels: i32(I32, Dense, Nothing), i64(I64, Padded, Nothing), }

fn integer_kernels(fixture: &Fixture) {
    let spec = forcing(&[1], Strategy::LookBack);
    for &op in &OPS[..4] {
        // Factors of 1 and -1 keep a product in range.
        let whole = |value: f64| match op {
            ScanOp::Prod => value.signum(),
            _ => (value * 32.0).round(),
        };
        let (x, host) = fixture.input(&random(&[2, 9001], 1).map(whole));
        let found = kernels::scan(&fixture.launcher(), x, op, &spec).unwrap();
        let (expected, _) = oracle::scan(&host, op, &Traversal::along(&[1]), &host);
        assert_exact(&fixture.read(&found), &expected, &format!("{op:?}"));
    }
}

in_every_variant! { frozen_gates: dense(F32, Dense, Nothing), }

/// With no gradient for the gates, the backward passes read no states.
fn frozen_gates(fixture: &Fixture) {
    let (on, spec, traversal) = (
        fixture.launcher(),
        &ScanSpec::new(&[1]),
        Traversal::along(&[1]),
    );
    let (gates, host_gates) = fixture.input(&random(&[2, 300, 8], 3).map(|gate| gate / 4.0));
    let (grad, host_grad) = fixture.input(&random(&[2, 300, 8], 2));
    let (initial, host_initial) = fixture.input(&random(&[2, 1, 8], 4));
    let (hosts, start) = ([&host_gates, &host_grad, &host_initial], Some(&initial));
    let linear = kernels::linear_recurrence_backward(&on, &gates, None, start, grad.clone(), spec);
    let gated = kernels::gated_recurrence_backward(&on, &gates, None, start, grad.clone(), spec);
    let (_, of_linear) = oracle::recurrence(hosts, &traversal, &host_grad);
    let (value, of_gated) = oracle::gated_recurrence(hosts, &traversal, &host_grad);
    for (found, [_, of_inputs, of_initial]) in [(linear, of_linear), (gated, of_gated)] {
        let found = found.unwrap();
        assert!(found.gates.is_none());
        fixture.check(&found.inputs, &of_inputs, "inputs' gradient");
        fixture.check(&found.initial.unwrap(), &of_initial, "initial gradient");
    }
    let states = kernels::gated_recurrence(&on, &gates, grad, start, spec).unwrap();
    fixture.check(&states, &value, "gated states");
}

/// A tile that stops waiting, and recomputes a late tile's total or prefix, gives the very same bits.
#[test]
fn a_stalled_look_back_gives_the_same_bits() {
    let Some(fixture) = Fixture::new(DType::F32, Layout::Dense, Force::SmallCubes) else {
        return;
    };
    let whole = Traversal::along(&[0]);
    let packed = whole.clone().in_random_segments(900, 36_000);
    for (shape, traversal) in [
        (&[36_000][..], &whole),
        (&[700, 32], &whole),
        (&[36_000], &packed),
    ] {
        let (x, host) = fixture.input(&random(shape, 1).map(|value| f64::from(value as f32 / 3.0)));
        let upload =
            |lengths: &Vec<usize>| SegmentTable::new(lengths).unwrap().upload(&fixture.client);
        let segments = traversal.lengths.as_ref().map(upload);
        let [prompt, stalled] = [Strategy::LookBack, Strategy::LookBackStalled].map(|strategy| {
            let mut spec = forcing(&[0], strategy);
            spec.segments = segments.as_ref();
            kernels::scan(&fixture.launcher(), x.clone(), ScanOp::Sum, &spec).unwrap()
        });
        fixture.check(
            &prompt,
            &oracle::scan(&host, ScanOp::Sum, traversal, &host).0,
            "sums",
        );
        assert_exact(&fixture.read(&stalled), &fixture.read(&prompt), "stalled");
    }
}

#[test]
fn a_stalled_gated_look_back_gives_the_same_bits() {
    let Some(fixture) = Fixture::new(DType::F32, Layout::Dense, Force::Nothing) else {
        return;
    };
    let shape = if is_gpu() { [2500, 70] } else { [390, 6] };
    let [logits, inputs, grad] = [1, 2, 3].map(|seed| fixture.input(&random(&shape, seed)).0);
    let [prompt, stalled] = [Strategy::LookBack, Strategy::LookBackStalled].map(|strategy| {
        let (on, spec) = (fixture.launcher(), &forcing(&[0], strategy));
        let states = kernels::gated_recurrence(&on, &logits, inputs.clone(), None, spec).unwrap();
        let kept = Some((&states, &inputs));
        let grads =
            kernels::gated_recurrence_backward(&on, &logits, kept, None, grad.clone(), spec)
                .unwrap();
        [states, grads.inputs, grads.gates.unwrap()].map(|result| fixture.read(&result))
    });
    for (stalled, prompt) in stalled.iter().zip(&prompt) {
        assert!(prompt.largest_magnitude() > 0.0);
        assert_exact(stalled, prompt, "stalled");
    }
}

/// There are enough rows for halos to be chosen, off CUDA. The lengths' period is odd, so the
/// edges of partitions fall all over the segments.
#[test]
fn halos_reach_the_start_of_the_longest_segment() {
    let Some(fixture) = Fixture::new(DType::F32, Layout::Dense, Force::Nothing) else {
        return;
    };
    let (longest, pairs) = if is_gpu() { (4096, 4096) } else { (256, 1024) };
    let lengths = [longest, 3].repeat(pairs);
    let rows = lengths.iter().sum();
    let segments = SegmentTable::new(&lengths).unwrap().upload(&fixture.client);
    let (ones, _) = fixture.input(&Array::new(&[rows], vec![1.0; rows]));
    let mut spec = ScanSpec::new(&[0]);
    spec.segments = Some(&segments);

    let found = kernels::scan(&fixture.launcher(), ones, ScanOp::Sum, &spec).unwrap();
    let counts = lengths.iter().flat_map(|&len| 1..=len as u32);
    let expected = Array::new(&[rows], Vec::from_iter(counts.map(f64::from)));
    assert_exact(&fixture.read(&found), &expected, "positions");
}

/// Carries the last non-zero element forward, which does not commute.
struct FillForward;

#[cube]
impl Operator for FillForward {
    type Parts = Const<1>;

    fn identity() -> State<Const<1>> {
        Vector::new(Acc::from_int(0))
    }

    fn lift(x: Acc) -> State<Const<1>> {
        Vector::new(x)
    }

    fn combine(earlier: State<Const<1>>, later: State<Const<1>>) -> State<Const<1>> {
        select(Self::value(later) == Acc::from_int(0), earlier, later)
    }

    fn value(state: State<Const<1>>) -> Acc {
        state.extract(0usize)
    }
}

#[test]
fn a_users_operator_keeps_its_order() {
    let Some(fixture) = Fixture::new(DType::I32, Layout::Dense, Force::Nothing) else {
        return;
    };
    let (x, _) = fixture.input(&Array::from_fn(&[50_000], |i| {
        if i % 7001 == 0 { i as f64 } else { 0.0 }
    }));
    let filled =
        kernels::scan_with::<FillForward>(&fixture.launcher(), x, &ScanSpec::new(&[0])).unwrap();
    fixture.check(
        &filled,
        &Array::from_fn(&[50_000], |i| (i / 7001 * 7001) as f64),
        "filled",
    );
}
