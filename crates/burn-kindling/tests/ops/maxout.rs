use burn::tensor::Tensor;
use burn_kindling::{maxout, maxout_with_indices};
use kindling_catalogue::activation::oracle;

use crate::harness::*;

fn agree<const D: usize>(
    setting: &Setting,
    x: &Array,
    pieces: usize,
    prepare: fn(Tensor<D>) -> Tensor<D>,
) {
    let (value, winners) = oracle::maxout(x, pieces);
    let backward = |grad: &Array| oracle::maxout_backward(x, pieces, grad);
    setting.agree(x, |x| maxout(prepare(x), pieces), &value, backward);
    setting.agree(
        x,
        |x| maxout_with_indices(prepare(x), pieces).0,
        &value,
        backward,
    );
    let (_, indices) = maxout_with_indices(prepare(setting.tensor(x)), pieces);
    assert_exact(&download(indices), &winners, "indices");
}

#[test]
fn agrees_in_every_type() {
    for setting in in_all_floats() {
        agree::<3>(&setting, &random(&[2, 7, 15], 1), 3, |x| x);
    }
}

#[test]
fn takes_views_many_pieces_and_empty_tensors() {
    for setting in in_f32() {
        agree::<2>(&setting, &random(&[10, 12], 2), 2, transposed_in_memory);
        agree::<2>(&setting, &random(&[3, 600], 3), 300, |x| x);
        agree::<2>(&setting, &random(&[0, 6], 0), 3, |x| x);
        agree::<2>(&setting, &random(&[4, 0], 0), 3, |x| x);
    }
}

#[test]
fn nan_wins_and_the_first_wins_a_tie() {
    let ties = [([7.0, 7.0, 2.0], 0), ([-INF; 3], 0), ([INF, NAN, NAN], 1)];
    for setting in in_f32() {
        for (x, winner) in nan_rotations().into_iter().chain(ties) {
            let grad = Array::from_fn(&[3], |i| f64::from(i == winner));
            setting.gives::<1, 1>(&vector(&x), |x| maxout(x, 3), &vector(&[x[winner]]), &grad);
        }
    }
}

#[test]
fn pieces_must_divide_the_last_dim() {
    let x = Tensor::<2>::ones([2, 7], &device());
    assert_refused(
        || maxout(x.clone(), 3),
        &["maxout", "[2, 7]", "`pieces` (3)"],
    );
    assert_refused(
        || maxout_with_indices(x, 0),
        &["maxout_with_indices", "`pieces`", "0"],
    );
}
