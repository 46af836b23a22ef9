//! What is particular to `ssd` and `gated_delta_rule`, whose kernels take a chunk of rows at once.

use std::f64::consts::LN_2;

use burn::tensor::{DType, Device, Float, Tensor};
use burn_kindling::*;
use kindling_catalogue::Tier;

use super::{leaf, segments, training_devices};
use crate::harness::*;

/// One head of one element, for each row.
fn rows(values: &[f64]) -> Array {
    Array::new(&[values.len(), 1, 1], values)
}

fn states(values: &[f64]) -> Array {
    Array::new(&[values.len(), 1, 1, 1], values)
}

/// An SSD whose `x`, `b` and `c` are ones.
fn ssd_of_ones(delta: &Array, a: f64, initial: &[f64], device: &Device) -> (SsdInput, Leaves) {
    let ones = || Tensor::ones([delta.shape[0], 1, 1], device);
    let leaves = Leaves {
        delta: leaf(delta, device),
        a: leaf(&Array::full(&[1], a), device),
        initial: leaf(&states(initial), device),
    };
    let input = SsdInput::new(
        ones(),
        leaves.delta.clone(),
        leaves.a.clone(),
        ones(),
        ones(),
    );
    (input.with_initial(leaves.initial.clone()), leaves)
}

struct Leaves {
    delta: Tensor<2>,
    a: Tensor<1>,
    initial: Tensor<4>,
}

#[track_caller]
fn assert_is<const D: usize>(found: Option<Tensor<D>>, expected: &Array, what: &str) {
    assert_close(&download(found.expect(what)), expected, DType::F32, what);
}

#[test]
fn a_state_decays_from_its_own_segments_start() {
    for device in training_devices() {
        let (input, _) = ssd_of_ones(&column(&[1.0; 8]), -LN_2, &[0.0, 8.0], &device);
        let (y, finals) = ssd(input, &segments(&[3, 5], &device));
        let expected = rows(&[1.0, 1.5, 1.75, 5.0, 3.5, 2.75, 2.375, 2.1875]);
        assert_is(Some(y), &expected, "the result");
        assert_is(Some(finals), &states(&[1.75, 2.1875]), "the states");
    }
}

#[test]
fn rows_that_pad_a_chunk_take_no_time() {
    for device in training_devices() {
        let (input, leaves) = ssd_of_ones(&column(&[0.0; 3]), -1.0, &[0.0], &device);
        let (_, finals) = ssd(input.with_softplus(true), &segments(&[3], &device));
        let grads = finals.clone().backward();
        assert_is(Some(finals), &states(&[1.75 * LN_2]), "the state");
        assert_is(
            leaves.initial.grad(&grads),
            &states(&[0.125]),
            "its gradient",
        );
    }
}

#[test]
fn the_strongest_decay_leaves_only_the_row_itself() {
    let delta = random(&[300, 1], 1).map(|sample| 1.0 + sample / 8.0);
    for device in training_devices() {
        let (input, leaves) = ssd_of_ones(&delta, -1e8, &[5.0], &device);
        let (y, _) = ssd(input, &segments(&[300], &device));
        let grads = y.clone().backward();
        assert_is(Some(y), &rows(&delta.data), "the result");
        assert_is(
            leaves.delta.grad(&grads),
            &delta.map(|_| 1.0),
            "the gradient of `delta`",
        );
        assert_is(
            leaves.a.grad(&grads),
            &Array::full(&[1], 0.0),
            "the gradient of `a`",
        );
    }
}

/// Queries and keys of `(0.6, 0.8)`. Gives the result, and the gradients of `v` and of `log_decay`.
fn delta_rule_on_one_key(v: &Array, log_decay: &Array, beta: f64, device: &Device) -> [Array; 3] {
    let len = v.shape[0];
    let keys = Array::from_fn(&[len, 1, 2], |at| [0.6, 0.8][at % 2]);
    let (keys, v, log_decay) = (
        leaf::<3>(&keys, device),
        leaf(v, device),
        leaf(log_decay, device),
    );
    let beta = Tensor::full([len, 1], beta, device);
    let input = DeltaInput::new(
        keys.clone(),
        keys.clone(),
        v.clone(),
        log_decay.clone(),
        beta,
    );
    let (y, finals) = gated_delta_rule(input.with_scale(1.0), &segments(&[len], device));
    let grads = y.clone().backward();
    for other in [download(finals), download(keys.grad(&grads).unwrap())] {
        assert!(other.data.iter().all(|number| number.is_finite()));
    }
    [
        download(y),
        download(v.grad(&grads).unwrap()),
        download(log_decay.grad(&grads).unwrap()),
    ]
}

