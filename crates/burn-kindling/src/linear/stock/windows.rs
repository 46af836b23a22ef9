//! The product of windows and its maxout, as loops around Flex's matmul. They take a chunk of rows
//! at a time, so neither the windows nor the pieces take more memory than the operands do.

use std::iter;
use std::ops::Range;

use burn::tensor::Tensor;
use kindling_kernels::ragged::Reach;

use crate::Segments;
use crate::backend::direct::{self, Backward, Loops, Matrix, Real, accumulate, add, round_into};
use crate::check::element_count;
use crate::maxout::stock::maxima;
use crate::ragged::stock::Windows;
use crate::stock::{check_scratch, working_size};

#[track_caller]
pub(in crate::linear) fn window_maxout(
    op: &str,
    x: Tensor<2>,
    weight: Tensor<2>,
    bias: Option<Tensor<1>>,
    segments: &Segments,
    window: usize,
    pieces: usize,
) -> Tensor<2> {
    let ([rows, width], [inputs, columns], dtype) = (x.dims(), weight.dims(), x.dtype());
    let shape = [rows, columns / pieces];
    let sizes = [x.dims(), weight.dims(), shape].map(|shape| element_count(op, &shape));
    // Dense copies of the operands, the chunk and its gradient, and each result's winning piece.
    let per_element = 4 * working_size(dtype) + size_of::<usize>();
    check_scratch(op, &sizes.map(|count| (per_element, count)));
    let product = WindowProduct {
        windows: Windows {
            segments: segments.clone(),
            width,
            reach: Reach::even(window),
        },
        rows,
        inputs,
        columns,
        pieces,
        chunk_rows: (sizes.iter().sum::<usize>() / (inputs + columns).max(1)).max(1),
    };
    let operands = [x.into(), weight.into(), bias.into()];
    direct::run(op, product, operands, (shape, dtype))
}

struct WindowProduct {
    windows: Windows,
    rows: usize,
    /// The weight's shape is `[inputs, columns]`.
    inputs: usize,
    columns: usize,
    pieces: usize,
    chunk_rows: usize,
}

struct Chunk {
    rows: Range<usize>,
    /// As [`Windows::runs`], with each start counted from the chunk's.
    runs: Vec<(Range<usize>, usize)>,
}

impl WindowProduct {
    /// There are none if the result has no columns.
    fn chunks(&self) -> impl Iterator<Item = Chunk> {
        let mut runs = self.windows.runs().peekable();
        let firsts = (0..self.rows).step_by(self.chunk_rows);
        firsts.take_while(|_| self.columns > 0).map(move |first| {
            let rows = first..self.rows.min(first + self.chunk_rows);
            let own = iter::from_fn(|| runs.next_if(|&(_, at)| at < rows.end * self.inputs));
            let runs = Vec::from_iter(own.map(|(run, at)| (run, at - first * self.inputs)));
            Chunk { rows, runs }
        })
    }

    /// The weight, if the product has any terms.
    fn weight<R: Real>(&self, weight: &[R]) -> Option<Matrix<R>> {
        (!weight.is_empty()).then(|| Matrix::new(weight.to_vec(), [self.inputs, self.columns]))
    }

    fn windows_of<R: Real>(&self, x: &[R], chunk: &Chunk) -> Matrix<R> {
        let mut windows = vec![R::zero(); chunk.rows.len() * self.inputs];
        for (run, at) in &chunk.runs {
            windows[*at..][..run.len()].copy_from_slice(&x[run.clone()]);
        }
        Matrix::new(windows, [chunk.rows.len(), self.inputs])
    }

    /// Where a chunk lies among the elements of the result.
    fn results_of(&self, chunk: &Chunk) -> Range<usize> {
        let width = self.columns / self.pieces;
        chunk.rows.start * width..chunk.rows.end * width
    }

    /// The gradient of a chunk's pieces, of which only the winners have one.
    fn of_pieces<R: Real>(&self, grad: &[R], winners: &[usize], chunk: &Chunk) -> Vec<R> {
        let results = self.results_of(chunk);
        if self.pieces == 1 {
            return grad[results].to_vec();
        }
        let mut of_pieces = vec![R::zero(); results.len() * self.pieces];
        for (group, result) in of_pieces.chunks_exact_mut(self.pieces).zip(results) {
            group[winners[result]] = grad[result];
        }
        of_pieces
    }
}

impl Loops<3> for WindowProduct {
    /// The piece that won for each result, if there are several.
    type Saved = Vec<usize>;

    fn reads_inputs(&self) -> [bool; 3] {
        [true, true, false]
    }

    fn forward<R: Real>(&self, [x, weight, bias]: [&[R]; 3], [y]: [&mut [R]; 1]) -> Vec<usize> {
        let weight = self.weight(weight);
        let mut winners = Vec::with_capacity(if self.pieces > 1 { y.len() } else { 0 });
        for chunk in self.chunks() {
            let mut pieces = match &weight {
                Some(weight) => self.windows_of(x, &chunk).times(weight).elements().to_vec(),
                None => vec![R::zero(); chunk.rows.len() * self.columns],
            };
            for row in pieces.chunks_exact_mut(self.columns) {
                add(row, bias);
            }
            let y = &mut y[self.results_of(&chunk)];
            match self.pieces {
                1 => y.copy_from_slice(&pieces),
                count => winners.extend(maxima(&pieces, count, y)),
            }
        }
        winners
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, Vec<usize>, 3>, grads: [&mut [R]; 3]) {
        let ([x, weight, _], [of_x, of_weight, of_bias]) = (pass.inputs, grads);
        let (weight, mut bias_sums) = (self.weight(weight), vec![0.0; of_bias.len()]);
        for chunk in self.chunks() {
            let of_pieces = self.of_pieces(pass.grads[0], pass.saved, &chunk);
            for row in of_pieces.chunks_exact(self.columns) {
                accumulate(&mut bias_sums, row);
            }
            let Some(weight) = &weight else { continue };
            let of_pieces = Matrix::new(of_pieces, [chunk.rows.len(), self.columns]);
            if pass.wanted[0] {
                let of_windows = of_pieces.times(&weight.transposed());
                let of_windows = of_windows.elements();
                for (run, at) in &chunk.runs {
                    add(&mut of_x[run.clone()], &of_windows[*at..]);
                }
            }
            if pass.wanted[1] {
                let windows = self.windows_of(x, &chunk);
                add(of_weight, windows.transposed().times(&of_pieces).elements());
            }
        }
        round_into(of_bias, &bias_sums);
    }
}
