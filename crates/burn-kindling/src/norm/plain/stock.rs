//! The plain norms as loops on the host. Their inputs are `x`, the weight, the bias and, for the
//! norm of a sum, the residual.

use burn::tensor::{DType, bf16, f16};
use kindling_kernels::norm::plain::PlainNorm;

use crate::backend::direct::{Backward, Loops, Real, add};
use crate::norm::row::RowNorm;

pub(super) struct Norm(pub PlainNorm);

impl Loops<3> for Norm {
    type Saved = ();

    fn forward<R: Real>(&self, [x, weight, bias]: [&[R]; 3], [y]: [&mut [R]; 1]) {
        let (norm, width) = (
            RowNorm::new(weight, self.0.centres, self.0.epsilon),
            weight.len().max(1),
        );
        for (x, y) in x.chunks(width).zip(y.chunks_mut(width)) {
            norm.forward(x, bias, y);
        }
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, (), 3>, grads: [&mut [R]; 3]) {
        let ([x, weight, _], [grad]) = (pass.inputs, pass.grads);
        self.gradients(x, weight, grad, grads);
    }
}

impl Norm {
    fn gradients<R: Real>(&self, x: &[R], weight: &[R], grad: &[R], grads: [&mut [R]; 3]) {
        let ([of_x, of_weight, of_bias], width) = (grads, weight.len().max(1));
        let mut norm = RowNorm::new(weight, self.0.centres, self.0.epsilon);
        for ((x, grad), of_x) in x
            .chunks(width)
            .zip(grad.chunks(width))
            .zip(of_x.chunks_mut(width))
        {
            norm.backward(x, grad, of_x);
        }
        norm.finish(of_weight, of_bias);
    }
}

pub(super) struct NormOfSum {
    pub norm: Norm,
    /// The type that the sum is rounded to before its norm is taken.
    pub dtype: DType,
}

impl Loops<4, 2> for NormOfSum {
    type Saved = ();

    fn reads_inputs(&self) -> [bool; 4] {
        [false, true, false, false]
    }

    fn reads_outputs(&self) -> [bool; 2] {
        [false, true]
    }

    fn forward<R: Real>(&self, [x, weight, bias, residual]: [&[R]; 4], [y, sum]: [&mut [R]; 2]) {
        for ((sum, &x), &residual) in sum.iter_mut().zip(x).zip(residual) {
            *sum = x + residual;
        }
        let mut round = |rounded: fn(f64) -> f64| {
            (sum.iter_mut()).for_each(|sum| *sum = R::of(rounded(sum.wide())));
        };
        match self.dtype {
            DType::F16 => round(|exact| f16::from_f64(exact).to_f64()),
            DType::BF16 => round(|exact| bf16::from_f64(exact).to_f64()),
            _ => {}
        }
        self.norm.forward([&*sum, weight, bias], [y]);
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, (), 4, 2>, grads: [&mut [R]; 4]) {
        let ([_, weight, ..], [_, sum], [grad, sum_grad]) = (pass.inputs, pass.outputs, pass.grads);
        let [of_x, of_weight, of_bias, of_residual] = grads;
        self.norm
            .gradients(sum, weight, grad, [&mut *of_x, of_weight, of_bias]);
        add(of_x, sum_grad);
        of_residual.copy_from_slice(of_x);
    }
}