#[test]
fn a_beta_of_one_replaces_the_value_however_strong_the_decay() {
    let v = random(&[70, 1, 3], 1);
    for device in training_devices() {
        for log_decay in [-30.0, -INF] {
            let log_decay = Array::full(&[70, 1], log_decay);
            let [y, of_v, of_log_decay] = delta_rule_on_one_key(&v, &log_decay, 1.0, &device);
            assert_close(&y, &v, DType::F32, "the result");
            assert_close(&of_v, &v.map(|_| 1.0), DType::F32, "the gradient of `v`");
            assert_within(
                &of_log_decay,
                &log_decay.map(|_| 0.0),
                0.0,
                1e-12,
                "that of `log_decay`",
            );
        }
    }
}

#[test]
fn a_reset_does_not_round_away_the_weak_decays_after_it() {
    const WEAK: f64 = -0.013;
    let log_decay = Array::from_fn(&[14, 1], |row| if row == 1 { -INF } else { WEAK });
    let v = Array::from_fn(&[14, 1, 1], |row| f64::from(row <= 1));
    // Row 1 writes `beta`, and each later one takes that share of the state towards 0.
    let beta = 1.0 / 64.0;
    let kept = WEAK.exp() * (1.0 - beta);
    let expected = Array::from_fn(&[14, 1, 1], |row| beta * kept.powi(row.max(1) as i32 - 1));
    for device in training_devices() {
        let [y, ..] = delta_rule_on_one_key(&v, &log_decay, beta, &device);
        assert_close(&y, &expected, DType::F32, "the result");
    }
}

#[test]
fn a_call_with_no_heads_or_no_values_gives_empty_results() {
    for device in training_devices() {
        let three = segments(&[2, 1], &device);
        for (heads, dim) in [(0, 4), (2, 0)] {
            let keys = || Tensor::<3>::zeros([3, heads, 5], &device);
            let (v, gate) = (
                || Tensor::zeros([3, heads, dim], &device),
                || Tensor::zeros([3, heads], &device),
            );
            let a = Tensor::zeros([heads], &device);
            let (y, finals) = ssd(SsdInput::new(v(), gate(), a, keys(), keys()), &three);
            assert_eq!(
                (download(y).shape, download(finals).shape),
                (vec![3, heads, dim], vec![2, heads, dim, 5])
            );
            let (y, finals) =
                gated_delta_rule(DeltaInput::new(keys(), keys(), v(), gate(), gate()), &three);
            assert_eq!(
                (download(y).shape, download(finals).shape),
                (vec![3, heads, dim], vec![2, heads, 5, dim])
            );
        }
    }
}

