//! Maxout as loops on the host.

use std::sync::Arc;

use burn::tensor::Tensor;

use crate::backend::direct::{self, Backward, Loops, Real};
use crate::stock::{INDEX, check_scratch, working_size};

/// The maxima, and the piece that won in each group.
#[track_caller]
pub(super) fn maxout<const D: usize>(
    op: &str,
    x: Tensor<D>,
    pieces: usize,
) -> (Tensor<D>, Arc<Vec<usize>>) {
    let (mut shape, dtype) = (x.dims(), x.dtype());
    shape[D - 1] /= pieces;
    // Each winner is kept for the backward pass, and may be given as an index too.
    let (copies, winner) = (2 * working_size(dtype), size_of::<usize>() + INDEX);
    let elements = x.shape().num_elements();
    check_scratch(
        op,
        &[(copies, elements), (copies + winner, elements / pieces)],
    );
    direct::run_saving(op, Maxout { pieces }, [x.into()], (shape, dtype))
}

/// The place of the largest of `values`, and that value. NaN wins, and the first wins a tie.
pub(crate) fn first_maximum<R: Real>(values: impl Iterator<Item = R>) -> (usize, R) {
    let better = |best: (usize, R), next: (usize, R)| {
        let wins = (next.1 > best.1) | (next.1.is_nan() & !best.1.is_nan());
        if wins { next } else { best }
    };
    values
        .enumerate()
        .reduce(better)
        .expect("there is at least one piece")
}

/// Writes each group's maximum to `y`, as it yields the piece that won there.
pub(crate) fn maxima<R: Real>(x: &[R], pieces: usize, y: &mut [R]) -> impl Iterator<Item = usize> {
    x.chunks_exact(pieces).zip(y).map(|(group, maximum)| {
        let (piece, value) = first_maximum(group.iter().copied());
        *maximum = value;
        piece
    })
}

struct Maxout {
    pieces: usize,
}

impl Loops<1> for Maxout {
    type Saved = Vec<usize>;

    fn reads_inputs(&self) -> [bool; 1] {
        [false]
    }

    fn forward<R: Real>(&self, [x]: [&[R]; 1], [y]: [&mut [R]; 1]) -> Vec<usize> {
        maxima(x, self.pieces, y).collect()
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, Vec<usize>, 1>, [of_x]: [&mut [R]; 1]) {
        let winners = pass.saved.iter().zip(pass.grads[0]);
        for (group, (&piece, &grad)) in of_x.chunks_exact_mut(self.pieces).zip(winners) {
            group[piece] = grad;
        }
    }
}
