use burn::backend::flex::FlexTensor;
use burn::backend::ops::FloatTensorOps;
use burn::backend::{Flex, Shape};
use burn::tensor::Tensor;

use crate::Segments;
use crate::backend::direct::{self, Backward, Loops, Real};
use crate::check::element_count;
use crate::stock::{check_scratch, degenerate, widen, working_size};

/// The result is f32 if `x` is a half, so that whatever follows need round only once.
#[track_caller]
pub(super) fn linear<const D: usize>(
    op: &str,
    x: Tensor<D>,
    weight: Tensor<2>,
    bias: Option<Tensor<1>>,
) -> Tensor<D> {
    let [inputs, outputs] = weight.dims();
    let mut shape = x.dims();
    shape[D - 1] = outputs;
    let sizes = [&x.dims()[..], &weight.dims(), &shape].map(|shape| element_count(op, shape));
    check_scratch(op, &sizes.map(|count| (working_size(x.dtype()), count)));

    let (x, weight, bias) = (widen(x), widen(weight), bias.map(widen));
    let rows: usize = shape[..D - 1].iter().product();
    let product = match [rows, inputs, outputs].contains(&0) {
        true => degenerate(x, shape) + degenerate(weight, shape),
        false => x.reshape([rows, inputs]).matmul(weight).reshape(shape),
    };
    match bias {
        Some(bias) if shape.contains(&0) => product + degenerate(bias, shape),
        Some(bias) => product + bias.unsqueeze(),
        None => product,
    }
}

#[track_caller]
pub(super) fn segment_linear(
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

/// Slices of Burn's would each have a gradient of the whole tensor's size.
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
    fn read<R: Real>(&self, buffer: &[R]) -> FlexTensor {
        let len = self.shape[0] * self.shape[1];
        R::tensor(buffer[self.start..][..len].to_vec(), Shape::new(self.shape))
    }

    fn read_transposed<R: Real>(&self, buffer: &[R]) -> FlexTensor {
        Flex::float_swap_dims(self.read(buffer), 0, 1)
    }

    fn write_product<R: Real>(&self, buffer: &mut [R], factors: [FlexTensor; 2]) {
        let [left, right] = factors;
        let product = Flex::float_matmul(left, right).to_contiguous();
        let product = R::elements(&product).expect("it is row-major");
        buffer[self.start..][..product.len()].copy_from_slice(product);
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
            result.write_product(y, [rows.read(x), weight.read(weights)]);
        }
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, (), 2>, [of_x, of_weights]: [&mut [R]; 2]) {
        let ([x, weights], [grad]) = (pass.inputs, pass.grads);
        for [rows, weight, result] in self.parts() {
            if pass.wanted[0] {
                rows.write_product(of_x, [result.read(grad), weight.read_transposed(weights)]);
            }
            if pass.wanted[1] {
                weight.write_product(of_weights, [rows.read_transposed(x), result.read(grad)]);
            }
        }
    }
}
