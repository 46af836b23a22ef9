//! Attention on values worked by hand, and on inputs that break other libraries.

mod dims;
mod dropout;
mod isolation;
mod refusals;

use burn::tensor::{DType, Tensor};
use kindling_catalogue::Tier;
use kindling_catalogue::attention::{Attention, oracle, rounded_weights};

use crate::harness::*;

/// The dim of the catalogue's quick cases, whose compiled kernels these tests share.
const DIM: usize = 16;

/// Only the half types reach tensor cores.
fn on_each_kind_of_tile() -> Vec<Setting> {
    [in_f32(), in_tier(Tier::Gpu, settings(&[DType::F16]))].concat()
}

/// `q`, `k`, `v` and an incoming gradient.
fn samples(call: &Attention) -> [Array; 4] {
    let mut seeds = 1..;
    let [q, k, v, grad] = call
        .shapes()
        .map(|shape| random(&shape, seeds.next().unwrap()));
    [q.map(|sample| sample / 4.0), k, v, grad]
}

/// The result, and the gradients of `q`, `k` and `v`.
fn run(setting: &Setting, call: &Attention, [q, k, v, grad]: &[Array; 4]) -> [Array; 4] {
    // Whatever is left unwritten then reads as NaN.
    for array in [q, k, v, grad] {
        setting.tensor::<3>(&array.map(|_| NAN)).into_data();
    }
    let op = call.dropping(0.0, &setting.device);
    let (y, [of_q, of_k, of_v]) = setting.differentiate(false, [q, k, v], grad, op);
    [y, of_q, of_k, of_v]
}

fn rows(x: &Array, rows: std::ops::Range<usize>) -> Array {
    let width = x.shape[1] * x.shape[2];
    let data = &x.data[rows.start * width..rows.end * width];
    Array::new(&[rows.len(), x.shape[1], x.shape[2]], data)
}

#[track_caller]
fn assert_near(found: &Array, expected: &Array, setting: &Setting) {
    let (relative, absolute) = rounded_weights(setting.dtype, expected);
    assert_within(found, expected, relative, absolute, &format!("{setting:?}"));
}

#[track_caller]
fn assert_zeros(found: &Array, what: &str) {
    assert_exact(found, &found.map(|_| 0.0), what);
}

#[track_caller]
fn agrees_with_the_oracle(setting: &Setting, call: &Attention) -> [Array; 4] {
    let arrays @ [q, k, v, grad] = &samples(call);
    let expected = oracle::attention(call, [q, k, v], grad, |_, _, _| 1.0);
    let found = run(setting, call, arrays);
    for (found, expected) in found
        .iter()
        .zip(expected.outputs.iter().chain(&expected.grads))
    {
        assert_near(found, expected, setting);
    }
    found
}

#[test]
fn keys_without_queries_get_a_gradient_of_zero() {
    let narrow = in_f32().into_iter().map(|setting| (setting, DIM));
    let wide = in_tier(Tier::Gpu, settings(&[DType::F32, DType::BF16]));
    for (setting, dim) in narrow.chain(wide.into_iter().map(|setting| (setting, 256))) {
        let call = Attention::new(&[0, 4, 0], [2, 2], dim).against(&[3, 5, 2]);
        for grad in &agrees_with_the_oracle(&setting, &call)[2..] {
            assert_zeros(&rows(grad, 0..3), "the first keys");
            assert_zeros(&rows(grad, 8..10), "the last keys");
        }
    }
}

#[test]
fn queries_before_the_first_key_give_zero() {
    let call = Attention::new(&[70], [1, 1], DIM).against(&[1]).causal();
    let [q, k, v, grad] = samples(&call);
    let arrays = [q.map(|x| 3.0 * x), k, v, grad.map(|_| 1.0)];
    for setting in settings(&[DType::F16]) {
        let [y, of_q, of_k, of_v] = run(&setting, &call, &arrays);
        assert_zeros(&rows(&y, 0..69), "the rows that see nothing");
        assert_exact(&rows(&y, 69..70), &arrays[2], "the last row");
        assert_zeros(&of_q, "the gradient of q");
        assert_zeros(&of_k, "the gradient of k");
        assert_exact(&of_v, &of_v.map(|_| 1.0), "the gradient of v");
    }
}

#[test]
fn a_window_averages_the_values_in_it() {
    let call = Attention::new(&[600], [1, 1], DIM).causal().within(3, 0);
    let [q, k, v, grad] = samples(&call);
    let places = Array::from_fn(&v.shape, |i| (i / DIM) as f64);
    let means = places.map(|place| (place - 1.5).max(place / 2.0));
    let arrays = [q.map(|_| 0.0), k, places, grad];
    for setting in in_f32() {
        let found = run(&setting, &call, &arrays);
        assert_close(&found[0], &means, setting.dtype, "the means");
        assert!(found.iter().flat_map(|x| &x.data).all(|x| x.is_finite()));
    }
}

#[test]
fn large_scores_do_not_overflow() {
    // The scores are 4,000 apart, so each query takes the value of its last key.
    let call = Attention::new(&[90], [1, 1], DIM).causal();
    let [q, k, v, grad] = samples(&call);
    let rising = Array::from_fn(&k.shape, |i| (i / DIM) as f64 - 45.0);
    let arrays = [q.map(|_| 1000.0), rising, v, grad];
    for setting in in_f32() {
        let [y, _, _, of_v] = run(&setting, &call, &arrays);
        assert_near(&y, &arrays[2], &setting);
        assert_near(&of_v, &arrays[3], &setting);
    }
}

#[test]
fn the_slices_of_one_projection_give_what_their_copies_give() {
    let call = Attention::new(&[5, 40], [2, 2], DIM).causal();
    let arrays = samples(&call);
    for setting in in_f32() {
        let copies = [0, 1, 2].map(|input| setting.tensor::<3>(&arrays[input]));
        let projection = Tensor::cat(copies.to_vec(), 1);
        let slices = [0, 2, 4].map(|head| projection.clone().narrow(1, head, 2));
        let attend = call.dropping(0.0, &setting.device);
        let [of_slices, of_copies] = [slices, copies].map(attend).map(download);
        assert_exact(&of_slices, &of_copies, "the slices");
    }
}

#[test]
fn a_long_sequence_gives_each_row_the_mean_so_far() {
    const ROWS: usize = 2048;
    let call = Attention::new(&[3, ROWS, 5], [1, 1], DIM).causal();
    let [q, k, v, grad] = samples(&call);
    let signs = Array::from_fn(&v.shape, |i| if i / DIM % 2 == 1 { 1.0 } else { -1.0 });
    let mean = |row: usize| (1 - row % 2) as f64 / (row + 1) as f64;
    let means = Array::from_fn(&[ROWS, 1, DIM], |i| mean(i / DIM));
    let arrays = [q.map(|_| 0.0), k, signs, grad];
    for setting in in_tier(Tier::Gpu, in_f32()) {
        let [y, ..] = run(&setting, &call, &arrays);
        assert_close(&rows(&y, 3..3 + ROWS), &means, setting.dtype, "the means");
    }
}
