use burn::tensor::Tensor;
use burn_kindling::{maxout, maxout_with_indices};

use crate::harness::*;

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
