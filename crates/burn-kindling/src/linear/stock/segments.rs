//! Each segment's own product, as loops around Flex's matmul. Slices of Burn's would each have a
//! gradient of the whole tensor's size.

use burn::tensor::Tensor;

use crate::Segments;
use crate::backend::direct::{self, Backward, Loops, Matrix, Real};

#[track_caller]
pub(in crate::linear) fn segment_linear(
    op: &str,
    x: Tensor<2>,
    weights: Tensor<3>,
    segments: &Segments,
) -> Tensor<2> {
    let [_, inputs, outputs] = weights.dims();
    let result = ([segments.rows(), outputs], x.dtype());
    let products = SegmentProducts {
        segments: segments.clone(),
        inputs,
        outputs,
    };
    direct::run(op, products, [x.into(), weights.into()], result)
}

struct SegmentProducts {
    segments: Segments,
    inputs: usize,
    outputs: usize,
}

/// Some elements of a row-major buffer, as a matrix.
struct Part {
    start: usize,
    shape: [usize; 2],
}

impl Part {
    fn read<R: Real>(&self, buffer: &[R]) -> Matrix<R> {
        let len = self.shape[0] * self.shape[1];
        Matrix::new(buffer[self.start..][..len].to_vec(), self.shape)
    }

    fn write<R: Real>(&self, buffer: &mut [R], matrix: Matrix<R>) {
        let elements = matrix.elements();
        buffer[self.start..][..elements.len()].copy_from_slice(elements);
    }
}

impl SegmentProducts {
    /// The parts of `x`, the weights and the result, for each product that has any terms.
    fn parts(&self) -> impl Iterator<Item = [Part; 3]> {
        let Self {
            inputs, outputs, ..
        } = *self;
        let part = |first: usize, shape: [usize; 2]| Part {
            start: first * shape[1],
            shape,
        };
        let spans = self.segments.spans().enumerate();
        let spans = spans.filter(move |(_, span)| span.len() * inputs * outputs > 0);
        spans.map(move |(segment, span)| {
            [
                part(span.start, [span.len(), inputs]),
                part(segment * inputs, [inputs, outputs]),
                part(span.start, [span.len(), outputs]),
            ]
        })
    }
}

impl Loops<2> for SegmentProducts {
    type Saved = ();

    fn forward<R: Real>(&self, [x, weights]: [&[R]; 2], [y]: [&mut [R]; 1]) {
        for [rows, weight, result] in self.parts() {
            result.write(y, rows.read(x).times(&weight.read(weights)));
        }
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, (), 2>, [of_x, of_weights]: [&mut [R]; 2]) {
        let ([x, weights], [grad]) = (pass.inputs, pass.grads);
        for [rows, weight, result] in self.parts() {
            let grad = result.read(grad);
            if pass.wanted[0] {
                rows.write(of_x, grad.times(&weight.read(weights).transposed()));
            }
            if pass.wanted[1] {
                weight.write(of_weights, rows.read(x).transposed().times(&grad));
            }
        }
    }
}
