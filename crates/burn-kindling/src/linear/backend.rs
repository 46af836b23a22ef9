//! Each pass is one op to Fusion, whose cost on the host is far more than a launch's.

use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::fusion::custom::TensorSpec;
use burn::backend::ops::{FloatTensorOps, ModuleOps};
use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{Backend, DType, ExtensionType, Shape, TensorMetadata, backend_extension};
#[cfg(feature = "_cube")]
use burn_cubecl::kernel::matmul::{MatmulStrategy, matmul};
#[cfg(feature = "_cube")]
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use kindling_kernels::linear as kernels;
use kindling_kernels::ragged::SegmentCounts;

use crate::backend::autodiff::Node;
use crate::backend::burn;
#[cfg(feature = "_cube")]
use crate::backend::cube::{Site, handle};
use crate::backend::optional::{MaybeFloat, MaybeFloatMetadata};
use crate::check::require;
use crate::ragged::backend::{RaggedGradOps, RaggedOps};

/// What the weight multiplies: the rows themselves, or their windows within some segments.
#[derive(Clone, ExtensionType)]
#[extension_type(fusion)]
pub(super) enum Rows<B: Backend> {
    Plain,
    Windows(IntTensor<B>, SegmentCounts, usize),
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait LinearOps: Backend {
    /// `x` is a matrix, unless it or `weight` is empty.
    #[fusion(dtype = x, shape = projected(x, weight))]
    fn project(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        #[extension_type] rows: Rows<Self>,
    ) -> FloatTensor<Self>;
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
trait LinearGradOps: Backend {
    /// The gradient of `x` if `weight` is given, and that of `weight` if `x` is.
    #[fusion(meta = |x, weight, grad, _rows, shapes| {
        let like = |input: usize| TensorSpec::new(shapes[input].clone(), grad.dtype);
        (
            MaybeFloatMetadata::present_if(weight.shape().is_some(), like(0)),
            MaybeFloatMetadata::present_if(x.shape().is_some(), like(1)),
        )
    })]
    fn project_backward(
        #[extension_type] x: MaybeFloat<Self>,
        #[extension_type] weight: MaybeFloat<Self>,
        grad: FloatTensor<Self>,
        #[extension_type] rows: Rows<Self>,
        shapes: [Shape; 2],
    ) -> (MaybeFloat<Self>, MaybeFloat<Self>);
}

fn projected(x: &Shape, weight: &Shape) -> Shape {
    Shape::from([&x[..x.len() - 1], &weight[1..]].concat())
}

/// Stands for any product with an empty factor. Burn's matmul would leave it unwritten.
#[cfg(feature = "_cube")]
fn zeros(shape: Shape, like: &CubeTensor) -> CubeTensor {
    CubeBackend::float_zeros(shape, &like.device, like.dtype.into())
}

#[cfg(feature = "_cube")]
impl Rows<CubeBackend> {
    fn of(self, x: CubeTensor) -> CubeTensor {
        match self {
            Self::Plain => x,
            Self::Windows(table, counts, window) => CubeBackend::seq2col(x, table, counts, window),
        }
    }

    fn backward(self, grad: CubeTensor) -> CubeTensor {
        match self {
            Self::Plain => grad,
            Self::Windows(table, counts, window) => {
                CubeBackend::seq2col_backward(grad, table, counts, window)
            }
        }
    }
}

#[cfg(feature = "_cube")]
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

#[cfg(feature = "_cube")]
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

#[cfg(feature = "_cube")]
fn weight_gradient(x: CubeTensor, grad: CubeTensor) -> CubeTensor {
    let ([rows, inputs], [_, outputs]) = (x.shape().dims(), grad.shape().dims());
    let stretches = kernels::stretches(rows, [inputs, outputs]);
    if stretches == 1 {
        return CubeBackend::linear_weight_backward(x, grad);
    }
    let site = Site::of("tall_linear", &x);
    let [x, grad] = [x, grad].map(handle);
    let [left, right] =
        [&x, &grad].map(|matrix| site.run(|_| kernels::in_stretches(matrix, stretches)));
    let wide = if left.dtype == DType::F64 {
        DType::F64
    } else {
        DType::F32
    };
    let left = CubeBackend::float_swap_dims(left, 1, 2);
    let products = matmul(left, right, None, MatmulStrategy::default(), wide);
    let products = require("tall_linear", products);
    site.run(|on| kernels::finish_weight_gradient(on, &handle(products), &x, &grad))
}

impl<B: LinearOps + LinearGradOps, C: CheckpointStrategy> LinearOps for Autodiff<B, C> {
    fn project(
        x: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        rows: Rows<Self>,
    ) -> FloatTensor<Self> {
        let rows = match rows {
            Rows::Plain => Rows::<B>::Plain,
            Rows::Windows(table, counts, window) => Rows::Windows(table, counts, window),
        };
        let (keep, kept_rows) = ([weight.is_tracked(), x.is_tracked()], rows.clone());
        let shapes = [x.shape(), weight.shape()];
        let (product, ()) = Node::<B, C, 2>::new([x, weight]).keeping(keep).retained(
            |[x, weight]| (B::project(x, weight, rows), ()),
            move |pass| {
                let [x, weight] = pass.inputs.map(MaybeFloat::new);
                let (of_x, of_weight) =
                    B::project_backward(x, weight, pass.grad, kept_rows, shapes);
                [of_x.get(), of_weight.get()]
            },
        );
        product
    }
}
