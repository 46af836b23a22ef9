//! Maxout and mish.

use crate::{Array, first_max};

/// The maxima, and the piece that each came from.
pub fn maxout(x: &Array, pieces: usize) -> (Array, Array) {
    let mut shape = x.shape.clone();
    *shape.last_mut().expect("at least one dim") /= pieces;
    let group = |i: usize| &x.data[i * pieces..][..pieces];
    let winner = |i: usize| first_max(group(i).iter().copied()).expect("at least one piece");
    (
        Array::from_fn(&shape, |i| group(i)[winner(i)]),
        Array::from_fn(&shape, |i| winner(i) as f64),
    )
}

/// The gradient of [`maxout`].
pub fn maxout_backward(x: &Array, pieces: usize, grad: &Array) -> Array {
    let (_, winners) = maxout(x, pieces);
    Array::from_fn(&x.shape, |i| {
        let won = winners.data[i / pieces] as usize == i % pieces;
        if won { grad.data[i / pieces] } else { 0.0 }
    })
}

/// Mish, by its textbook formula.
pub fn mish(x: &Array, threshold: f64) -> Array {
    x.map(|x| match x {
        f64::NEG_INFINITY => 0.0,
        _ if x >= threshold => x,
        _ => x * x.exp().ln_1p().tanh(),
    })
}

/// The gradient of [`mish`].
pub fn mish_backward(x: &Array, threshold: f64, grad: &Array) -> Array {
    let slopes = x.map(|x| match x {
        f64::NEG_INFINITY => 0.0,
        _ if x >= threshold => 1.0,
        _ => {
            let (gate, sigmoid) = (x.exp().ln_1p().tanh(), 1.0 / (1.0 + (-x).exp()));
            gate + x * sigmoid * (1.0 - gate * gate)
        }
    });
    Array::from_fn(&x.shape, |i| slopes.data[i] * grad.data[i])
}