#[test]
fn ssd_refuses_wrong_shapes_types_and_sizes() {
    for device in devices() {
        let five = segments(&[2, 3], &device);
        let ones = |shape: [usize; 3]| Tensor::<3>::ones(shape, &device);
        let input = |x, delta: [usize; 2], b, c| {
            SsdInput::new(
                ones(x),
                Tensor::ones(delta, &device),
                Tensor::ones([4], &device),
                b,
                c,
            )
        };
        let with_b = |b| input([5, 4, 3], [5, 4], ones(b), ones(b));
        let (sound, b) = (|| with_b([5, 2, 7]), || ones([5, 2, 7]));
        let refused = |input, parts: &[&str]| assert_refused(|| ssd(input, &five), parts);
        refused(
            with_b([5, 3, 7]),
            &[
                "ssd: ",
                "`b`",
                "[5, 3, 7]",
                "groups that divide the 4 heads",
            ],
        );
        refused(
            with_b([5, 0, 7]),
            &["[5, 0, 7]", "groups that divide the 4 heads"],
        );
        refused(with_b([5, 2, 257]), &["[5, 2, 257]", "1 to 256 states"]);
        refused(with_b([5, 2, 0]), &["[5, 2, 0]", "1 to 256 states"]);
        refused(
            input([6, 4, 3], [6, 4], b(), b()),
            &["`x`", "[6, 4, 3]", "5 rows"],
        );
        refused(
            input([5, 4, 3], [5, 3], b(), b()),
            &["`delta`", "[5, 3]", "[5, 4]"],
        );
        refused(input([5, 2, 3], [5, 2], b(), b()), &["`a`", "[4]", "[2]"]);
        refused(
            input([5, 4, 3], [5, 4], b(), ones([5, 1, 7])),
            &["`c`", "[5, 1, 7]", "[5, 2, 7]"],
        );
        refused(
            input([5, 4, 3], [5, 4], b().cast(DType::F16), b()),
            &["`b`", "F16", "F32"],
        );
        refused(
            sound().with_skip(Tensor::ones([12], &device)),
            &["`skip`", "[12]", "[4]"],
        );
        let turned = Tensor::ones([2, 4, 7, 3], &device);
        refused(
            sound().with_initial(turned),
            &["`initial`", "[2, 4, 7, 3]", "[2, 4, 3, 7]"],
        );
    }
}

#[test]
fn the_delta_rule_refuses_wrong_shapes_and_sizes() {
    for device in devices() {
        let five = segments(&[2, 3], &device);
        let ones = |shape: [usize; 3]| Tensor::<3>::ones(shape, &device);
        let input = |q, k, beta: [usize; 2]| {
            let (log_decay, beta) = (Tensor::zeros([5, 4], &device), Tensor::ones(beta, &device));
            DeltaInput::new(ones(q), ones(k), ones([5, 4, 3]), log_decay, beta)
        };
        let with_keys = |keys| input(keys, keys, [5, 4]);
        let sound = || with_keys([5, 4, 7]);
        let refused =
            |input, parts: &[&str]| assert_refused(|| gated_delta_rule(input, &five), parts);
        refused(
            with_keys([5, 2, 7]),
            &["gated_delta_rule: ", "`k`", "[5, 2, 7]", "[5, 4, key dim]"],
        );
        refused(with_keys([5, 4, 257]), &["[5, 4, 257]", "1 to 256"]);
        refused(with_keys([5, 4, 0]), &["[5, 4, 0]", "1 to 256"]);
        refused(
            input([5, 4, 6], [5, 4, 7], [5, 4]),
            &["`q`", "[5, 4, 6]", "[5, 4, 7]"],
        );
        refused(
            input([5, 4, 7], [5, 4, 7], [5, 1]),
            &["`beta`", "[5, 1]", "[5, 4]"],
        );
        refused(
            sound().with_scale(NAN),
            &["`scale` must be finite, not NaN"],
        );
        let turned = Tensor::ones([2, 4, 3, 7], &device);
        refused(
            sound().with_initial(turned),
            &["`initial`", "[2, 4, 3, 7]", "[2, 4, 7, 3]"],
        );
    }
}

/// The states between chunks are several times as large as the result, which would fit.
#[test]
fn scratch_memory_past_the_largest_buffer_is_refused() {
    let Some(cube) = cube_device_for("the limit on one buffer") else {
        return;
    };
    let (device, limit) = (
        device(),
        cube.client().properties().memory.max_page_size as usize,
    );
    let (dim, key_dim) = (1024, 256);
    let rows = limit / 2 / size_of::<f32>() / dim;
    let view = |width| Tensor::<3>::ones([1; 3], &device).expand([rows, 1, width]);
    let gate = || Tensor::<2>::ones([1, 1], &device).expand([rows, 1]);
    let input = DeltaInput::new(view(key_dim), view(key_dim), view(dim), gate(), gate());
    let single = Segments::single(rows, &device);
    crate::refusals::assert_too_large("gated_delta_rule", || gated_delta_rule(input, &single));
}

