use burn::backend::ops::{FloatTensorOps, ModuleOps};
use burn::backend::tensor::FloatTensor;
use burn::backend::{DType, Shape, TensorMetadata};
use burn_cubecl::kernel::matmul::{MatmulStrategy, matmul};
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use kindling_kernels::linear as kernels;
use kindling_kernels::ragged::Reach;

use super::backend::{LinearGradOps, LinearOps, Rows, projected};
use crate::backend::cube::{LaunchContext, handle};
use crate::backend::optional::MaybeFloat;
use crate::check::require;
use crate::ragged::backend::{RaggedGradOps, RaggedOps};

/// Stands for any product with an empty factor. Burn's matmul would leave it unwritten.
fn zeros(shape: Shape, like: &CubeTensor) -> CubeTensor {
    CubeBackend::float_zeros(shape, &like.device, like.dtype.into())
}

impl Rows<CubeBackend> {
    fn of(self, x: CubeTensor) -> CubeTensor {
        match self {
            Self::Plain => x,
            Self::Windows(bounds, window) => CubeBackend::seq2col(x, bounds, Reach::even(window)),
        }
    }

    fn backward(self, grad: CubeTensor) -> CubeTensor {
        match self {
            Self::Plain => grad,
            Self::Windows(bounds, window) => {
                CubeBackend::seq2col_backward(grad, bounds, Reach::even(window))
            }
        }
    }
}

impl LinearOps for CubeBackend {
    fn project(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        rows: Rows<Self>,
    ) -> FloatTensor<Self> {
        let shapes = [x.shape(), weight.shape()];
        if shapes.iter().any(|shape| shape.contains(&0)) {
            return zeros(projected(&shapes[0], &shapes[1]), &x);
        }
        Self::float_matmul(rows.of(x), weight)
    }
}

impl LinearGradOps for CubeBackend {
    fn project_backward(
        x: MaybeFloat<Self>,
        weight: MaybeFloat<Self>,
        grad: FloatTensor<Self>,
        rows: Rows<Self>,
        shapes: [Shape; 2],
    ) -> (MaybeFloat<Self>, MaybeFloat<Self>) {
        if shapes.iter().any(|shape| shape.contains(&0)) {
            let of = |input: usize, other: MaybeFloat<Self>| {
                MaybeFloat::new(other.get().map(|_| zeros(shapes[input].clone(), &grad)))
            };
            return (of(0, weight), of(1, x));
        }
        // In this order the windows are gone before their gradient, as large, is made.
        let of_weight = x
            .get()
            .map(|x| weight_gradient(rows.clone().of(x), grad.clone()));
        let of_x = weight
            .get()
            .map(|weight| rows.backward(Self::linear_x_backward(weight, grad)));
        (MaybeFloat::new(of_x), MaybeFloat::new(of_weight))
    }
}

fn weight_gradient(x: CubeTensor, grad: CubeTensor) -> CubeTensor {
    let ([rows, inputs], [_, outputs]) = (x.shape().dims(), grad.shape().dims());
    let splits = kernels::split_k_count(rows, [inputs, outputs]);
    if splits == 1 {
        return CubeBackend::linear_weight_backward(x, grad);
    }
    let context = LaunchContext::of("tall_linear", &x);
    let [x, grad] = [x, grad].map(handle);
    let [left, right] =
        [&x, &grad].map(|matrix| context.run(|_| kernels::split_k_view(matrix, splits)));
    let wide = if left.dtype == DType::F64 {
        DType::F64
    } else {
        DType::F32
    };
    let left = CubeBackend::float_swap_dims(left, 1, 2);
    let products = matmul(left, right, None, MatmulStrategy::default(), wide);
    let products = require("tall_linear", products);
    context.run(|on| kernels::finish_weight_gradient(on, &handle(products), &x, &grad))
}
