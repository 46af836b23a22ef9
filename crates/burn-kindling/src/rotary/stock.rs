//! The rotary embedding as loops on the host, with its angles in f64.

use burn::tensor::Tensor;
use kindling_kernels::rotary::{Frequencies, Rotation};

use crate::backend::direct::{self, Backward, Loops, Real};
use crate::stock::check_scratch;

#[track_caller]
pub(super) fn rotate(
    op: &str,
    x: Tensor<3>,
    positions: Vec<f64>,
    frequencies: Frequencies<Tensor<1>>,
    rotation: Rotation,
) -> Tensor<3> {
    let (shape @ [_, heads, dim], dtype, pairs) = (x.dims(), x.dtype(), rotation.dims / 2);
    // A frequency, a sine and a cosine for each pair.
    check_scratch(op, &[(3 * size_of::<f64>(), pairs)]);
    let frequencies = match frequencies {
        Frequencies::Base(base) => (0..pairs)
            .map(|pair| base.powf(-(pair as f64) / pairs as f64))
            .collect(),
        Frequencies::Table(table) => table.into_data().iter().collect(),
    };
    let rotary = Rotary {
        heads,
        dim,
        positions,
        frequencies,
        interleaved: rotation.interleaved,
    };
    direct::run(op, rotary, [x.into()], (shape, dtype))
}

struct Rotary {
    heads: usize,
    dim: usize,
    positions: Vec<f64>,
    frequencies: Vec<f64>,
    interleaved: bool,
}

impl Rotary {
    /// `direction` is 1 or -1.
    fn turn<R: Real>(&self, x: &[R], y: &mut [R], direction: f64) {
        y.copy_from_slice(x);
        let pairs = self.frequencies.len();
        let mut angles = vec![(R::zero(), R::zero()); pairs];
        let turn_pair = |a: &mut R, b: &mut R, (sin, cos): (R, R)| {
            (*a, *b) = (*a * cos - *b * sin, *a * sin + *b * cos);
        };
        for (row, position) in y
            .chunks_mut((self.heads * self.dim).max(1))
            .zip(&self.positions)
        {
            for (angle, frequency) in angles.iter_mut().zip(&self.frequencies) {
                let (sin, cos) = (direction * position * frequency).sin_cos();
                *angle = (R::of(sin), R::of(cos));
            }
            for head in row.chunks_mut(self.dim) {
                if self.interleaved {
                    for ([a, b], &angle) in head.as_chunks_mut().0.iter_mut().zip(&angles) {
                        turn_pair(a, b, angle);
                    }
                } else {
                    let (firsts, seconds) = head.split_at_mut(pairs);
                    for ((a, b), &angle) in firsts.iter_mut().zip(seconds).zip(&angles) {
                        turn_pair(a, b, angle);
                    }
                }
            }
        }
    }
}

impl Loops<1> for Rotary {
    type Saved = ();

    fn reads_inputs(&self) -> [bool; 1] {
        [false]
    }

    fn forward<R: Real>(&self, [x]: [&[R]; 1], [y]: [&mut [R]; 1]) {
        self.turn(x, y, 1.0);
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, (), 1>, [of_x]: [&mut [R]; 1]) {
        self.turn(pass.grads[0], of_x, -1.0);
    }
}