/// lavapipe silently ends a unit's loops after 65,535 turns in all, which this would pass in one
/// launch of the carry.
#[test]
fn every_row_of_a_long_segment_counts() {
    let (len, n) = (12_500, 256);
    for device in devices() {
        let (x, delta) = (
            Tensor::ones([len, 1, 1], &device),
            Tensor::ones([len, 1], &device),
        );
        let (a, b) = (
            Tensor::zeros([1], &device),
            Tensor::ones([len, 1, n], &device),
        );
        let (y, _) = ssd(
            SsdInput::new(x, delta, a, b.clone(), b),
            &segments(&[len], &device),
        );
        let counts = Array::from_fn(&[len, 1, 1], |row| ((row + 1) * n) as f64);
        assert_exact(&download(y), &counts, "the result");
    }
}

#[test]
fn states_and_their_gradients_pass_through_long_segments_beside_short_ones() {
    let (lengths, initial) = ([5, 1100, 0, 512], [1.0, 2.0, 3.0, 4.0]);
    for device in training_devices() {
        let (input, leaves) = ssd_of_ones(&column(&[1.0; 1617]), 0.0, &initial, &device);
        let (y, finals) = ssd(input, &segments(&lengths, &device));
        let of_initial = leaves.initial.grad(&y.backward()).unwrap();
        assert_eq!(download(finals).data, [6.0, 1102.0, 3.0, 516.0]);
        assert_eq!(download(of_initial).data, [5.0, 1100.0, 0.0, 512.0]);
    }
}

/// Hopper has kernels of its own for halves, whose tiles reach past a segment's end. They cut a long
/// segment into spans.
#[test]
fn no_nan_crosses_a_boundary_in_halves() {
    no_nan_leaves_the_middle_segment([70, 3, 18]);
    no_nan_leaves_the_middle_segment([2700, 3, 500]);
}

fn no_nan_leaves_the_middle_segment(lengths: [usize; 3]) {
    const LINE: usize = 8;
    let (count, middle) = (lengths.iter().sum(), lengths[0]..lengths[0] + lengths[1]);
    for Setting { device, dtype } in in_tier(Tier::Gpu, settings(&[DType::BF16])) {
        let device = device.autodiff();
        let run = |corrects: bool, spoils: bool| {
            let [q, k, v] = [1, 2, 3].map(|seed| {
                let mut lines = random(&[count, 1, LINE], seed);
                if spoils {
                    lines.data[middle.start * LINE..middle.end * LINE].fill(NAN);
                }
                upload::<3, Float>(&lines, dtype, &device).require_grad()
            });
            let full = |value| upload::<2, Float>(&Array::full(&[count, 1], value), dtype, &device);
            let (gate, segments) = (full(0.25).require_grad(), segments(&lengths, &device));
            let (y, _) = if corrects {
                let input =
                    DeltaInput::new(q.clone(), k.clone(), v.clone(), full(-0.1), gate.clone());
                gated_delta_rule(input.with_l2_norm(true), &segments)
            } else {
                let a = Tensor::from_floats([-0.1], &device);
                ssd(
                    SsdInput::new(v.clone(), gate.clone(), a, k.clone(), q.clone()),
                    &segments,
                )
            };
            let grads = y.clone().backward();
            let [of_q, of_k, of_v] = [q, k, v].map(|lines| download(lines.grad(&grads).unwrap()));
            [
                download(y),
                of_q,
                of_k,
                of_v,
                download(gate.grad(&grads).unwrap()),
            ]
        };
        for corrects in [false, true] {
            for (clean, mut spoilt) in run(corrects, false).into_iter().zip(run(corrects, true)) {
                let line = clean.data.len() / count;
                let within = middle.start * line..middle.end * line;
                assert!(
                    spoilt.data[within.clone()]
                        .iter()
                        .any(|value| value.is_nan())
                );
                spoilt.data[within.clone()].copy_from_slice(&clean.data[within]);
                assert_exact(&spoilt, &clean, "the other segments");
            }
        }
    }
}
